"""Generates the ServiceMonitors that make Prometheus scrape the managers and the dashboard."""

from pilothouse.deployment.layout import Layout
from pilothouse.deployment.workloads import Workloads
from pilothouse.kube.kind import Kind, Object

_SERVICE_MONITOR = Kind("monitoring.coreos.com/v1", "ServiceMonitor")


def service_monitors(workloads: Workloads) -> list[Object]:
    def monitor(role: str, port: str, **options: object) -> Object:
        labels = workloads.labels(role)
        endpoint = {"port": port, "path": "/metrics", **options}
        spec = {"selector": {"matchLabels": labels}, "endpoints": [endpoint]}
        return _SERVICE_MONITOR.new(
            f"{workloads.name}-{role}", workloads.namespace, labels=labels, spec=spec
        )

    if workloads.layout is Layout.BARE:
        return [monitor("manager", "metrics")]
    # Drop the managers' findings metric. Only the dashboard knows which findings are acknowledged.
    findings = {"action": "drop", "sourceLabels": ["__name__"], "regex": "pilothouse_findings"}
    token = {"name": workloads.prometheus_secret, "key": "token"}
    # Use two ServiceMonitors, because one whose Secret is missing is skipped entirely.
    return [
        monitor("manager", "metrics", metricRelabelings=[findings]),
        monitor("web", "web", authorization={"credentials": token}),
    ]
