"""Generates the NetworkPolicies that limit who may connect to each pod.

Outgoing connections are not limited, because the addresses of the API server, the database and
whatever the operator calls are unknown here. Probes and `kubectl port-forward` come from the pod's
own node, which a policy never blocks.
"""

from pilothouse.deployment.layout import Layout
from pilothouse.deployment.workloads import Workloads
from pilothouse.kube.kind import Kind, Object

_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy")

# A namespace with one of these labels may connect. Kubebuilder uses the first one too.
_METRICS_LABEL, _DASHBOARD_LABEL = "metrics", "pilothouse-dashboard"
# The Prometheus operator gives its Pods these names. Their namespace is not known.
_NAMES = {
    "key": "app.kubernetes.io/name",
    "operator": "In",
    "values": ["prometheus", "prometheus-agent"],
}
_PROMETHEUS = {"namespaceSelector": {}, "podSelector": {"matchExpressions": [_NAMES]}}


def network_policies(
    workloads: Workloads, *, webhooks: bool, kopf_webhooks: bool, monitors: bool
) -> list[Object]:
    scrapers = [_namespaces(_METRICS_LABEL), *([_PROMETHEUS] if monitors else ())]
    # An ingress controller may be in any namespace, on a node's network, or outside the cluster.
    visitors = None if workloads.host else [_namespaces(_DASHBOARD_LABEL), *scrapers]
    web = workloads.ports["web"]
    # The allowed peers for each role and port. None allows anyone.
    manager: dict[int, list[Object] | None] = {workloads.ports["metrics"]: scrapers}
    roles = {} if kopf_webhooks else {"manager": manager}
    if webhooks:
        manager[workloads.ports["webhook"]] = None
    if workloads.layout is Layout.SINGLE:
        manager[web] = visitors
    elif workloads.layout is Layout.FLEET:
        roles |= {"web": {web: visitors}, "worker": {}}
    return [_policy(workloads, role, ports) for role, ports in roles.items()]


def network_note(workloads: Workloads, *, webhooks: bool, kopf_webhooks: bool) -> list[str]:
    """Return the lines of the header comment that explain which ports are open, and why."""
    label = "  kubectl label namespace NAMESPACE {}=enabled".format
    lines = [
        "NetworkPolicies keep other Pods out. To let a namespace read the metrics:",
        "",
        label(_METRICS_LABEL),
        "",
    ]
    if workloads.host:
        lines.append(
            "The dashboard's port is open, as the ingress controller's address is unknown."
        )
    elif workloads.layout is not Layout.BARE:
        lines += ["To let a namespace reach the dashboard:", "", label(_DASHBOARD_LABEL), ""]
    if kopf_webhooks:
        lines += [
            "The manager has no NetworkPolicy, so any Pod can reach its ports. kopf chooses its",
            "webhook port as it starts, and a policy that missed that port would block writes.",
        ]
        return lines
    if webhooks:
        lines.append("The webhook port is open, as the control plane's address is unknown.")
    return [*lines, "A port that the operator's own code opens needs a NetworkPolicy of yours."]


def _namespaces(label: str) -> Object:
    return {"namespaceSelector": {"matchLabels": {label: "enabled"}}}


def _policy(workloads: Workloads, role: str, ports: dict[int, list[Object] | None]) -> Object:
    labels = workloads.labels(role)
    rules = [
        {"ports": [{"protocol": "TCP", "port": port}], **({"from": peers} if peers else {})}
        for port, peers in ports.items()
    ]
    spec = {"podSelector": {"matchLabels": labels}, "policyTypes": ["Ingress"], "ingress": rules}
    return _POLICY.new(f"{workloads.name}-{role}", workloads.namespace, labels=labels, spec=spec)
