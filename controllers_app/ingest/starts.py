"""Keeps a leader's `Start` row up to date from its snapshots: its revision and health counts."""

from collections import Counter
from datetime import datetime

from django.utils import timezone

from controllers_app.fleet.gaps import gaps
from controllers_app.ingest.deploys import record_deploy, record_restart
from controllers_app.models import Manager, Operator, Start
from controllers_app.models.starts import FIRST_HOUR
from core_app.times import from_epoch
from pilothouse.reports.health import WORST_FIRST, Health
from pilothouse.reports.snapshot import Snapshot

# For this many seconds, each snapshot of a new leader prompts a check of whether the previous
# leader was killed. The pruning task finds any other gap.
_GAPS_CHECKED_FOR = 30


def record_start(operator: Operator, snapshot: Snapshot) -> None:
    """Record the leader's start, and a deploy if its revision or settings are new.

    Call this inside a transaction.
    """
    revision, since = snapshot["revision"], snapshot["leading_since"]
    if not revision or not since or snapshot["registry_pending"]:
        return
    at = from_epoch(since)
    record_deploy(operator, snapshot, at)
    if not snapshot["reports_origins"]:
        # This older manager does not report why its runs began. With no `Start` row, the deploy's
        # page says that its writes are unknown.
        return
    start, _ = operator.starts.get_or_create(at=at)
    if not start.revision:
        previous = operator.starts.filter(at__lt=at).last()
        start.revision, start.manager_identity = revision, snapshot["identity"]
        start.health_before = previous.last_health if previous else None
        start.save(update_fields=["revision", "manager_identity", "health_before"])
        record_restart(start)
    if (counts := _health_counts(snapshot)) is not None:
        _store_health(start, counts, snapshot)
    if snapshot["taken_at"] - since < _GAPS_CHECKED_FOR:
        for each in operator.starts.filter(at__lte=at).order_by("-at")[:2]:
            if not (each.has_gap or each.is_settled) and start_has_gap(each, timezone.now()):
                Start.objects.filter(pk=each.pk).update(has_gap=True)


def start_has_gap(start: Start, now: datetime) -> bool:
    """Return whether some of the start's records may have been lost."""
    managers = Manager.objects.filter(operator=start.operator_id)
    reported = Start.objects.filter(operator=start.operator_id).values("manager_identity")
    # A leader that was killed before any of its snapshots was stored may have run this revision.
    unreported = managers.filter(leader=True, last_seen__range=(start.at - FIRST_HOUR, start.at))
    if unreported.exclude(exit=Manager.Exit.CLEAN).exclude(identity__in=reported).exists():
        return True
    return any(
        gap.start <= start.followed_until and (gap.cause != "dropped" or gap.controllers)
        for gap in gaps(managers.filter(identity=start.manager_identity), start.at, now)
    )


def _health_counts(snapshot: Snapshot) -> dict[Health, int] | None:
    """Count the reconciled objects by health. Return None until all of them have been judged."""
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
