"""The alert rules for Prometheus. `make alerts` runs this module to write deploy/alerts.yaml.

Every problem in the verdict is a finding, so two rules on the findings cover all of them. Each
other rule covers a case that those two cannot see. docs/runbook.md has a section for each alert.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from pilothouse.inputs.yaml_files import dump_yaml
from pilothouse.kube.kind import Object

# The address of `pilothouse run`, and of the port-forward that `manifests` suggests.
DEFAULT_URL = "http://127.0.0.1:8000"

_CHECKED = "pilothouse_findings_checked_timestamp_seconds"
_MANAGER = "pilothouse_manager_info"
_REPORTED = "pilothouse_manager_up"  # A dashboard serves this for each manager that reports to it.

# These labels tell installations apart. Prometheus adds them, so any of them may be missing.
_INSTALLATION = "cluster, namespace, job"
_TARGET = f"{_INSTALLATION}, instance"
# If Prometheus adds a `cluster` label, it renames the dashboard's own to `exported_cluster`.
_FINDING = f"{_INSTALLATION}, exported_cluster, operator, controller, code"

_WHERE = (
    "{{ with $labels.controller }}{{ . }} of {{ end }}{{ or $labels.operator $labels.job }}"
    "{{ with or $labels.exported_cluster $labels.cluster }} on {{ . }}{{ end }}"
)
# The link does not pass the `cluster` label on, because that may be a name that only Prometheus
# knows, which the page would refuse. The empty parameter shows all clusters, whichever cluster the
# reader picked last.
_FINDINGS_PAGE = (
    "/findings/?code={{ $labels.code | urlquery }}&operator={{ $labels.operator | urlquery }}"
    "&cluster="
)

_FILE_HEADER = f"""\
# Prometheus rules for Pilothouse. Load this file with `rule_files`, in Prometheus 2.42 or newer.
# `pilothouse manifests --prometheus-rule` prints the same rules for one installation.
#
# Scrape the dashboard's /metrics, or the --metrics-listen of a manager that has no dashboard.
# Give each installation a `job` or `namespace` label of its own, and replace {DEFAULT_URL}
# with the dashboard's address. docs/runbook.md says what to do about each alert.
#
# `make alerts` generates this file from pilothouse/deployment/alerts.py.
"""


@dataclass(frozen=True)
class Scope:
    """Selects the series that the rules read. By default, they read all that Prometheus has."""

    target: Sequence[str] = ()  # The label matchers that select one installation's targets.
    operators: Sequence[str] = ()  # If any are named, other operators' findings are left out.
    reads_dashboards: bool = True
    reads_managers: bool = True  # Whether to read the metrics of managers that have no dashboard.
    owns_dashboard: bool = True  # If False, another installation alerts about the dashboard.
    url: str = DEFAULT_URL

    def series(self, metric: str, *matchers: str) -> str:
        selector = ", ".join([*self.target, *matchers])
        return f"{metric}{{{selector}}}" if selector else metric

    def findings(self, *matchers: str) -> str:
        # The empty name selects the findings about a cluster or the whole dashboard.
        names = [*self.operators, ""] if self.owns_dashboard else self.operators
        ours = [f'operator=~"{"|".join(names)}"'] if self.operators else []
        return self.series("pilothouse_findings", *ours, *matchers)

    def managers(self, *, with_dashboard: bool) -> str:
        return self.series(_MANAGER, f'dashboard="{str(with_dashboard).lower()}"')


def rule_groups(scope: Scope) -> Object:
    """Return the content of a rule file, which is also the spec of a PrometheusRule."""
    rules = [_error_finding(scope), _warning_finding(scope)]
    rules.append(_not_scraped(scope) if scope.owns_dashboard else _not_reported(scope))
    if scope.reads_dashboards and scope.owns_dashboard:
        rules.append(_checks_stopped(scope))
    if scope.reads_dashboards:
        rules.append(_pause_forgotten(scope))
    if scope.reads_managers:
        rules.append(_no_leader(scope))
    return {"groups": [{"name": "pilothouse", "rules": rules}]}


def rule_file() -> str:
    """Return the text of deploy/alerts.yaml."""
    return _FILE_HEADER + dump_yaml([rule_groups(Scope())])


def _error_finding(scope: Scope) -> Object:
    findings = scope.findings('severity="error"')
    if scope.reads_managers:
        # Only a dashboard turns conflicts into findings, so read a manager's conflicts directly.
        # Only errors count, because without a dashboard nobody could acknowledge a warning.
        conflicts = scope.series("pilothouse_conflicts", 'severity="error"')
        findings = f'({findings} or label_replace({conflicts}, "code", "conflict", "", ""))'
    return _finding_alert(scope, "PilothouseErrorFinding", findings, "critical", after="5m")


def _warning_finding(scope: Scope) -> Object:
    # A pause is deliberate, so it has an alert that waits much longer.
    findings = scope.findings('severity="warning"', 'code!="paused"')
    return _finding_alert(scope, "PilothouseWarningFinding", findings, "warning", after="15m")


def _finding_alert(scope: Scope, name: str, findings: str, severity: str, *, after: str) -> Object:
    if scope.reads_managers:
        # Skip managers that have a dashboard. It serves the same findings, and knows which are
        # acknowledged.
        findings += f" unless on ({_TARGET}) {scope.managers(with_dashboard=True)}"
    places = ["on the dashboard's Findings page"] * scope.reads_dashboards
    places += ["in the manager's log"] * scope.reads_managers
    alert = _alert(
        scope,
        name,
        f"max by ({_FINDING}) ({findings}) > 0",
        severity,
        after=after,
        summary=f"{{{{ $labels.code }}}} in {_WHERE}",
        description=f"The cause and the fix are {', or else '.join(places)}.",
        page=_FINDINGS_PAGE,
        section="{{ $labels.code }}",
    )
    # A restarted manager takes a while to find the same cause again.
    return alert | {"keep_firing_for": "2m"}


def _not_scraped(scope: Scope) -> Object:
    sources, causes = [], []
    if scope.reads_dashboards:
        sources.append(scope.series(_CHECKED))
        causes.append(
            "The dashboard or its database is down, or Prometheus has no valid token for it."
        )
    if scope.reads_managers:
        sources.append(scope.managers(with_dashboard=False))
        causes.append("If there is no dashboard, every manager is down or cannot be reached.")
    if scope.target:
        (source,) = sources
        missing = f"absent({source})"
    else:
        # Nothing says which installations should exist, so expect those seen in the last day.
        recent = " or ".join(f"last_over_time({each}[1d])" for each in sources)
        missing = (
            f"(group by ({_INSTALLATION}) ({recent}) "
            f"unless on ({_INSTALLATION}) ({' or '.join(sources)})) or absent({recent})"
        )
    return _alert(
        scope,
        "PilothouseNotScraped",
        missing,
        "critical",
        after="10m",
        summary='Prometheus gets no metrics from {{ or $labels.job "Pilothouse" }}',
        description=" ".join([*causes, "No other alert can fire until this is fixed."]),
        page="/",
    )


def _not_reported(scope: Scope) -> Object:
    """Return `PilothouseNotScraped` for an operator that joins another installation's dashboard."""
    operator = scope.operators[0]
    reported = scope.series(_REPORTED, f'operator="{operator}"')
    return _alert(
        scope,
        "PilothouseNotScraped",
        f"absent({reported})",
        "critical",
        after="10m",
        summary=f"No dashboard that Prometheus scrapes has a manager of {operator}",
        description="The dashboard is down or is not scraped, or the managers do not report to "
        "its database. No other alert about this operator can fire until this is fixed.",
        page="/",
    )


