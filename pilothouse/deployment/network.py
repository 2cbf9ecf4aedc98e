"""Generates the NetworkPolicies that limit who may connect to each pod.

Outgoing connections are not limited, because the addresses of the API server, the database and
whatever the operator calls are unknown here. Probes and `kubectl port-forward` come from the pod's
own node, which a policy never blocks.
"""

from pilothouse.deployment.installation import Installation
from pilothouse.kube.kind import Kind, Object

_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy")

# A namespace with one of these labels may connect. Kubebuilder uses the first label too.
_METRICS_LABEL, _DASHBOARD_LABEL = "metrics", "pilothouse-dashboard"
# The Prometheus operator gives its Pods these names. Their namespace is not known, so any namespace
# matches.
_NAMES = {
    "key": "app.kubernetes.io/name",
    "operator": "In",
    "values": ["prometheus", "prometheus-agent"],
}
_PROMETHEUS = {"namespaceSelector": {}, "podSelector": {"matchExpressions": [_NAMES]}}


def network_policies(install: Installation) -> list[Object]:
    scrapers = [_namespaces(_METRICS_LABEL), *([_PROMETHEUS] if install.service_monitor else ())]
    # An ingress controller may be in any namespace, on a node's network, or outside the cluster.
    visitors = None if install.ingress_host else [_namespaces(_DASHBOARD_LABEL), *scrapers]
    web = install.ports["web"]
    # The allowed peers for each role and port. None allows anyone.
    manager: dict[int, list[Object] | None] = {install.ports["metrics"]: scrapers}
    roles = {} if install.has_kopf_webhooks else {"manager": manager}
    if install.has_webhooks:
        manager[install.ports["webhook"]] = None
    if install.layout.is_one_pod:
        manager[web] = visitors
    elif install.layout.has_dashboard_pods:
        roles |= {"web": {web: visitors}, "worker": {}}
    return [_policy(install, role, ports) for role, ports in roles.items()]


def network_note(install: Installation) -> list[str]:
    """Return the lines of the header comment that explain which ports are open, and why."""
    label = "  kubectl label namespace NAMESPACE {}=enabled".format
    lines = [
        "NetworkPolicies keep other Pods out. To let a namespace read the metrics:",
        "",
        label(_METRICS_LABEL),
        "",
    ]
    if install.ingress_host:
        lines.append(
            "The dashboard's port is open, as the ingress controller's address is unknown."
        )
    elif install.layout.serves_dashboard:
        lines += ["To let a namespace reach the dashboard:", "", label(_DASHBOARD_LABEL), ""]
    if install.has_kopf_webhooks:
        lines += [
            "The manager has no NetworkPolicy, so any Pod can reach its ports. kopf chooses its",
            "webhook port as it starts, and a policy that missed that port would block writes.",
        ]
        return lines
    if install.has_webhooks:
        lines.append("The webhook port is open, as the control plane's address is unknown.")
    return [*lines, "A port that the operator's own code opens needs a NetworkPolicy of yours."]


def _namespaces(label: str) -> Object:
    return {"namespaceSelector": {"matchLabels": {label: "enabled"}}}


def _policy(install: Installation, role: str, ports: dict[int, list[Object] | None]) -> Object:
    labels = install.labels(role)
    rules = [
        {"ports": [{"protocol": "TCP", "port": port}], **({"from": peers} if peers else {})}
        for port, peers in ports.items()
    ]
    spec = {"podSelector": {"matchLabels": labels}, "policyTypes": ["Ingress"], "ingress": rules}
    return _POLICY.new(f"{install.name}-{role}", install.namespace, labels=labels, spec=spec)
