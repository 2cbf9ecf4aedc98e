"""Keeps the database within PILOTHOUSE_MAX_SIZE, by deleting rows of the largest owners."""

import math
from collections.abc import Iterator

from django.conf import settings
from django.db import OperationalError, connection

from core_app.history.tables import Record
from core_app.history.text_indexes import merge_text_indexes
from dashboard.collection import quotas
from dashboard.database import size
from pilothouse.reports.fair_table import fair_share

# These are fractions of PILOTHOUSE_MAX_SIZE.
ROWS = 0.8  # For rows. The rest is for the write-ahead log, and for space not yet reused.
STEP = 1 / 64  # How much may be stored between two measurements.
WAL = 1 / 16  # The size at which SQLite's write-ahead log is emptied.
MERGE = 1 / 8  # How much may be pruned between two merges of the text indexes.
LEAST_HISTORY = 0.1  # History keeps this much, even if other tables take all the rest.

# The limit never goes below this, so that a disk full of other files does not erase all history.
_LEAST_CAPACITY = 8 * 2**20


def limit() -> int:
    """Return PILOTHOUSE_MAX_SIZE, or less if SQLite's disk has no room for that much."""
    configured: int = settings.MAX_SIZE
    if connection.vendor != "sqlite":
        return configured
    return min(configured, max(size.sqlite_capacity(), _LEAST_CAPACITY))


class SizeGuard:
    """Makes room before each batch, as heavy load can fill a disk between rounds of pruning."""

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
            size.compact_sqlite(settings.MAX_SIZE)


class _TextIndexes:
    """Decides when to merge SQLite's text indexes, which keep deleted rows' entries until then."""

    def __init__(self) -> None:
        self.pruned_bytes = math.inf  # Counted since this worker last merged the indexes.

    def merge_is_due(self, max_bytes: int) -> bool:
        return connection.vendor == "sqlite" and self.pruned_bytes >= max_bytes * MERGE

    def merge(self, max_bytes: int) -> Iterator[int]:
        self.pruned_bytes = 0
        for model in (table.rows.model for table in quotas.history_tables()):
            if issubclass(model, Record):
                for _ in merge_text_indexes(model._meta.db_table, model.SEARCHED.indexed_columns):
                    size.trim_wal(int(max_bytes * WAL))
                    yield 0


_text_indexes = _TextIndexes()


def shrink() -> Iterator[int]:
    """Delete rows until the rest fit, a chunk at each step, and yield each chunk's size."""
    max_bytes = limit()
    while surplus := _rows_to_delete(max_bytes):
        if _text_indexes.merge_is_due(max_bytes):
            yield from _text_indexes.merge(max_bytes)
            continue
        _text_indexes.pruned_bytes += size.bytes_in_use() - max_bytes * ROWS
        for table, ids in surplus:
            for deleted in quotas.delete(table.rows, ids):
                size.trim_wal(int(max_bytes * WAL))
                yield deleted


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
        # A text index keeps its size after a large deletion, so only part of it may be in use.
        used += min(size.gin_index_bytes(), 2 * sum(amounts))
        if used <= tolerated:
            return []
    room = max(sum(amounts) - (used - max_bytes * ROWS), max_bytes * LEAST_HISTORY)
    share = fair_share(amounts, int(room))
    # An owner's oldest rows may be its largest, so no more than half of them go at a time.
    chosen = (
        (
            table,
            table.excess_ids(owner, count, max(count * share // amount, count // 2), spare=False),
        )
        for table, owner, count, amount in usage
        if amount > share
    )
    return [(table, ids) for table, ids in chosen if ids]
