"""Generates the ServiceMonitors that make Prometheus scrape the managers and the dashboard."""

from pilothouse.deployment.installation import Installation, Layout
from pilothouse.kube.kind import Kind, Object

_SERVICE_MONITOR = Kind("monitoring.coreos.com/v1", "ServiceMonitor")


def service_monitors(install: Installation) -> list[Object]:
    def monitor(role: str, port: str, **options: object) -> Object:
        labels = install.labels(role)
        endpoint = {"port": port, "path": "/metrics", **options}
        spec = {"selector": {"matchLabels": labels}, "endpoints": [endpoint]}
        return _SERVICE_MONITOR.new(
            f"{install.name}-{role}", install.namespace, labels=labels, spec=spec
        )

    if install.layout is Layout.BARE:
        return [monitor("manager", "metrics")]
    # Drop the managers' findings metric. Only the dashboard knows which findings are acknowledged.
    findings = {"action": "drop", "sourceLabels": ["__name__"], "regex": "pilothouse_findings"}
    token = {"name": install.prometheus_secret, "key": "token"}
    # Use two ServiceMonitors, because one whose Secret is missing is skipped entirely.
    return [
        monitor("manager", "metrics", metricRelabelings=[findings]),
        monitor("web", "web", authorization={"credentials": token}),
    ]
