"""Generates the CustomResourceDefinitions of the `Resource` classes that an operator registers."""

from collections.abc import Iterator

from pilothouse.inputs.errors import StartupError
from pilothouse.kube.kind import Kind, Object, group_kind, require_kind
from pilothouse.registry.ready_fields import crd_version
from pilothouse.registry.registry import Registry
from pilothouse.reports.grouping import group_by

CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")


def classes_of(registry: Registry) -> list[Kind]:
    """Return the kinds of the registered `Resource` classes that have a CRD."""
    found = {
        kind.model: kind
        for kind in _registered_kinds(registry)
        if kind.model and kind.model.has_crd
    }
    return list(found.values())


def _registered_kinds(registry: Registry) -> Iterator[Kind]:
    for each in registry.conversions:
        yield from (each.hub, each.old)
    for controller in registry.controllers:
        yield controller.kind
        yield from (require_kind(each.kind, "kind") for each in controller.owns)
        yield from (require_kind(each.kind, "kind") for each in controller.watches)
    yield from (each.kind for each in registry.webhooks)
    yield from (each.kind for each in registry.indexes)
    yield from (kind for kind, *_ in registry.allowed)


def crds_of(registry: Registry) -> list[Object]:
    """Return the CRDs. `with_conversion` adds their `conversion`, once the address is known."""
    conversions = group_by(registry.planned_conversions(), lambda r: group_kind(r.hub))
    found = []
    for name, kinds in group_by(classes_of(registry), group_kind).items():
        # The hub comes first, because it is the stored version.
        served = dict.fromkeys(k for r in conversions.get(name, ()) for k in (r.hub, r.old))
        # Without a class for each version, the schemas are not all known.
        if all(kind in kinds for kind in served):
            found.append(_crd(kinds, [kinds[kinds.index(kind)] for kind in served], registry))
    return found


def _crd(kinds: list[Kind], converted: list[Kind], registry: Registry) -> Object:
    stored = (converted or kinds)[0]
    names, stored_version = _parts(stored, registry)
    versions: dict[str, Object] = {}
    for kind in (stored, *kinds):
        its_names, version = _parts(kind, registry)
        pair = f"The classes {_class_name(stored)} and {_class_name(kind)}"
        if (its_names["plural"], kind.namespaced) != (names["plural"], stored.namespaced):
            raise StartupError(f"{pair} are one kind, so `plural` and `namespaced` must agree.")
        if versions.setdefault(kind.version, version) != version:
            raise StartupError(
                f"Two classes differ on {kind}; one is {_class_name(kind)}. Keep one, or give "
                "the other crd=False."
            )
        if kind not in converted and version["schema"] != stored_version["schema"]:
            raise StartupError(f"{pair} are versions of one kind, so they need `add_conversion`.")
    spec = {
        "group": stored.group,
        "scope": "Namespaced" if stored.namespaced else "Cluster",
        "names": names,
        "versions": [
            {"name": name, "storage": name == stored.version, **version}
            for name, version in versions.items()
        ],
    }
    return CRD.new(f"{names['plural']}.{stored.group}", spec=spec)


def _parts(kind: Kind, registry: Registry) -> tuple[Object, Object]:
    assert kind.model
    return kind.model.crd_parts()[0], crd_version(kind, registry.controllers)


def _class_name(kind: Kind) -> str:
    return kind.model.__name__ if kind.model else kind.kind


def kind_defined_by(crd: Object) -> tuple[str, str]:
    """Return the group and the kind's name that a CRD defines."""
    spec = crd.get("spec") or {}
    return spec.get("group", ""), (spec.get("names") or {}).get("kind", "")


def conversion_stanza(client_config: Object) -> Object:
    webhook = {"clientConfig": client_config, "conversionReviewVersions": ["v1"]}
    return {"strategy": "Webhook", "webhook": webhook}


def with_conversion(crd: Object, client_config: Object) -> Object:
    return {**crd, "spec": {**crd["spec"], "conversion": conversion_stanza(client_config)}}
