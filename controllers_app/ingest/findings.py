"""Opens, updates and resolves `Finding` rows from a manager's snapshot."""

from datetime import datetime, timedelta

from django.utils import timezone

from controllers_app.acknowledging import withdraw_if_worse
from controllers_app.finding_codes import CHECKED
from controllers_app.ingest.resolving import (
    REFRESH_EVERY,
    is_reported_by_another,
    is_same_problem,
    resolve_unreported,
)
from controllers_app.models import Finding, Manager, Operator
from controllers_app.models.finding_objects import members_of
from core_app.times import from_epoch
from pilothouse.reports import findings as wire
from pilothouse.reports.snapshot import Snapshot

_RECONNECTING = timedelta(seconds=45)  # Every watch is retried within this time after an outage.
_FACTS = {
    "code",
    "severity",
    "webhook",
    "api_version",
    "kind",
    "count",
    "paths",
    "writers",
    "pauses",
    "related",
}


def is_diagnosing(snapshot: Snapshot) -> bool:
    """Whether the manager leads, reaches the cluster and has begun to run its controllers."""
    states = {controller["state"] for controller in snapshot["controllers"]}
    is_only_waiting = "waiting" in states and "running" not in states
    return snapshot["leader"] and snapshot["cluster"]["reachable"] is True and not is_only_waiting


def sync_findings(manager: Manager, snapshot: Snapshot) -> None:
    """Store a snapshot's findings. Call this inside a transaction.

    Any replica may open a finding, but only the leader resolves one.
    """
    at = min(from_epoch(snapshot["taken_at"]), timezone.now())
    leader = manager.identity if snapshot["leader"] else ""
    reports = {each["key"]: each for each in snapshot["findings"]}
    watches = {key for key, each in reports.items() if each["code"] == "watch-failing"}
    if watches and _is_cut_off_or_reconnecting(manager, snapshot, at):
        # Every watch fails during an outage, which the finding `cluster-unreachable` already
        # reports. So no new finding is opened for a watch.
        known = manager.operator.findings.open().values_list("key", flat=True)
        for key in watches.difference(known):
            del reports[key]
    rows = manager.operator.findings.open().exclude(code__in=CHECKED)
    if not reports and not rows.exists():
        return
    Operator.objects.select_for_update(no_key=True).get(pk=manager.operator_id)
    existing = {row.key: row for row in rows.prefetch_related("controllers")}
    unreported = [row for key, row in existing.items() if key not in reports]
    for key, report in reports.items():
        if row := existing.get(key):
            if _needs_writing(row, report, at, leader):
                write_report(row, report, at, leader)
        elif row := _row_to_continue(unreported, report, at, leader):
            unreported.remove(row)
            if row.fingerprints and row.code == "failing":
                # The cause is the same. Changing the key first keeps the acknowledgement.
                row.key = key
            write_report(row, report, at, leader)
        elif row := _row_to_open(manager.operator, report, at):
            write_report(row, report, at, leader)
    if leader:
        for row in unreported:
            resolve_unreported(row, manager, snapshot, at)
    elif any(row.reported_by == manager.identity for row in unreported):
        # This manager has lost the Lease, so it gives up the findings that it reported.
        rows.filter(reported_by=manager.identity).update(reported_by="")


def _is_cut_off_or_reconnecting(manager: Manager, snapshot: Snapshot, at: datetime) -> bool:
    outages = manager.operator.findings.filter(code="cluster-unreachable")
    lately = outages.filter(last_seen__gt=at - _RECONNECTING)
    return snapshot["cluster"]["reachable"] is False or lately.exists()


def _row_to_continue(
    unreported: list[Finding], report: wire.Finding, at: datetime, leader: str
) -> Finding | None:
    """Return the open row for the same problem under another key, if there is one.

    For example, a restarted manager may give a cause another key.
    """
    for row in unreported if leader else ():
        if _has_same_cause(report, row) and not is_reported_by_another(row, leader, at):
            return row
    return None


def _has_same_cause(report: wire.Finding, row: Finding) -> bool:
    if not (report["fingerprints"] and row.fingerprints):
        return is_same_problem(report, row)
    if report["code"] != row.code or set(row.fingerprints).isdisjoint(report["fingerprints"]):
        return False
    # A failure's fingerprints identify its cause, whichever objects fail first after a restart.
    return row.code == "failing" or is_same_problem(report, row)


def _row_to_open(operator: Operator, report: wire.Finding, at: datetime) -> Finding | None:
    """Return a new row, or reopen a recently resolved one.

    Return None if the finding was resolved after `at`, because the report is then out of date.
    """
    row = operator.findings.filter(key=report["key"]).reopenable(at)
    if row is None or row.resolved_at is None:
        first_seen = min(from_epoch(report["since"]), at)
        return Finding(operator=operator, key=report["key"], first_seen=first_seen)
    if at <= row.resolved_at:
        return None
    row.reopen(at)
    return row


def _needs_writing(row: Finding, report: wire.Finding, at: datetime, leader: str) -> bool:
    """Return whether the report changes the row, or the row is due for a refresh."""
    age = at - row.last_seen
    if not leader:  # A standby refreshes a finding only if the leader is not reporting it.
        return age >= 2 * REFRESH_EVERY
    changed = any(getattr(row, name) != value for name, value in _facts(report).items())
    changed = changed or row.members != members_of(report)
    return changed or leader != row.reported_by or age >= REFRESH_EVERY


def _facts(report: wire.Finding) -> dict[str, object]:
    """Return the columns whose changes are written at once, and not at the next refresh."""
    return {name: value for name, value in report.items() if name in _FACTS}


def write_report(row: Finding, report: wire.Finding, at: datetime, leader: str = "") -> None:
    """Copy the report to the row, and save it."""
    linked = {controller.key for controller in row.controllers.all()} if row.pk else set()
    # An acknowledgement also covers the controllers that were in the finding earlier, such as
    # before a restart.
    withdraw_if_worse(row, report, linked | {each["controller"] for each in row.groups})
    row.set_members(members_of(report))
    for name, value in _facts(report).items():
        setattr(row, name, value)
    row.key, row.peak = report["key"], max(row.peak, row.count)
    row.message, row.fix, row.snippet = report["message"], report["fix"], report["snippet"]
    row.fingerprints = report["fingerprints"]
    if row.count == row.peak:
        row.peak_message = row.message
    row.last_seen, row.reported_by = at, leader
    row.save()
    if row.operator and linked != set(report["controllers"]):
        row.controllers.set(row.operator.controllers.filter(key__in=report["controllers"]))
