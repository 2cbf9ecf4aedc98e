"""`crd-drift`: a CRD in the cluster differs from its class, or does not call its conversion."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from pilothouse.diagnosis.detector import DiagnosisContext, PollingDetector
from pilothouse.diagnosis.webhook_entries import ca_bundle_of, endpoint_of
from pilothouse.kube.diff import Path, format_path
from pilothouse.kube.errors import NotFound
from pilothouse.kube.kind import Kind, Object, group_kind
from pilothouse.registry.conversions import CONVERT_PATH
from pilothouse.registry.crds import CRD
from pilothouse.registry.ready_fields import crd_version
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.wording import listed

_APPLY = "Apply what `pilothouse manifests` prints, which has the CRD."
_LIST_KEYS = "x-kubernetes-list-map-keys"

_drift = partial(finding, "crd-drift", "error", since=0)  # `PollingDetector` sets `since`.


class CrdDrift(PollingDetector):
    code = "crd-drift"

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        endpoint = context.webhook_port.server.conversions if context.webhook_port else None
        self._conversions = endpoint.converter.conversions if endpoint else ()
        self._kinds = [*context.classes, *(each.hub for each in self._conversions)]
        self.is_unchecked = bool(self._kinds)

    async def poll(self, is_leader: bool) -> float | None:
        return await super().poll(is_leader) if self._kinds else None

    async def check(self) -> list[Finding]:
        plurals = await self.context.connection.api.discovery.plurals(self._kinds)
        found: list[Finding] = []
        for name in dict.fromkeys(f"{plural}.{kind.group}" for kind, plural in plurals.items()):
            with suppress(NotFound):  # `watch-failing` reports a missing CRD.
                found += self._compare(await self.client.get(CRD, name, live=True))
        return found

    def _compare(self, crd: Object) -> Iterator[Finding]:
        spec, name = crd["spec"], crd["metadata"]["name"]
        defined = spec["group"], spec["names"]["kind"]
        served = {each["name"]: each for each in spec["versions"] if each["served"]}
        classes = [kind for kind in self.context.classes if group_kind(kind) == defined]
        conversions = [each for each in self._conversions if group_kind(each.hub) == defined]
        controllers = [each.registration for each in self.context.controllers.values()]
        for kind in classes:
            if version := served.get(kind.version):
                yield from _lacking(name, kind, crd_version(kind, controllers), version)
        wanted = {k.version for k in (*classes, *(each.old for each in conversions))}
        if missing := sorted(wanted - served.keys()):
            message = f"The CRD {name} does not serve {listed(missing)}, which the code has."
            yield _drift([name, "versions"], message=message, fix=_APPLY)
        if conversions and len(served) > 1 and (problem := self._conversion_problem(spec)):
            fix = "Apply what `pilothouse manifests` prints, or set the CRD's `spec.conversion`."
            drift = _drift([name, "conversion"], message=f"The CRD {name} {problem}.", fix=fix)
            yield drift | {"webhook": CONVERT_PATH}

    def _conversion_problem(self, spec: Object) -> str:
        conversion, port = spec.get("conversion") or {}, self.context.webhook_port
        assert port
        if conversion.get("strategy") != "Webhook":
            return (
                "calls no conversion, so the API server only relabels an object's version, and "
                "drops the fields that the other version lacks"
            )
        config = conversion["webhook"]["clientConfig"]
        endpoint, effect = endpoint_of(config), "so requests that need a conversion fail"
        is_our_service = endpoint.service and port.certificates.names(endpoint.host)
        if not (is_our_service or endpoint.is_at(port.url)):
            return ""  # The endpoint may be another copy of the operator, or a proxy.
        if not endpoint.path.endswith(CONVERT_PATH):
            return f"calls {endpoint.path} and not {CONVERT_PATH}, {effect}"
        if error := port.certificates.verify_error(ca_bundle_of(config), endpoint.host):
            return f"has a caBundle that does not verify the certificate served ({error}), {effect}"
        return ""


def _lacking(name: str, kind: Kind, own: Object, version: Object) -> Iterator[Finding]:
    assert kind.model
    ours, theirs = (each["schema"]["openAPIV3Schema"] for each in (own, version))
    fields = list(_paired_fields(ours, theirs, ()))
    fix = "Apply what `pilothouse crds` prints."
    if paths := [format_path(path) for path, _, other in fields if other is None]:
        message = (
            f"The CRD {name} lacks {listed(paths, 5)} of the class {kind.model.__name__}, so the "
            f"API server drops that from every {kind.kind} that is written as {kind.version}."
        )
        yield _drift([name, kind.version], message=message, fix=fix, kind=kind, paths=paths)
    if paths := [format_path(path) for path, inner, other in fields if _lacks_keys(inner, other)]:
        message = (
            f"The CRD {name} does not merge {listed(paths, 5)} by the same keys as the class "
            f"{kind.model.__name__}, so one writer's apply can replace the entries of another."
        )
        subject = [name, kind.version, "list keys"]
        yield _drift(subject, message=message, fix=fix, kind=kind, paths=paths)


def _lacks_keys(own: Object, theirs: Object | None) -> bool:
    """Return whether the class has a list map where the cluster has other keys, or none."""
    if theirs is None or _LIST_KEYS not in own:
        return False
    return set(own[_LIST_KEYS]) != set(theirs.get(_LIST_KEYS, ()))


def _paired_fields(
    own: Object, theirs: Object, path: Path
) -> Iterator[tuple[Path, Object, Object | None]]:
    """Yield each field's path, its schema in the class, and its schema in the cluster.

    The cluster's schema is None for a field that the cluster would prune. A field that the cluster
    keeps without a schema is left out.
    """
    yield path, own, theirs
    keeps_any = theirs.get("x-kubernetes-preserve-unknown-fields")
    for_any = theirs.get("additionalProperties")
    for key, inner in own.get("properties", {}).items():
        if not path and key in ("apiVersion", "kind", "metadata"):
            continue
        if isinstance(other := theirs.get("properties", {}).get(key, for_any), dict):
            yield from _paired_fields(inner, other, (*path, key))
        elif not (keeps_any or other):
            yield (*path, key), inner, None
    for part in ("items", "additionalProperties"):
        if isinstance(own.get(part), dict) and isinstance(theirs.get(part), dict):
            yield from _paired_fields(own[part], theirs[part], (*path, "*"))
