"""Assembles all of an installation's objects, and the comment that opens them."""

from pilothouse.deployment.admission import admission, with_conversion_webhook
from pilothouse.deployment.ingress import check_host, ingress
from pilothouse.deployment.installation import Installation
from pilothouse.deployment.instructions import instructions
from pilothouse.deployment.monitors import prometheus_rule, service_monitors
from pilothouse.deployment.network import network_policies
from pilothouse.deployment.notes import notes
from pilothouse.deployment.rbac import rbac
from pilothouse.deployment.workloads import dashboard_objects, manager_objects
from pilothouse.inputs.errors import StartupError
from pilothouse.inputs.yaml_files import dump_yaml
from pilothouse.kube.built_in import NAMESPACE
from pilothouse.kube.kind import Object
from pilothouse.registry.crds import crds_of, kind_defined_by

# Deleting a Namespace deletes all that is in it, so these tell Flux and Argo CD never to do that.
_NEVER_PRUNED = {
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
}


def render_manifests(install: Installation) -> str:
    """Return the YAML that `pilothouse manifests` prints."""
    objects = all_objects(install)
    return opening_comment(install) + dump_yaml(objects)


def opening_comment(install: Installation) -> str:
    return instructions(install) + notes(install)


def all_objects(install: Installation) -> list[Object]:
    """Return the objects, in an order in which they can be applied."""
    if install.ingress_host is not None:
        if not install.layout.serves_dashboard:
            raise StartupError(
                f"--layout {install.layout} serves no dashboard for --ingress to lead to."
            )
        check_host(install.ingress_host)
    namespace = NAMESPACE.new(install.namespace, annotations=_NEVER_PRUNED)
    return [
        *([namespace] if install.creates_namespace else ()),
        *_crds(install),
        *_roles(install),
        *manager_objects(install, _manager_arguments(install)),
        *(dashboard_objects(install) if install.layout.has_dashboard_pods else ()),
        *network_policies(install),
        *([ingress(install, install.ingress_host)] if install.ingress_host else ()),
        *(service_monitors(install) if install.service_monitor else ()),
        *([prometheus_rule(install)] if install.prometheus_rule else ()),
        *(admission(install) if install.has_webhooks else ()),
    ]


def _crds(install: Installation) -> list[Object]:
    converted = install.converted_kinds
    return [
        with_conversion_webhook(crd, install) if kind_defined_by(crd) in converted else crd
        for crd in crds_of(install.manager.registry)
    ]


def _roles(install: Installation) -> list[Object]:
    known, is_limited = install.known_kinds, bool(install.only_namespaces)
    return rbac(
        install.manager,
        install.namespace,
        install.watch_namespaces,
        observed=[known.observed(each, needs_scope=is_limited) for each in install.observed],
        known=known,
        reads_metrics=install.reads_metrics,
        elects=install.elects,
        reads_own_pod=install.layout.has_dashboard,
        peers=install.kopf.peers,
        script_namespaces=install.script_namespaces,
    )


def _manager_arguments(install: Installation) -> list[str]:
    registry = install.manager.registry
    arguments = [*install.operators, *install.run_options]
    arguments += (f"--namespace={each}" for each in install.watch_namespaces)
    if registry.kopf:
        arguments += install.kopf.as_arguments()
    if gates := registry.gates:
        settings = ",".join(f"{gate}={str(value).lower()}" for gate, value in gates.items())
        arguments.append(f"--feature-gates={settings}")
    return arguments
