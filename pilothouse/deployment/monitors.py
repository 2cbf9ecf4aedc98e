"""Generates the Prometheus operator's objects: the ServiceMonitors and the PrometheusRule."""

from pilothouse.deployment.alerts import DEFAULT_URL, Scope, rule_groups
from pilothouse.deployment.installation import Installation, Layout
from pilothouse.kube.kind import Kind, Object

_SERVICE_MONITOR = Kind("monitoring.coreos.com/v1", "ServiceMonitor")
_RULE = Kind("monitoring.coreos.com/v1", "PrometheusRule")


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


def prometheus_rule(install: Installation) -> Object:
    """Return the alert rules, limited to what this installation's ServiceMonitors scrape."""
    has_dashboard = install.has_dashboard
    # The Prometheus operator labels a target with the name and the namespace of its Service.
    job = install.web_service if has_dashboard else install.metrics_service
    scope = Scope(
        target=[f'namespace="{install.namespace}"', f'job="{job}"'],
        # Installations may share a database, and then each dashboard serves the findings of all.
        operators=[install.name, *install.scraped] if has_dashboard else (),
        reads_dashboards=has_dashboard,
        reads_managers=not has_dashboard,
        url=install.public_url or DEFAULT_URL,
    )
    labels = install.labels("alerts")
    return _RULE.new(install.name, install.namespace, labels=labels, spec=rule_groups(scope))
