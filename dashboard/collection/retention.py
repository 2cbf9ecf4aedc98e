"""Prunes history and refreshes its statistics, in small steps that do not block other writes."""

import math
import time
from collections.abc import Callable, Collection, Iterator
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db import connection
from django.db.models import Model, Q, QuerySet
from django.utils import timezone

from controllers_app.actions import expire_pauses
from controllers_app.fleet.deploy_upkeep import settle_starts, unused_starts
from controllers_app.fleet.deploys import settle_figures
from controllers_app.fleet.managers import Managers
from controllers_app.fleet.object_health import ObjectHealth
from controllers_app.fleet.registration import retire_unheard_operators
from controllers_app.models import (
    Change,
    ExplainRequest,
    Finding,
    Manager,
    ObservedKind,
    Reconcile,
    TrackedObject,
)
from core_app.database import id_span
from core_app.history.rollups import KEPT, Rollups
from core_app.history.tables import Rollup
from dashboard.collection import quotas
from dashboard.collection.size_limit import shrink
from dashboard.models import LoginLink
from pilothouse.reports.fair_table import fair_share
from webhooks_app.models import Admission

EVERY = 60  # The seconds between two rounds of pruning.
ANALYZE_EVERY = 86_400
# How long to wait for a late batch about an observed object, or for a new leader to find its kind.
OBSERVED_GRACE = timedelta(minutes=15)
# The least and the most seconds that one call of `Pruner.advance` spends on a round.
SHORTEST_SLICE, LONGEST_SLICE = 0.2, 1


class Pruner:
    """Runs a part of `prune` at each call of `advance`, and starts a new round every minute."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._due = -math.inf
        self._analysis_due = clock() + ANALYZE_EVERY
        self._slice_ended = math.inf
        self._chunks: Iterator[int] | None = None

    def advance(self) -> None:
        started = self._clock()
        if self._chunks is None:
            if started < self._due:
                return
            # A table at its cap stops growing, but its contents still change. So every table is
            # also analyzed once a day.
            if analyze_all := started >= self._analysis_due:
                self._analysis_due = started + ANALYZE_EVERY
            self._chunks, self._due = prune(analyze_all=analyze_all), started + EVERY
        # Deleting a row costs nearly as much as storing it. So under heavy load, pruning gets as
        # much time as has passed since its last call ended.
        time_slice = min(max(started - self._slice_ended, SHORTEST_SLICE), LONGEST_SLICE)
        for _ in self._chunks:
            self._slice_ended = self._clock()
            if self._slice_ended - started >= time_slice:
                return
        self._chunks, self._slice_ended = None, math.inf


def prune(*, analyze_all: bool = False) -> Iterator[int]:
    """Delete expired and excess rows, a chunk at each step, and yield each chunk's size."""
    now = timezone.now()
    cutoff = now - settings.RETENTION
    expire_pauses()
    yield from settle_figures()
    yield from settle_starts(now)
    yield from _forget_observed_objects(now)
    for table in quotas.history_tables():
        yield from _delete(table.rows.filter(**{f"{table.time}__lt": cutoff}), table.spared())
        if table.rollups:
            yield from _prune_rollups(table.rollups, now)
    for table in quotas.pruned_tables():
        yield from _enforce_cap(table)
    yield from _delete(unused_starts(min(cutoff, now - timedelta(days=1))))
    yield from _delete(ExplainRequest.objects.filter(asked_at__lt=now - timedelta(minutes=1)))
    yield from _delete(Manager.objects.filter(last_seen__lt=min(cutoff, now - timedelta(days=1))))
    retire_unheard_operators()
    resolved = Finding.objects.resolved()
    yield from _delete(resolved.filter(last_seen__lt=min(cutoff, now - timedelta(hours=1))))
    yield from _delete(LoginLink.objects.filter(expires_at__lt=now))
    yield from _delete(Session.objects.filter(expire_date__lt=now))
    yield from shrink()
    for model in (Reconcile, Admission, Change):
        yield from analyze(model, always=analyze_all)


def _forget_observed_objects(now: datetime) -> Iterator[int]:
    """Delete the rows of observed objects that are gone, or whose kind is no longer observed."""
    before = now - OBSERVED_GRACE
    managers = Managers(now)
    settled = [
        operator
        for operator, snapshot in managers.live_leaders.items()
        if (snapshot["leading_since"] or math.inf) < before.timestamp()
    ]
    judged = [kind for _, kind in ObjectHealth(managers).judged if kind]
    dropped = ObservedKind.objects.filter(
        Q(operator__retired_at__isnull=False) | Q(operator__in=settled) & ~Q(pk__in=judged)
    )
    old = TrackedObject.objects.filter(controller=None, judged_at__lt=before)
    yield from _delete(old.filter(Q(is_gone=True) | Q(observed__in=dropped)))


def _prune_rollups(rollups: Rollups, now: datetime) -> Iterator[int]:
    for span, kept in KEPT.items():
        if span == Rollup.Span.HOUR:
            kept = max(kept, 2 * settings.RETENTION)  # Charts reach further back than the records.
        old = rollups.rows().filter(span=span, start__lt=now.timestamp() - kept.total_seconds())
        yield from _delete(old)


def _enforce_cap(table: quotas.PrunedTable) -> Iterator[int]:
    if id_span(table.rows.model) <= table.cap:
        return
    counts = table.counts()
    share = fair_share(counts.values(), table.cap)
    # The rows are chosen in one step, so that two workers that prune at once delete the same rows.
    surplus = [
        pk
        for owner, count in counts.items()
        if count > share
        for pk in table.excess_ids(owner, count, share, spare=True)
    ]
    yield from quotas.delete(table.rows, surplus)


def _delete(rows: QuerySet[Any], spared: Collection[int] = ()) -> Iterator[int]:
    # Selecting the ids first avoids SQLite's write lock when there is nothing to delete.
    ids = rows.order_by().values_list("pk", flat=True)
    yield from quotas.delete(rows, [pk for pk in ids if pk not in spared])


def analyze(model: type[Model], *, always: bool) -> Iterator[int]:
    """On SQLite, run ANALYZE for a table that has doubled in size.

    Each step analyzes one index, because ANALYZE takes the write lock.
    """
    if connection.vendor != "sqlite":
        return
    with connection.cursor() as cursor:
        query = "SELECT max(CAST(stat AS INTEGER)) FROM sqlite_stat1 WHERE tbl = %s"
        doubled = 2 * (cursor.execute(query, [model._meta.db_table]).fetchone()[0] or 0)
    if always or (id_span(model) > doubled and model._default_manager.count() > doubled):
        for index in model._meta.indexes:
            with connection.cursor() as cursor:
                cursor.execute(f"ANALYZE {connection.ops.quote_name(index.name)}")
            yield 0
