"""Generates the Prometheus operator's objects: the ServiceMonitors and the PrometheusRule."""

from pilothouse.deployment.alerts import DEFAULT_URL, Scope, rule_groups
from pilothouse.deployment.installation import Installation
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

    if not install.layout.has_dashboard:
        return [monitor("manager", "metrics")]
    # Drop the managers' findings metric. Only the dashboard knows which findings are acknowledged.
    findings = {"action": "drop", "sourceLabels": ["__name__"], "regex": "pilothouse_findings"}
    monitors = [monitor("manager", "metrics", metricRelabelings=[findings])]
    if install.layout.serves_dashboard:
        # The dashboard gets its own ServiceMonitor, because the Prometheus operator skips a whole
        # ServiceMonitor whose Secret is missing.
        token = {"name": install.prometheus_secret, "key": "token"}
        monitors.append(monitor("web", "web", authorization={"credentials": token}))
    return monitors


def prometheus_rule(install: Installation) -> Object:
    """Return the alert rules, limited to the series that are about this installation."""
    labels, rules = install.labels("alerts"), rule_groups(_scope(install))
    return _RULE.new(install.name, install.namespace, labels=labels, spec=rules)


def _scope(install: Installation) -> Scope:
    def target(service: str) -> list[str]:
        # The Prometheus operator labels a target with the name and the namespace of its Service.
        return [f'namespace="{install.namespace}"', f'job="{service}"']

    if not install.layout.has_dashboard:
        return Scope(target=target(install.metrics_service), reads_dashboards=False)
    # Installations may share a database, and then each dashboard serves the findings of all.
    operators = [install.name, *install.scraped]
    if install.layout.joins_dashboard:
        # The other installation's Service is not known, so series are selected by operator name.
        return Scope(operators=operators, reads_managers=False, owns_dashboard=False)
    return Scope(
        target=target(install.web_service),
        operators=operators,
        reads_managers=False,
        url=install.public_url or DEFAULT_URL,
    )
