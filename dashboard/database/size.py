"""Measures how much disk the database uses, and reclaims the space of deleted rows."""

import logging
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.apps import apps
from django.db import OperationalError, connection, transaction
from django.db.models import Avg, Func, IntegerField, JSONField, Model, QuerySet, TextField, Value

from core_app.database import short_lock_wait
from core_app.history.tables import Record
from core_app.outages import sqlite_file

logger = logging.getLogger(__name__)

_SAMPLE_ROWS = 300
_ENTRY_BYTES = 80  # The approximate size of an index entry, and of a row's header and numbers.
_COLUMN_BYTES = {
    "sqlite": "coalesce(length(CAST(%(expressions)s AS BLOB)), 0)",
    # PostgreSQL stores a long value in chunks of 2 kB. The last chunk may take the room of a full
    # chunk.
    "postgresql": (
        "coalesce(pg_column_size(%(expressions)s) "
        "+ 2000 * (pg_column_size(%(expressions)s) > 2000)::int, 0)"
    ),
}
_SPARSE_INDEXES = """
    SELECT indexrelid::regclass::text FROM pg_index JOIN pg_class ON pg_class.oid = indrelid
    WHERE indrelid = %s::regclass AND pg_has_role(relowner, 'USAGE')
    AND pg_indexam_has_property((SELECT relam FROM pg_class WHERE oid = indexrelid), 'can_order')
    AND pg_relation_size(indexrelid) > 65536 + 1.5 * reltuples * (
        SELECT 24 + sum(avg_width) FROM pg_stats JOIN pg_attribute USING (attname)
        WHERE attrelid = indexrelid AND tablename = relname
    )
"""


def mean_row_bytes(rows: QuerySet[Any]) -> float:
    """Estimate the mean size of a row, with its index entries, from a random sample."""
    meta, template = rows.model._meta, _COLUMN_BYTES[connection.vendor]
    texts = (field for field in meta.concrete_fields if isinstance(field, TextField | JSONField))
    size: Any = Value(_ENTRY_BYTES * (2 + len(meta.indexes) + len(meta.constraints)))
    for field in texts:
        size += Func(field.name, template=template, output_field=IntegerField())
    sample = list(rows.order_by("?").values_list("pk", flat=True)[:_SAMPLE_ROWS])
    return float(rows.model.objects.filter(pk__in=sample).aggregate(n=Avg(size))["n"] or 0)


def bytes_in_use(without: Iterable[type[Model]] = ()) -> int:
    """Return the database's size in bytes.

    On SQLite, this counts the pages that are in use. On PostgreSQL, it counts the files of every
    table that is not in `without`.
    """
    if connection.vendor == "sqlite":
        return (_pragma("page_count") - _pragma("freelist_count")) * _pragma("page_size")
    models = {*apps.get_models(include_auto_created=True)} - {*without}
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT sum(pg_total_relation_size(to_regclass(name))) FROM unnest(%s::text[]) AS name",
            [[model._meta.db_table for model in models]],
        )
        return int(cursor.fetchone()[0])


def gin_index_bytes() -> int:
    """Return the size of PostgreSQL's text indexes, which cannot be estimated from the rows."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT coalesce(sum(pg_relation_size(indexrelid)), 0) FROM pg_index "
            "JOIN pg_class ON pg_class.oid = indexrelid JOIN pg_am ON pg_am.oid = relam "
            "WHERE amname = 'gin' AND indrelid = ANY (%s::regclass[])",
            [[model._meta.db_table for model in apps.get_models() if issubclass(model, Record)]],
        )
        return int(cursor.fetchone()[0])


def sqlite_capacity() -> int:
    """Return the size that SQLite's files would have if they filled their disk."""
    return _size(sqlite_file()) + _size(_wal()) + shutil.disk_usage(sqlite_file().parent).free


def trim_wal(longest: int) -> int:
    """Empty SQLite's write-ahead log if it is over `longest` bytes, and return its size.

    The log cannot be emptied while a reader needs it.
    """
    if connection.vendor != "sqlite":
        return 0
    if _size(_wal()) > longest:
        with short_lock_wait():
            _pragma("wal_checkpoint(TRUNCATE)")
    return _size(_wal())


def reclaim_postgresql(model: type[Model]) -> None:
    """Make the space of a table's deleted rows reusable, as autovacuum lags under heavy load.

    PostgreSQL reuses an index page only once it is empty, and scattered surviving rows leave few
    pages empty. So a B-tree index that is 1.5 times the size of its entries is rebuilt.
    """
    table = model._meta.db_table
    with connection.cursor() as cursor:
        # If VACUUM times out, autovacuum does the work later.
        with suppress(OperationalError):
            cursor.execute(f"VACUUM (ANALYZE, SKIP_LOCKED) {table}")
        cursor.execute(_SPARSE_INDEXES, [table])
        for (index,) in cursor.fetchall():
            # If the table is busy, the next measurement tries again.
            with suppress(OperationalError), transaction.atomic():
                cursor.execute(f"SET LOCAL lock_timeout = '1s'; REINDEX INDEX {index}")


def compact_sqlite(largest: int) -> None:
    """Run VACUUM if the file is over `largest` bytes, and the disk has room for that."""
    if connection.vendor != "sqlite" or _size(sqlite_file()) <= largest:
        return
    needed = 2 * bytes_in_use()  # VACUUM needs a temporary copy and the write-ahead log.
    if shutil.disk_usage(sqlite_file().parent).free < needed:
        logger.warning(
            "%s is larger than PILOTHOUSE_MAX_SIZE. It will not grow, but making it smaller "
            "takes %d MiB of free disk and a restart.",
            sqlite_file(),
            needed / 2**20,
        )
        return
    logger.info("Rewriting %s, to bring it within PILOTHOUSE_MAX_SIZE", sqlite_file())
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")
    trim_wal(0)


def _pragma(name: str) -> int:
    with connection.cursor() as cursor:
        return int(cursor.execute(f"PRAGMA {name}").fetchone()[0])


def _wal() -> Path:
    return Path(f"{sqlite_file().resolve()}-wal")


def _size(file: Path) -> int:
    try:
        return file.stat().st_size
    except FileNotFoundError:
        return 0
