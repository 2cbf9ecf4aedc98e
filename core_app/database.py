"""The few places where the ORM is too slow or too patient."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Max, Min, Model

# Only the order matters. An outcome that is asked for is usually a rare one.
_ROWS_PER_VALUE = {"started_at": 1, "name": 20, "outcome": 1000, "namespace": 3000, "kind": 20_000}


def distinct_values(model: type[Model], column: str, *, start: str = "", limit: int) -> list[str]:
    """An indexed column's values from `start` on. It hops through the index; DISTINCT reads all."""
    table, column = map(connection.ops.quote_name, (model._meta.db_table, column))
    with connection.cursor() as cursor:
        cursor.execute(
            f"""
            WITH RECURSIVE found(value) AS (
                SELECT MIN({column}) FROM {table} WHERE {column} >= %s
                UNION ALL
                SELECT (SELECT MIN({column}) FROM {table} WHERE {column} > found.value)
                FROM found WHERE found.value IS NOT NULL
            )
            SELECT value FROM found WHERE value IS NOT NULL LIMIT %s
            """,
            [start, limit],
        )
        return [value for (value,) in cursor.fetchall()]


def describe_indexes(model: type[Model]) -> None:
    """Tell SQLite which of a history's indexes narrow a query most. PostgreSQL finds that out.

    So could ANALYZE, but it holds the write lock for seconds, and its answer would hardly differ.
    """
    if connection.vendor != "sqlite":
        return
    table = model._meta.db_table
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("ANALYZE sqlite_master")  # creates the table of statistics
        cursor.execute("DELETE FROM sqlite_stat1 WHERE tbl = %s", [table])
        for index in model._meta.indexes:
            first, *others = index.fields
            figures = [1_000_000, _ROWS_PER_VALUE.get(first, 10_000), *(1 for _ in others)]
            cursor.execute(
                "INSERT INTO sqlite_stat1 VALUES (%s, %s, %s)",
                [table, index.name, " ".join(map(str, figures))],
            )
        cursor.execute("ANALYZE sqlite_master")  # reads it again


def read_in_index_order(connection: BaseDatabaseWrapper, **_: object) -> None:
    """Have a new connection to PostgreSQL stop at the end of a page.

    It takes a name, a namespace and a kind to be independent, so it expects few records of an
    object in a hot loop, and would fetch and sort them all.
    """
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SET enable_bitmapscan = off")


def id_span(model: type[Model]) -> int:
    """No fewer than the table's rows, for two index seeks rather than a count."""
    lowest, highest = (model._default_manager.aggregate(id=end("id"))["id"] for end in (Min, Max))
    return highest - lowest + 1 if highest else 0


@contextmanager
def short_lock_wait() -> Iterator[None]:
    """Inside, a write to a locked SQLite database fails almost at once."""
    if connection.vendor != "sqlite":
        yield
        return
    with connection.cursor() as cursor:
        (usual,) = cursor.execute("PRAGMA busy_timeout").fetchone()
        cursor.execute("PRAGMA busy_timeout = 100")
        try:
            yield
        finally:
            cursor.execute(f"PRAGMA busy_timeout = {usual:d}")
