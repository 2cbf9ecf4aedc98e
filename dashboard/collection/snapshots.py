"""Stores a manager's snapshot. Its controllers and webhooks are rewritten only when they change."""

import hashlib
from datetime import datetime, timedelta

import orjson
from django.db import transaction
from django.db.models import F, Value
from django.db.models.functions import Coalesce
from django.utils import timezone

from controllers_app.fleet.health import is_alive
from controllers_app.ingest.findings import is_diagnosing, sync_findings
from controllers_app.ingest.registry import (
    registration,
    sync_conflicts,
    sync_controllers,
    sync_kinds,
)
from controllers_app.ingest.starts import record_start
from controllers_app.models import IngestState, Manager, Operator
from core_app.times import from_epoch
from dashboard.collection.scrapes import sync_scrape_targets
from pilothouse.reports.snapshot import Snapshot
from webhooks_app.ingest import sync_webhooks

_CLOCK_SKEW = timedelta(minutes=1)


@transaction.atomic
def save_snapshot(snapshot: Snapshot) -> None:
    """Store the snapshot, unless a newer one from its manager is already stored."""
    manager = (
        Manager.objects.select_related("operator").filter(identity=snapshot["identity"]).first()
    )
    taken_at = from_epoch(snapshot["taken_at"])
    older = IngestState.objects.filter(manager=manager).exclude(
        snapshot_at__range=_newer_than(taken_at)
    )
    since = Coalesce("diagnosing_since", Value(taken_at)) if is_diagnosing(snapshot) else None
    # Every page reads the stored snapshot, so it omits the findings and kinds. They have tables of
    # their own.
    live = {**snapshot, "findings": [], "kinds": []}
    led_at = Coalesce("first_led_at", Value(taken_at)) if snapshot["leader"] else F("first_led_at")
    if manager and older.update(
        snapshot=live, snapshot_at=taken_at, diagnosing_since=since, first_led_at=led_at
    ):
        if manager.operator.retired_at:
            if manager.exit:
                return  # This late snapshot is from a manager that has since exited.
            Operator.objects.filter(pk=manager.operator_id).update(retired_at=None)
        _save_registry(manager, snapshot, taken_at)
        sync_kinds(manager.operator, snapshot["kinds"])
        record_start(manager.operator, snapshot)
        sync_scrape_targets(manager, snapshot)
        sync_findings(manager, snapshot)


def _newer_than(moment: datetime) -> tuple[datetime, datetime]:
    """Return the range of times that count as newer than `moment`.

    The range ends soon after the present, because a later time came from a wrong clock.
    """
    return moment, timezone.now() + _CLOCK_SKEW


def _save_registry(manager: Manager, snapshot: Snapshot, taken_at: datetime) -> None:
    if snapshot["registry_pending"] and manager.operator.registry_digest:
        return  # Keep the previous registry, which is complete.
    digest = _registry_digest(snapshot)
    if digest == manager.operator.registry_digest or not _represents_operator(manager, snapshot):
        return
    operator = Operator.objects.select_for_update(no_key=True).get(pk=manager.operator_id)
    newer = _newer_than(taken_at)
    if operator.registry_at and newer[0] < operator.registry_at <= newer[1]:
        return
    sync_controllers(operator, snapshot["controllers"])
    sync_conflicts(operator, snapshot["conflicts"])
    sync_webhooks(operator, snapshot["webhooks"])
    operator.registry_digest, operator.registry_at = digest, taken_at
    operator.save(update_fields=["registry_digest", "registry_at"])


def _represents_operator(manager: Manager, snapshot: Snapshot) -> bool:
    """Return whether this replica's registry is the one to show.

    The leader's registry is shown. If no replica leads, the newest live replica's is shown.
    """
    now = timezone.now()
    peers = manager.operator.managers.filter(exit="").exclude(pk=manager.pk)
    rank = (snapshot["leader"], manager.started_at)
    return all((peer.leader, peer.started_at) <= rank for peer in peers if is_alive(peer, now))


def _registry_digest(snapshot: Snapshot) -> str:
    controllers = {info["key"]: registration(info) for info in snapshot["controllers"]}
    registry = [controllers, snapshot["webhooks"], snapshot["conflicts"]]
    return hashlib.sha256(orjson.dumps(registry)).hexdigest()
