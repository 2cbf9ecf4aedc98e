"""Open, refresh and resolve findings, as snapshots name them or leave them out."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta

from django.db.models import Max, Min, Sum
from django.utils import timezone

from controllers_app.models import Feed, Finding, Manager, Operator, SetAsideBatch
from core_app.times import from_epoch
from pilothouse.reports import findings as wire
from pilothouse.reports.findings import finding
from pilothouse.reports.snapshot import Snapshot

# Messages tell ages and attempts, so they differ every second. That alone is not worth a write.
REFRESH_EVERY = timedelta(seconds=5)
# A new leader starts with no memory, and needs this long to find again what its forerunner found.
REDISCOVERY = timedelta(seconds=40)
REOPEN_WITHIN = timedelta(minutes=15)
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
}
OPEN_FOR = timedelta(hours=1)  # after the last loss


def is_diagnosing(snapshot: Snapshot) -> bool:
    """Whether the manager is in a position to notice anything."""
    states = {controller["state"] for controller in snapshot["controllers"]}
    stands_still = "waiting" in states and "running" not in states
    return snapshot["leader"] and snapshot["cluster"]["reachable"] is True and not stands_still


def sync_findings(manager: Manager, snapshot: Snapshot) -> None:
    """Any replica may open a finding, and only a leader resolves one. Call it in a transaction."""
    at = min(from_epoch(snapshot["taken_at"]), timezone.now())
    leader = manager.identity if snapshot["leader"] else ""
    reports = {
        each["key"]: each for each in (*snapshot["findings"], *history_gaps(manager.operator, at))
    }
    rows = manager.operator.findings.open()
    if not reports and not rows.exists():
        return
    Operator.objects.select_for_update(no_key=True).get(pk=manager.operator_id)
    unreported = {row.key: row for row in rows.prefetch_related("controllers")}
    for key, report in reports.items():
        if row := unreported.pop(key, None):
            if _needs_writing(row, report, at, leader):
                _write(row, report, at, leader)
        elif row := _row_to_open(manager.operator, report, at):
            _write(row, report, at, leader)
    if leader:
        if over := _ids_to_resolve(manager, unreported.values(), at):
            rows.filter(pk__in=over).update(resolved_at=at)
    elif any(row.reported_by == manager.identity for row in unreported.values()):
        rows.filter(reported_by=manager.identity).update(reported_by="")  # it has lost the Lease


def _row_to_open(operator: Operator, report: wire.Finding, at: datetime) -> Finding | None:
    """A new row, or a recently resolved one to reopen. None if it was resolved after `at`."""
    same = operator.findings.filter(key=report["key"], resolved_at__gt=at - REOPEN_WITHIN)
    row = same.order_by("resolved_at").last()
    if row is None or row.resolved_at is None:
        first_seen = min(from_epoch(report["since"]), at)
        return Finding(operator=operator, key=report["key"], first_seen=first_seen)
    if at <= row.resolved_at:
        return None
    row.resolved_at, row.reopened = None, row.reopened + 1
    return row


def _needs_writing(row: Finding, report: wire.Finding, at: datetime, leader: str) -> bool:
    age = at - row.last_seen
    if not leader:  # a standby only keeps alive what the leader does not report
        return age >= 2 * REFRESH_EVERY
    changed = any(getattr(row, name) != value for name, value in _facts(report).items())
    return changed or leader != row.reported_by or age >= REFRESH_EVERY


def _facts(report: wire.Finding) -> dict[str, object]:
    """The columns whose change is written at once, without waiting for the next refresh."""
    keys = [f"{namespace}/{name}" for namespace, name in report["objects"]]
    return {name: value for name, value in report.items() if name in _FACTS} | {"keys": keys}


def _write(row: Finding, report: wire.Finding, at: datetime, leader: str) -> None:
    linked = {controller.key for controller in row.controllers.all()} if row.pk else set()
    for name, value in _facts(report).items():
        setattr(row, name, value)
    row.message, row.fix, row.snippet = report["message"], report["fix"], report["snippet"]
    row.last_seen, row.reported_by = at, leader
    row.save()
    if linked != set(report["controllers"]):
        row.controllers.set(row.operator.controllers.filter(key__in=report["controllers"]))


def _ids_to_resolve(leader: Manager, unreported: Iterable[Finding], at: datetime) -> list[int]:
    """The ids to resolve: the leader's own at once, and others' once it has had time to look."""
    over: list[Finding] = []
    inherited: list[Finding] = []
    for row in unreported:
        is_own = row.reported_by == leader.identity or row.code == "history-gap"
        (over if is_own else inherited).append(row)
    if inherited:
        since = Feed.objects.values_list("diagnosing_since", flat=True).get(manager=leader)
        over += [
            row for row in inherited if since and at - max(since, row.last_seen) >= REDISCOVERY
        ]
    return [row.pk for row in over]


def history_gaps(operator: Operator, now: datetime) -> Iterator[wire.Finding]:
    """Findings for the records that any of the operator's managers has lost, stopped ones too."""
    lately = now - OPEN_FOR
    dropped = operator.managers.filter(last_dropped_at__gt=lately).aggregate(
        records=Sum("records_dropped"), first=Min("first_dropped_at"), last=Max("last_dropped_at")
    )
    if dropped["records"]:
        yield _gap(
            "dropped",
            "The manager's buffer filled, or it stopped before it could empty it. Check Redis, the "
            "Celery workers and the database. If all were up, add workers.",
            **dropped,
        )

    batches = SetAsideBatch.objects.filter(manager__operator=operator)
    if managers := set(batches.filter(at__gt=lately).values_list("manager", flat=True)):
        # Only the newest batches are kept, so the feeds have the count.
        yield _gap(
            "set aside",
            "The Celery worker's log says why storing failed. Check that the managers and the "
            "workers run the same version of Pilothouse.",
            **Feed.objects.filter(manager__in=managers).aggregate(records=Sum("records_set_aside")),
            **batches.filter(manager__in=managers).aggregate(first=Min("at"), last=Max("at")),
        )


def _gap(fate: str, fix: str, records: int, first: datetime, last: datetime) -> wire.Finding:
    start, end = (f"{at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" for at in (first, last))
    when = f"at {start}" if start == end else f"from {start} to {end}"
    lost = "1 record was" if records == 1 else f"{records:,} records were"
    return finding(
        "history-gap",
        "warning",
        [fate],
        message=f"{lost} {fate} {when}, so history and counts have a gap. The operator's own "
        "work was not affected.",
        fix=fix,
        since=first.timestamp(),
    )
