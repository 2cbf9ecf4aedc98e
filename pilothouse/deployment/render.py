"""Assembles all manifests into one YAML stream."""

import json
import logging
import re
from collections.abc import Mapping, Sequence

from pilothouse.deployment.admission import admission, with_conversion_webhook
from pilothouse.deployment.ingress import check_host, ingress
from pilothouse.deployment.instructions import instructions
from pilothouse.deployment.kinds import KnownKinds
from pilothouse.deployment.layout import Layout
from pilothouse.deployment.monitors import service_monitors
from pilothouse.deployment.network import network_policies
from pilothouse.deployment.rbac import kind_of, rbac
from pilothouse.deployment.workloads import WEBHOOK_PORT, Workloads
from pilothouse.inputs.errors import StartupError
from pilothouse.inputs.yaml_files import dump_yaml
from pilothouse.kube.kind import DNS_LABEL, Kind, group_kind, likely_plural
from pilothouse.kube.kind_pattern import KindPattern
from pilothouse.registry.crds import classes_of, crds_of, kind_defined_by
from pilothouse.registry.kopf_handlers import ADMISSION, KopfOperator
from pilothouse.registry.manager import Manager

log = logging.getLogger("pilothouse.deployment")

_ANSIBLE_NOTE = """\
#
# What Ansible roles read and create is not granted here, unless the operator asks for it: give
# `pilothouse manifests` a second OPERATOR, a .py file whose `setup` calls `manager.allow`.
# Or bind a role of your own to the service account {namespace}:{name}.
"""


def render_manifests(
    manager: Manager,
    *,
    operators: Sequence[str],
    image: str,
    namespace: str,
    watch_namespaces: Sequence[str] = (),
    run_options: Sequence[str] = (),
    observed: Sequence[KindPattern] = (),
    reads_metrics: bool = False,
    layout: str = Layout.FLEET,
    service_monitor: bool = False,
    ingress_host: str | None = None,
    webhook_port: int = WEBHOOK_PORT,
    exempt_namespaces: Sequence[str] = (),
    namespaced_crds: Mapping[str, bool] | None = None,
) -> str:
    """Return the YAML that `pilothouse manifests` prints.

    `operators` are the OPERATOR arguments, as paths inside the image. `run_options` are further
    options for the manager's `pilothouse run`. `namespaced_crds` maps a CRD's name to whether its
    kind is namespaced.
    """
    watch_namespaces = list(dict.fromkeys(watch_namespaces))
    _check(manager.name, image, [namespace, *watch_namespaces, *exempt_namespaces])
    layout = Layout(layout)
    if ingress_host is not None:
        if layout is Layout.BARE:
            raise StartupError("--layout bare has no dashboard for --ingress to lead to.")
        check_host(ingress_host)
    workloads = Workloads(manager.name, namespace, image, layout, ingress_host, webhook_port)
    has_webhooks, kopf = manager.registry.serves_webhooks, manager.registry.kopf
    kopf_webhooks = kopf is not None and any(each.type in ADMISSION for each in kopf.handlers)
    arguments = [*operators, *run_options, *(f"--namespace={each}" for each in watch_namespaces)]
    if revision := _revision(image):
        arguments.append(f"--revision={revision}")
    if gates := manager.registry.gates:
        settings = ",".join(f"{gate}={str(value).lower()}" for gate, value in gates.items())
        arguments.append(f"--feature-gates={settings}")

    # A manager that only observes holds no Lease, so it needs no permission to write.
    elects = bool(operators) and layout is not Layout.SINGLE
    known = KnownKinds(classes_of(manager.registry), namespaced_crds or {})
    kinds = [known.observed(each, needs_scope=bool(watch_namespaces)) for each in observed]
    converted = {group_kind(each.hub): each.hub for each in manager.registry.conversions}
    crds = {kind_defined_by(crd): crd for crd in crds_of(manager.registry)}
    objects = [
        *(
            with_conversion_webhook(c, workloads) if kind in converted else c
            for kind, c in crds.items()
        ),
        *rbac(
            manager,
            namespace,
            watch_namespaces,
            observed=kinds,
            known=known,
            reads_metrics=reads_metrics,
            elects=elects,
        ),
        *workloads.manager(arguments, webhooks=has_webhooks, elects=elects),
        *([*workloads.web(), *workloads.worker()] if layout is Layout.FLEET else ()),
        *network_policies(
            workloads, webhooks=has_webhooks, kopf_webhooks=kopf_webhooks, monitors=service_monitor
        ),
        *([ingress(workloads, ingress_host)] if ingress_host else ()),
        *(service_monitors(workloads) if service_monitor else ()),
        *(
            admission(manager, workloads, watch_namespaces, exempt_namespaces)
            if has_webhooks
            else ()
        ),
    ]
    header = instructions(
        workloads,
        webhooks=has_webhooks,
        kopf_webhooks=kopf_webhooks,
        monitors=service_monitor,
        crds=bool(crds),
    )
    header += "".join(_conversion_note(converted[k], workloads) for k in converted if k not in crds)
    if any(controller.runs_ansible for controller in manager.registry.controllers):
        header += _ANSIBLE_NOTE.format(namespace=namespace, name=manager.name)
        if not manager.registry.allowed:
            log.warning(
                "Warning: nothing is granted for the objects that the Ansible roles read and "
                "create. The comment at the top of the output says how to grant them."
            )
    if kopf:
        header += _kopf_note(kopf, known, f"{namespace}:{manager.name}")
        log.warning(
            "Warning: some of what a kopf operator needs cannot be inferred. The comment at the "
            "top of the output says what."
        )
    return header + dump_yaml(objects)


def _conversion_note(hub: Kind, workloads: Workloads) -> str:
    """Explain how to patch a hand-written CRD. Applying a partial CRD would erase the rest."""
    patch = json.dumps(with_conversion_webhook({"metadata": {}, "spec": {}}, workloads))
    return (
        f"#\n# Have the CRD of {hub.kind} call its conversions:\n#\n"
        f"#   kubectl patch crd {likely_plural(hub)}.{hub.group} --type merge --patch '{patch}'\n"
    )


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


def _revision(image: str) -> str:
    """Return the image's tag, or else its digest. `latest` is ignored, since it names no build."""
    name, _, digest = image.partition("@")
    tag = name.rpartition("/")[2].partition(":")[2]
    return digest.rpartition(":")[2][:12] if tag in ("", "latest") else tag


def _check(name: str, image: str, namespaces: Sequence[str]) -> None:
    if not name[0].isalpha():
        raise StartupError(
            f"A Service's name starts with a letter, so {name} needs another --name."
        )
    if not re.fullmatch(r"[\w][\w./:@-]*", image, re.ASCII) or "://" in image:
        raise StartupError(f"--image must be like registry.example.com/widget:1.0, not {image!r}.")
    for namespace in namespaces:
        if not DNS_LABEL.fullmatch(namespace):
            raise StartupError(
                f"A namespace is up to 63 lower-case letters, digits and '-', not {namespace!r}."
            )
