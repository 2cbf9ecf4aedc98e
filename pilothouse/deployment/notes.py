"""Writes the end of the opening comment, which says what the user must add for this operator."""

import json
import logging

from pilothouse.deployment.admission import with_conversion_webhook
from pilothouse.deployment.installation import Installation
from pilothouse.deployment.kinds import KnownKinds
from pilothouse.deployment.rbac import kind_of
from pilothouse.kube.kind import Kind, likely_plural
from pilothouse.registry.crds import crds_of, kind_defined_by
from pilothouse.registry.kopf_handlers import ADMISSION, KopfOperator

log = logging.getLogger("pilothouse.deployment")

_ANSIBLE_NOTE = """\
#
# What Ansible roles read and create is not granted here, unless the operator asks for it: give
# `pilothouse manifests` a second OPERATOR, a .py file whose `setup` calls `manager.allow`.
# Or bind a role of your own to the service account {namespace}:{name}.
"""

_WILDCARD_NOTE = """\
#
# With --watch-namespace, --observe '*.GROUP' is granted only in those namespaces. If the group has
# a cluster-scoped custom kind, generate this with --crd-scope PLURAL.GROUP=Cluster for it.
"""

_PATTERN_NOTE = """\
#
# RBAC has no patterns, so the ClusterRole applies in all namespaces, though only the matching ones
# are watched. To narrow it, keep the rules for cluster-scoped kinds, such as Namespaces, in that
# role. Move the others to a second ClusterRole, and give each matching namespace a RoleBinding.
"""

_PATTERN_WEBHOOK_NOTE = """\
# A webhook cannot select namespaces by a pattern, so it is called for all namespaces.
# To narrow them, label the namespaces and give each webhook a `namespace_selector`.
"""


def notes(install: Installation) -> str:
    """Return the notes that apply, and log a warning for those that must not be overlooked."""
    manager, is_limited = install.manager, bool(install.only_namespaces)
    generated = set(map(kind_defined_by, crds_of(manager.registry)))
    text = "".join(
        _conversion_note(hub, install)
        for kind, hub in install.converted_kinds.items()
        if kind not in generated
    )
    if install.watch_namespaces and not is_limited:
        text += _PATTERN_NOTE + _PATTERN_WEBHOOK_NOTE * install.has_webhooks
        log.warning(
            "Warning: with a pattern in --watch-namespace, the role applies in all namespaces. "
            "The comment at the top of the output says how to narrow it."
        )
    if install.kopf.peers:
        text += _peering_note(install)
    if is_limited and any(each.is_wildcard for each in install.observed):
        text += _WILDCARD_NOTE
    if any(controller.runs_ansible for controller in manager.registry.controllers):
        text += _ANSIBLE_NOTE.format(namespace=install.namespace, name=manager.name)
        if not manager.registry.allowed:
            log.warning(
                "Warning: nothing is granted for the objects that the Ansible roles read and "
                "create. The comment at the top of the output says how to grant them."
            )
    if kopf := manager.registry.kopf:
        text += _kopf_note(kopf, install.known_kinds, f"{install.namespace}:{manager.name}")
        log.warning(
            "Warning: some of what a kopf operator needs cannot be inferred. The comment at the "
            "top of the output says what."
        )
    return text


def _conversion_note(hub: Kind, install: Installation) -> str:
    """Explain how to patch the user's own CRD. Applying a partial CRD would erase the rest."""
    patch = json.dumps(with_conversion_webhook({"metadata": {}, "spec": {}}, install))
    return (
        f"#\n# Have the CRD of {hub.kind} call its conversions:\n#\n"
        f"#   kubectl patch crd {likely_plural(hub)}.{hub.group} --type merge --patch '{patch}'\n"
    )


def _peering_note(install: Installation) -> str:
    name = install.kopf.peering or "default"
    needed = (
        f"a KopfPeering named {name} in each watched namespace"
        if install.watch_namespaces or install.script_namespaces
        else f"a ClusterKopfPeering named {name}"
    )
    lines = [
        "With kopf's peering there is one manager and no Lease. Install kopf's peering CRDs, and",
        f"create {needed}.",
        f"Until then, kopf {'handles nothing' if install.kopf.peering else 'runs standalone'}.",
    ]
    return "#\n" + "".join(f"# {line}\n" for line in lines)


def _kopf_note(operator: KopfOperator, known: KnownKinds, account: str) -> str:
    watching = [each for each in operator.handlers if each.type not in ADMISSION]
    unknown = dict.fromkeys(str(each.resource) for each in watching if not kind_of(each, known))
    lines = [
        "These permissions cannot be inferred from kopf handlers, and are not granted here:",
        "- all that the handlers read and write with a client of their own",
        *(
            f"- get, list, watch and patch on {name!r}: only a cluster knows what that names"
            for name in unknown
        ),
        f"Bind the operator's existing role to the service account {account}, or",
        "call `manager.allow` in a `setup`.",
    ]
    if len(watching) < len(operator.handlers):
        lines.append(
            "kopf serves its webhooks itself: keep the Service and certificate that it has."
        )
    return "#\n" + "".join(f"# {line}\n" for line in lines)
