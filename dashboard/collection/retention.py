"""Prune history and refresh its statistics, in small steps so that nothing else waits for long."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta

from django.conf import settings
from django.contrib.sessions.models import Session
from django.db import connection
from django.db.models import Count, Model, QuerySet
from django.utils import timezone

from controllers_app.actions import expire_pauses
from controllers_app.fleet.deploys import settle_figures
from controllers_app.fleet.presence import retire_unheard_operators
from controllers_app.models import (
    Change,
    Deploy,
    Finding,
    Inquiry,
    Manager,
    Reconcile,
    ReconciledObject,
    RelatedObject,
    SetAsideBatch,
)
from controllers_app.models.history import RECONCILE_ROLLUPS
from core_app import paging
from core_app.database import id_span
from core_app.history.rollups import KEPT, Rollups
from core_app.history.tables import Rollup
from core_app.paging import Row
from dashboard.models import LoginLink
from webhooks_app.models import ADMISSION_ROLLUPS, Admission

CHUNK = 1000
EVERY = 60
ANALYZE_EVERY = 86_400
SHORTEST_TURN, LONGEST_TURN = 0.2, 1  # seconds
SET_ASIDE_KEPT = 100
DEPLOYS_KEPT = 5000
RESOLVED_FINDINGS_KEPT = 5000
# However many failures there are, the newest successes keep this share of the cap.
SUCCESS_SHARE = 0.1


class Pruner:
    """Works through `prune` a little at each call, and starts over a minute after it began."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._due = -math.inf
        self._analysis_due = clock() + ANALYZE_EVERY
        self._turn_ended = math.inf
        self._chunks: Iterator[int] | None = None

    def advance(self) -> None:
        started = self._clock()
        if self._chunks is None:
            if started < self._due:
                return
            # At the cap a table stops growing, but what it holds still changes.
            if analyze_all := started >= self._analysis_due:
                self._analysis_due = started + ANALYZE_EVERY
            self._chunks, self._due = prune(analyze_all=analyze_all), started + EVERY
        # Deleting a row costs nearly as much as storing it, so a flood needs half of the time.
        turn = min(max(started - self._turn_ended, SHORTEST_TURN), LONGEST_TURN)
        for _ in self._chunks:
            self._turn_ended = self._clock()
            if self._turn_ended - started >= turn:
                return
        self._chunks, self._turn_ended = None, math.inf


def prune(*, analyze_all: bool = False) -> Iterator[int]:
    """Each step deletes one chunk of rows, and yields how many that was."""
    now = timezone.now()
    cutoff = now - settings.RETENTION
    expire_pauses()
    yield from settle_figures()
    yield from _prune_history(Reconcile.objects.all(), RECONCILE_ROLLUPS)
    yield from _prune_history(Admission.objects.all(), ADMISSION_ROLLUPS)
    yield from _delete(Change.objects.filter(started_at__lt=cutoff))
    if id_span(Change) > settings.MAX_RECORDS:
        yield from _keep_newest(Change.objects.all(), settings.MAX_RECORDS)
    yield from _prune_objects(ReconciledObject.objects.all(), "last_run_at")
    yield from _prune_objects(RelatedObject.objects.all(), "seen_at")
    yield from _keep_newest(Deploy.objects.all(), DEPLOYS_KEPT)
    yield from _delete(Inquiry.objects.filter(asked_at__lt=now - timedelta(minutes=1)))
    yield from _delete(Manager.objects.filter(last_seen__lt=min(cutoff, now - timedelta(days=1))))
    retire_unheard_operators()
    yield from _delete(Finding.objects.filter(last_seen__lt=min(cutoff, now - timedelta(hours=1))))
    yield from _keep_newest(Finding.objects.resolved(), RESOLVED_FINDINGS_KEPT)
    yield from _keep_newest(SetAsideBatch.objects.all(), SET_ASIDE_KEPT)
    yield from _delete(SetAsideBatch.objects.filter(at__lt=cutoff))
    yield from _delete(LoginLink.objects.filter(expires_at__lt=now))
    yield from _delete(Session.objects.filter(expire_date__lt=now))
    for model in (Reconcile, Admission, Change):
        yield from analyze(model, always=analyze_all)


