"""Keeps the database within PILOTHOUSE_MAX_SIZE, by deleting rows of the largest owners."""

import logging
import math
from collections.abc import Iterator
from functools import cache

from django.conf import settings
from django.db import OperationalError, connection
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from controllers_app.models import TrackedObject
from core_app.history.tables import Record
from core_app.history.text_indexes import merge_text_indexes
from dashboard.collection import quotas
from dashboard.database import size
from pilothouse.reports.fair_table import fair_share

logger = logging.getLogger(__name__)

# These five constants are fractions of PILOTHOUSE_MAX_SIZE.
ROWS = 0.8  # The share for rows. The rest is for the write-ahead log and space not yet reused.
STEP = 1 / 64  # How much may be stored between two measurements.
WAL = 1 / 16  # The size at which SQLite's write-ahead log is emptied.
MERGE = 1 / 8  # How much may be pruned between two merges of the text indexes.
LEAST_HISTORY = 0.1  # History keeps this much, even if other tables fill the database.

# The limit never goes below this, so that a disk full of other files does not erase all history.
_LEAST_CAPACITY = 8 * 2**20
# Releases from before this migration had no size limit.
_LIMITED_SINCE = {"app": "controllers_app", "name": "0012_search_columns"}


def limit() -> int:
    """Return PILOTHOUSE_MAX_SIZE, or less if SQLite's disk has no room for that much."""
    if connection.vendor != "sqlite":
        return _configured_limit()
    return min(_configured_limit(), max(size.sqlite_capacity(), _LEAST_CAPACITY))


def _configured_limit() -> int:
    """Return PILOTHOUSE_MAX_SIZE, or a higher limit just after an upgrade.

    An upgrade must not delete history. So if the variable is not set, the limit is at least twice
    the database's size until the records from before the upgrade have expired.
    """
    configured: int = settings.MAX_SIZE
    if settings.MAX_SIZE_IS_DEFAULT and _has_records_from_before_the_limit():
        return max(configured, 2 * size.bytes_in_use())
    return configured


def _has_records_from_before_the_limit() -> bool:
    upgraded_at = MigrationRecorder(connection).migration_qs.get(**_LIMITED_SINCE).applied
    period = (timezone.now() - settings.RETENTION, upgraded_at)
    return any(
        model.objects.filter(started_at__range=period).exists() for model in _record_models()
    )


def _record_models() -> list[type[Record]]:
    models = (table.rows.model for table in quotas.history_tables())
    return [model for model in models if issubclass(model, Record)]


class SizeGuard:
    """Frees space before each batch, as heavy load can fill a disk between rounds of pruning."""

    def __init__(self) -> None:
        self._unmeasured = math.inf  # The bytes that this worker has stored since it last measured.
        self._has_compacted = False

    def make_room(self, incoming: int) -> None:
        max_bytes = limit()
        if size.trim_wal(int(max_bytes * WAL)) > 2 * max_bytes * WAL and incoming:
            raise OperationalError("A long read keeps the write-ahead log from being emptied")
        if self._unmeasured >= max_bytes * STEP:
            sum(shrink())
            self._unmeasured = 0
            if connection.vendor == "postgresql" and size.bytes_in_use() > max_bytes * ROWS:
                for table in quotas.pruned_tables():
                    size.reclaim_postgresql(table.rows.model)
        self._unmeasured += 2 * incoming  # Text is stored twice, because of the search columns.
        if not self._has_compacted:
            self._has_compacted = True  # The limit changes only with a restart.
            size.compact_sqlite(_configured_limit())


class _TextIndexes:
    """Decides when to merge SQLite's text indexes. Only a merge frees deleted rows' entries."""

    def __init__(self) -> None:
        self.pruned_bytes = math.inf  # Counted since this worker last merged the indexes.

    def merge_is_due(self, max_bytes: int) -> bool:
        return connection.vendor == "sqlite" and self.pruned_bytes >= max_bytes * MERGE

    def merge(self, max_bytes: int) -> Iterator[int]:
        self.pruned_bytes = 0
        for model in _record_models():
            for _ in merge_text_indexes(model._meta.db_table, model.SEARCHED.indexed_columns):
                size.trim_wal(int(max_bytes * WAL))
                yield 0


_text_indexes = _TextIndexes()


def shrink() -> Iterator[int]:
    """Delete rows until the database fits its limit, and yield the size of each deleted chunk."""
    max_bytes = limit()
    while surplus := _rows_to_delete(max_bytes):
        if _text_indexes.merge_is_due(max_bytes):
            yield from _text_indexes.merge(max_bytes)
            continue
        _warn_of_pruning()
        _text_indexes.pruned_bytes += size.bytes_in_use() - max_bytes * ROWS
        for table, ids in surplus:
            for deleted in quotas.delete(table.rows, ids):
                size.trim_wal(int(max_bytes * WAL))
                yield deleted


@cache
def _warn_of_pruning() -> None:
    """Log the warning once in each process."""
    logger.warning(
        "History has reached its size limit of %d MiB, so records are pruned before they expire. "
        "To keep more, raise PILOTHOUSE_MAX_SIZE and give the database enough disk.",
        limit() / 2**20,
    )


def _rows_to_delete(max_bytes: int) -> list[tuple[quotas.PrunedTable, list[int]]]:
    """Return the ids to delete next. Row sizes are estimates, so measure again afterwards."""
    tolerated = max_bytes * (ROWS + STEP)
    if (used := size.bytes_in_use()) <= tolerated:
        return []
    tables = quotas.pruned_tables()
    usage = [
        (table, owner, count, int(count * size.mean_row_bytes(table.owned_by(owner))))
        for table in tables
        for owner, count in table.counts().items()
    ]
    amounts = [amount for *_, amount in usage]
    if connection.vendor == "postgresql":
        # PostgreSQL's files do not shrink when rows are deleted, so estimate from the rows instead.
        used = sum(amounts) + size.bytes_in_use(without=(table.rows.model for table in tables))
        kept = TrackedObject.objects.filter(quotas.KEPT_OBJECTS)
        used += int(kept.count() * size.mean_row_bytes(kept))
        # A text index keeps its size after a large deletion, so only part of it may be in use.
        used += min(size.gin_index_bytes(), 2 * sum(amounts))
        if used <= tolerated:
            return []
    room = max(sum(amounts) - (used - max_bytes * ROWS), max_bytes * LEAST_HISTORY)
    share = fair_share(amounts, int(room))
    # An owner's oldest rows may be its largest, so at most half of its rows are deleted at a time.
    chosen = (
        (
            table,
            table.excess_ids(owner, count, max(count * share // amount, count // 2), spare=False),
        )
        for table, owner, count, amount in usage
        if amount > share
    )
    return [(table, ids) for table, ids in chosen if ids]
