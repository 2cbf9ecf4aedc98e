"""Opens, updates and resolves the findings of the dashboard's own checks."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from controllers_app.finding_codes import CHECKED
from controllers_app.fleet.managers import ManagerStatus
from controllers_app.fleet.status import Fleet
from controllers_app.ingest.findings import write_report
from controllers_app.ingest.resolving import REFRESH_EVERY
from controllers_app.models import Finding, Operator
from dashboard.checks.controllers import START_UP
from dashboard.checks.problem import Problem, Severity
from pilothouse.reports import findings as wire

# Findings with these codes begin as warnings, and become errors after this long.
_ERROR_AFTER = {
    # The first three are normal during a rollout.
    "operator-stopped": timedelta(minutes=5),
    "controller-not-running": timedelta(minutes=5),
    "history-late": timedelta(minutes=5),
    # A manager that is short of CPU may be blocked for a moment.
    "manager-blocked": timedelta(minutes=1),
}
_MAX_FINGERPRINTS = 200
# The checks for the codes in both lists read what a manager reports, so only a reporting manager
# can show that such a problem has ended. For this list, the manager's first report is enough.
_SEEN_AT_ONCE = ("conflict", "cluster-unreachable", "manager-blocked", "history-late")
# A manager that has just started needs some time to run into these problems again.
_SEEN_LATER = (
    "check-failing",
    "runnable-failing",
    "controller-not-running",
    "failure-rate",
    "webhook-failing",
    "certificate-unusable",
    "webhook-misconfigured",
    "webhooks-unchecked",
    "observing-failing",
    "scrape-failing",
)


def store(problems: Iterable[Problem], fleet: Fleet) -> None:
    """Make the open findings match the problems. Call this while holding `CheckState`'s lock."""
    rows = Finding.objects.open().filter(code__in=CHECKED).with_owners()
    unreported = {(row.operator_id, row.cluster_id, row.key): row for row in rows}
    distinct = {_identity(problem): problem for problem in problems}
    for identity, problem in distinct.items():
        if (row := unreported.pop(identity, None)) is None:
            _write(_row_to_open(problem, fleet.now), problem, fleet.now)
        elif _needs_writing(row, problem, fleet.now):
            _write(row, problem, fleet.now)
    if any(problem.code == "checks-crashing" for problem in distinct.values()):
        return  # The crashed check's findings may still hold.
    for row in unreported.values():
        if _is_orphaned(row):
            row.close(fleet.now, abandoned=True)
        elif _has_ended(row, fleet):
            row.close(fleet.now)


def _identity(problem: Problem) -> tuple[int | None, int | None, str]:
    operator_id = problem.operator.pk if problem.operator else None
    return operator_id, problem.cluster_id, _as_report(problem)["key"]


def _as_report(problem: Problem) -> wire.Finding:
    code: Any = problem.code  # The wire format lists only the codes that managers report.
    return wire.finding(
        code,
        problem.severity,
        problem.cause,
        message=problem.message,
        fix=problem.fix,
        since=0,
        controllers=[each.key for each in problem.controllers],
        webhook=problem.webhook,
        pauses=problem.pauses,
        facts=problem.errors,
    )


def _row_to_open(problem: Problem, now: datetime) -> Finding:
    """Return a new row, or reopen a recently resolved one."""
    identity = dict(zip(("operator_id", "cluster_id", "key"), _identity(problem), strict=True))
    since = min(problem.since or now, now)
    row = Finding.objects.filter(**identity).reopenable(now)
    if row is None or row.resolved_at is None:
        return Finding(**identity, first_seen=since)
    row.reopen(max(since, row.resolved_at))
    row.fingerprints = []
    return row


def _severity(row: Finding, problem: Problem, now: datetime) -> Severity:
    has_lasted = now - row.open_since >= _ERROR_AFTER.get(problem.code, timedelta.max)
    return "error" if has_lasted else problem.severity


def _needs_writing(row: Finding, problem: Problem, now: datetime) -> bool:
    report = _as_report(problem)
    stored = row.heading, row.link, row.severity, row.message
    current = problem.title, problem.link, _severity(row, problem, now), report["message"]
    is_known = {*report["fingerprints"]} <= {*row.fingerprints}
    return stored != current or not is_known or now - row.last_seen >= REFRESH_EVERY


def _write(row: Finding, problem: Problem, now: datetime) -> None:
    report = _as_report(problem)
    report["severity"] = _severity(row, problem, now)
    # The row keeps its earlier errors, so that a known error which returns does not count as new.
    errors = dict.fromkeys([*report["fingerprints"], *row.fingerprints])
    report["fingerprints"] = list(errors)[:_MAX_FINGERPRINTS]
    row.heading, row.link = problem.title, problem.link
    write_report(row, report, now)


def _is_orphaned(row: Finding) -> bool:
    """Whether the operator or the cluster that the finding is about is no longer in use."""
    in_use = Operator.objects.filter(retired_at=None)
    if row.operator:
        return bool(row.operator.retired_at)
    return not (in_use.filter(cluster=row.cluster) if row.cluster else in_use).exists()


def _has_ended(row: Finding, fleet: Fleet) -> bool:
    """Return whether an unreported problem has ended, and is not just hidden from the checks."""
    if row.code not in (*_SEEN_AT_ONCE, *_SEEN_LATER):
        return True
    return any(_would_report(each, row, fleet.now) for each in _managers_behind(row, fleet))


def _managers_behind(row: Finding, fleet: Fleet) -> list[ManagerStatus]:
    """Return the managers whose reports the finding's check reads."""
    if row.operator is None:
        leaders = (status for status in fleet.managers if status.leader)
        return [s for s in leaders if row.cluster_id in (None, s.manager.operator.cluster_id)]
    if scrape := fleet.scrape_of(row.operator):
        is_read = scrape.reading["state"] == "running"
        return [scrape.scraper] if is_read else []
    return [main] if (main := fleet.main_manager(row.operator.pk)) else []


def _would_report(status: ManagerStatus, row: Finding, now: datetime) -> bool:
    if status.state != "live" or status.snapshot is None:
        return False
    snapshot, started_at = status.snapshot, status.manager.started_at
    if row.code == "cluster-unreachable":
        return snapshot["cluster"]["reachable"] is True
    if row.code in _SEEN_AT_ONCE:
        return True
    if row.code == "webhook-misconfigured" and snapshot["cluster_webhooks"]["state"] != "listed":
        return False
    has_had_time = started_at <= row.last_seen or now - started_at > START_UP + REFRESH_EVERY
    return has_had_time and snapshot["cluster"]["reachable"] is not False
