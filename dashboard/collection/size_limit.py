"""Keep the database within PILOTHOUSE_MAX_SIZE, at the cost of whoever takes the most of it."""

import math
from collections.abc import Iterator

from django.conf import settings
from django.db import OperationalError, connection

from core_app.history.tables import Record
from core_app.history.text_indexes import merge_text_indexes
from dashboard.collection import sharing
from dashboard.database import size
from pilothouse.reports.fair_table import fair_share

# These are fractions of PILOTHOUSE_MAX_SIZE.
ROWS = 0.8  # The rest is for the write-ahead log, and for space that is yet to be reused.
STEP = 1 / 64  # what may be stored between two measurements
WAL = 1 / 16
MERGE = 1 / 8  # what may be pruned between two merges of the text indexes
LEAST_HISTORY = 0.1  # kept even if the tables that are never pruned take all the rest

_LEAST_CAPACITY = 8 * 2**20  # A disk that something else has filled must not cost all history.


def limit() -> int:
    """PILOTHOUSE_MAX_SIZE, or less if SQLite's disk has no room for that much."""
    configured: int = settings.MAX_SIZE
    if connection.vendor != "sqlite":
        return configured
    return min(configured, max(size.sqlite_capacity(), _LEAST_CAPACITY))


class SizeGuard:
    """Makes room before each batch, as a flood can fill a disk between two rounds of pruning."""

    def __init__(self) -> None:
        self._unmeasured = math.inf  # bytes that this worker has stored since it last measured
        self._has_compacted = False

    def make_room(self, incoming: int) -> None:
        most = limit()
        if size.trim_wal(int(most * WAL)) > 2 * most * WAL and incoming:
            raise OperationalError("A long read keeps the write-ahead log from being emptied")
        if self._unmeasured >= most * STEP:
            sum(shrink())
            self._unmeasured = 0
            if connection.vendor == "postgresql" and size.bytes_in_use() > most * ROWS:
                for table in sharing.tables():
                    size.reclaim_postgresql(table.rows.model)
        self._unmeasured += incoming
        if not self._has_compacted:
            self._has_compacted = True  # The limit changes only with a restart.
            size.compact_sqlite(settings.MAX_SIZE)


class _TextIndexes:
    """Decides when to merge SQLite's text indexes, which keep deleted rows' entries until then."""

    def __init__(self) -> None:
        self.pruned_bytes = math.inf  # since this worker last merged them

    def merge_is_due(self, most: int) -> bool:
        return connection.vendor == "sqlite" and self.pruned_bytes >= most * MERGE

    def merge(self, most: int) -> Iterator[int]:
        self.pruned_bytes = 0
        for model in (table.rows.model for table in sharing.histories()):
            if issubclass(model, Record):
                for _ in merge_text_indexes(model._meta.db_table, model.SEARCHED.indexed_columns):
                    size.trim_wal(int(most * WAL))
                    yield 0


_text_indexes = _TextIndexes()


def shrink() -> Iterator[int]:
    """Each step deletes one chunk of rows and yields how many that was, until the rest fit."""
    most = limit()
    while surplus := _surplus(most):
        if _text_indexes.merge_is_due(most):
            yield from _text_indexes.merge(most)
            continue
        _text_indexes.pruned_bytes += size.bytes_in_use() - most * ROWS
        for table, ids in surplus:
            for deleted in sharing.delete(table.rows, ids):
                size.trim_wal(int(most * WAL))
                yield deleted


def _surplus(most: int) -> list[tuple[sharing.Table, list[int]]]:
    """The rows to delete next. Their sizes are estimates, so measure again afterwards."""
    tolerated = most * (ROWS + STEP)
    if (used := size.bytes_in_use()) <= tolerated:
        return []
    tables = sharing.tables()
    holdings = [
        (table, owner, count, int(count * size.mean_row_bytes(table.of(owner))))
        for table in tables
        for owner, count in table.counts().items()
    ]
    amounts = [amount for *_, amount in holdings]
    if connection.vendor == "postgresql":
        # Its files keep their size when rows are deleted, so they do not tell what is in use.
        used = sum(amounts) + size.bytes_in_use(without=(table.rows.model for table in tables))
        if used <= tolerated:
            return []
    room = max(sum(amounts) - (used - most * ROWS), most * LEAST_HISTORY)
    share = fair_share(amounts, int(room))
    # An owner's oldest rows may be its largest, so no more than half of them go at a time.
    chosen = (
        (table, table.surplus(owner, count, max(count * share // amount, count // 2), spare=False))
        for table, owner, count, amount in holdings
        if amount > share
    )
    return [(table, ids) for table, ids in chosen if ids]
