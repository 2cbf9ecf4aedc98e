"""Keeps a leader's `Start` row up to date from its snapshots: its revision and health counts."""

from collections import Counter

from controllers_app.ingest.deploys import record_deploy, record_restart
from controllers_app.models import Operator, Start
from core_app.times import from_epoch
from pilothouse.reports.health import WORST_FIRST, Health
from pilothouse.reports.snapshot import Snapshot


def record_start(operator: Operator, snapshot: Snapshot) -> None:
    """Record the leader's start, and its deploy if it is one. Call this inside a transaction."""
    revision, since = snapshot["revision"], snapshot["leading_since"]
    if not revision or not since or snapshot["registry_pending"]:
        return
    at = from_epoch(since)
    record_deploy(operator, snapshot, at)
    if not snapshot["reports_origins"]:
        return  # A deploy without a start shows that what it wrote is unknown.
    start, _ = operator.starts.get_or_create(at=at)
    if not start.revision:
        previous = operator.starts.filter(at__lt=at).last()
        start.revision, start.manager_identity = revision, snapshot["identity"]
        start.health_before = previous.last_health if previous else None
        start.save(update_fields=["revision", "manager_identity", "health_before"])
        record_restart(start)
    if (counts := _health_counts(snapshot)) is not None:
        _store_health(start, counts, snapshot)


def _health_counts(snapshot: Snapshot) -> dict[Health, int] | None:
    """Return the reconciled objects' counts by health, or None unless all have been judged."""
    total: Counter[Health] = Counter()
    kinds = [each for each in snapshot["judged"] if each["controller"]]
    for each in kinds:
        if each["counts"] is None:
            return None
        total.update(each["counts"])
    return {health: total[health] for health in WORST_FIRST} if kinds else None


def _store_health(start: Start, counts: dict[Health, int], snapshot: Snapshot) -> None:
    if from_epoch(snapshot["taken_at"]) <= start.followed_until and counts != start.health_after:
        Start.objects.filter(pk=start.pk).update(health_after=counts)
    if counts != start.last_health:
        Start.objects.filter(pk=start.pk).update(last_health=counts)
        # The next leader's first snapshot may have been stored before this one.
        following = Start.objects.filter(operator=start.operator_id, at__gt=start.at)
        Start.objects.filter(pk__in=following.values("pk")[:1]).update(health_before=counts)