def _checks_stopped(scope: Scope) -> Object:
    return _alert(
        scope,
        "PilothouseChecksStopped",
        f"time() - max by ({_INSTALLATION}) ({scope.series(_CHECKED)}) > 120",
        "critical",
        after="5m",
        summary="The findings of {{ $labels.job }} are no longer updated",
        description="They were last updated {{ $value | humanizeDuration }} ago, so new problems "
        "go unreported. The database cannot be written, as on a full disk.",
        page="/",
    )


def _pause_forgotten(scope: Scope) -> Object:
    pauses = scope.findings('code="paused"')
    return _alert(
        scope,
        "PilothousePauseForgotten",
        # Looking back 10 minutes keeps a restart of the dashboard from resetting the one-day wait.
        f"max by ({_FINDING}) (max_over_time({pauses}[10m])) > 0",
        "warning",
        after="1d",
        summary=f"{_WHERE} has been paused for a day",
        description="The finding says who paused it, and why. If the pause is meant to last, "
        "acknowledge the finding.",
        page=_FINDINGS_PAGE,
    )


def _no_leader(scope: Scope) -> Object:
    """Return the rule for managers with no dashboard. A dashboard reports this as a finding."""
    leading = scope.series("leader_election_master_status")
    alone = scope.managers(with_dashboard=False)
    return _alert(
        scope,
        "PilothouseNoLeader",
        f"max by ({_INSTALLATION}, name) ({leading} and on ({_TARGET}) {alone}) == 0",
        "critical",
        after="5m",
        summary="No manager is leading {{ $labels.name }}",
        description="Its managers are running, but none holds the Lease, so nothing is being "
        "reconciled. Their logs say whether they can reach the API server.",
        page=None,
    )


def _alert(
    scope: Scope,
    name: str,
    expression: str,
    severity: str,
    *,
    after: str,
    summary: str,
    description: str,
    page: str | None,
    section: str = "",
) -> Object:
    """Return one rule. `page` is a path in the dashboard, and `section` a heading's anchor."""
    annotations = {
        "summary": summary,
        "description": description,
        "runbook": f"docs/runbook.md#{section or name.lower()}",
    }
    if page and scope.reads_dashboards:
        annotations["dashboard_url"] = scope.url + page
    return {
        "alert": name,
        "expr": expression,
        "for": after,
        "labels": {"severity": severity},
        "annotations": annotations,
    }


if __name__ == "__main__":
    print(rule_file(), end="")