def _prune_history(rows: QuerySet[Row], rollups: Rollups) -> Iterator[int]:
    now = timezone.now()
    yield from _delete(rows.filter(started_at__lt=now - settings.RETENTION))
    for span, kept in KEPT.items():
        if span == Rollup.Span.HOUR:
            kept = max(kept, 2 * settings.RETENTION)  # charts outlive the rows
        old = rollups.rows().filter(span=span, start__lt=now.timestamp() - kept.total_seconds())
        yield from _delete(old)
    yield from _enforce_cap(rows, rollups)


def _prune_objects(rows: QuerySet[Row], column: str) -> Iterator[int]:
    """An object is listed for as long as its last run is kept, and the tables have the same cap."""
    cutoff, cap = timezone.now() - settings.RETENTION, settings.MAX_RECORDS
    if rows.count() > cap:
        cutoff = max(cutoff, rows.order_by(f"-{column}").values_list(column, flat=True)[cap - 1])
    yield from _delete(rows.filter(**{f"{column}__lt": cutoff}))


def _enforce_cap(rows: QuerySet[Row], rollups: Rollups) -> Iterator[int]:
    """Successes go first. Then failures, from whoever has the most, so that a rare one stays."""
    cap = settings.MAX_RECORDS
    if id_span(rows.model) <= cap or (total := rows.count()) <= cap:
        return
    failures = rows.filter(outcome__in=rollups.failures).order_by()
    counts = dict(failures.values_list(rollups.owner).annotate(Count("id")))
    failed = sum(counts.values())
    room = max(cap - failed, int(cap * SUCCESS_SHARE))
    # By exclusion, SQLite reads them in order. Given the outcomes to keep, it would sort them all.
    yield from _keep_newest(rows.exclude(outcome__in=rollups.failures), room)
    share = _fair_share(counts.values(), cap - min(total - failed, room))
    only_failures = rows.exclude(outcome__in=set(rollups.outcomes) - set(rollups.failures))
    for owner, count in counts.items():
        if count > share:
            yield from _keep_newest(only_failures.filter(**{rollups.owner: owner}), share)


def _fair_share(counts: Iterable[int], room: int) -> int:
    """The largest limit for each owner at which all their rows together fit in `room`."""
    remaining = sorted(counts, reverse=True)
    while remaining and remaining[-1] * len(remaining) <= room:
        room -= remaining.pop()
    return room // len(remaining) if remaining else settings.MAX_RECORDS


def _keep_newest(rows: QuerySet[Row], count: int) -> Iterator[int]:
    """Delete all but the newest `count` rows. Two workers may do this at once."""

    def ids(among: QuerySet[Row]) -> QuerySet[Row, int]:
        return among.values_list("pk", flat=True)

    def cursor_after(passed: list[int]) -> str | None:
        return next(map(paging.cursor_of, rows.filter(pk__in=passed[-1:])), None)

    # Each chunk goes on from the last, so the rows that stay are passed only once.
    cursor = cursor_after(list(ids(rows)[count - 1 : count])) if count else ""
    while cursor is not None and (chunk := list(ids(paging.after(rows, cursor))[:CHUNK])):
        cursor = cursor_after(chunk)
        yield rows.model._default_manager.filter(pk__in=chunk).delete()[0]


def _delete(rows: QuerySet[Row]) -> Iterator[int]:
    # Looking first means that with nothing to delete, SQLite's write lock is never taken.
    while chunk := list(rows.order_by().values_list("pk", flat=True)[:CHUNK]):
        yield rows.model._default_manager.filter(pk__in=chunk).delete()[0]


def analyze(model: type[Model], *, always: bool) -> Iterator[int]:
    """Measure a table that has doubled, an index at a time, as each takes the write lock."""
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
