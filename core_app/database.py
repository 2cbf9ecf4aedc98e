"""Database helpers that the ORM does not offer."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from django.db import connection
from django.db.models import Max, Min, Model, Q


def any_of(conditions: Iterable[Q]) -> Q:
    """Join the conditions with OR. With none, no row matches, whereas `Q()` would match all."""
    return Q(Q(pk__in=[]), *conditions, _connector=Q.OR)


def distinct_values(model: type[Model], column: str, *, start: str = "", limit: int) -> list[str]:
    """Return the distinct values of an indexed column, from `start` on.

    The query seeks from one value to the next in the index, where DISTINCT would read every row.
    It is raw SQL, so it returns the values of all operators, whatever the user may see.
    """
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


def id_span(model: type[Model]) -> int:
    """Return an upper bound on the table's row count, from its lowest and highest id."""
    lowest, highest = (model._default_manager.aggregate(id=end("id"))["id"] for end in (Min, Max))
    # Another worker may add the first row, or delete the last, between the two queries.
    return highest - lowest + 1 if highest and lowest else 0


@contextmanager
def short_lock_wait() -> Iterator[None]:
    """Make writes inside the block fail after 100 ms if the SQLite database is locked."""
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
