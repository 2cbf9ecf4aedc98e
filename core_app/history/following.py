"""Finds the id up to which all records are committed, so that `stored_after` never skips one.

SQLite has one writer at a time, so its ids commit in order. On PostgreSQL, one worker may commit
its ids before another commits lower ones. So each worker holds a shared advisory lock until it
commits. The lock's key is the table's highest id before the worker's insert. Nobody waits for
these locks: readers only look them up in `pg_locks`.
"""

from django.db import connection
from django.db.models import Model

_ID_BITS = 48  # The low bits of a lock's key hold the id, and the high bits identify the table.
_TABLE_KEY = "(%s::regclass::oid::bigint & 32767)"


def mark_insert_pending(model: type[Model]) -> None:
    """Take the advisory lock. Call this before an insert, in the same transaction."""
    if connection.vendor != "postgresql":
        return
    table = model._meta.db_table
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT pg_advisory_xact_lock_shared(({_TABLE_KEY} << {_ID_BITS}) + highest) "
            f"FROM (SELECT coalesce(max(id), 0) AS highest FROM {table}) AS ids",
            [table],
        )


def highest_committed_id(model: type[Model], seen: int) -> int:
    """Return the highest id that has no uncommitted row below it.

    `seen` is the highest id that the caller has read from the table.
    """
    if connection.vendor != "postgresql":
        return seen
    with connection.cursor() as cursor:
        cursor.execute(
            f"""
            SELECT least(%s, min(key & {2**_ID_BITS - 1})) FROM (
                SELECT (classid::bigint << 32) + objid::bigint AS key FROM pg_locks
                WHERE locktype = 'advisory' AND objsubid = 1 AND pid <> pg_backend_pid()
                AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
            ) AS locks WHERE key >> {_ID_BITS} = {_TABLE_KEY}
            """,
            [seen, model._meta.db_table],
        )
        return int(cursor.fetchone()[0])
