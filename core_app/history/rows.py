"""Inserting records quickly: their values go to the database driver as they are."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import orjson
from django.db import connection
from django.db.models import Model

from core_app.times import from_epoch

MAX_KEY_CHARS = 512  # PostgreSQL refuses to index a long value


def record_columns(record: Any) -> dict[str, object]:
    """The columns that every record has, ready for the database driver."""
    keys = ("api_version", "kind", "namespace", "name", "uid")
    return {
        "started_at": time_column(float(record["started_at"])),
        "duration_ms": float(record["duration_ms"]),
        **{key: record[key][:MAX_KEY_CHARS] for key in keys},
    }


def time_column(seconds: float | None) -> str | None:
    """As Django writes it to SQLite. PostgreSQL reads it in the connection's zone, which is UTC."""
    return None if seconds is None else str(from_epoch(seconds)).removesuffix("+00:00")


def json_column(items: Iterable[object]) -> str:
    return orjson.dumps(list(items)).decode()


def insert_rows(model: type[Model], rows: Sequence[Mapping[str, Any]], suffix: str = "") -> None:
    """Insert values that are ready for the driver, with none of `bulk_create`'s work per field.

    Every row has the same columns, in the same order.
    """
    if not rows:
        return
    quote = connection.ops.quote_name
    target = f"{quote(model._meta.db_table)} ({', '.join(map(quote, rows[0]))})"
    values = [tuple(row.values()) for row in rows]
    slots = f"({', '.join(['%s'] * len(rows[0]))})"
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.executemany(f"INSERT INTO {target} VALUES {slots} {suffix}", values)
        elif suffix:
            # Not executemany: after its pipeline, PostgreSQL may not time out a worker that hangs.
            cursor.execute(
                f"INSERT INTO {target} VALUES {', '.join([slots] * len(rows))} {suffix}",
                [value for row in values for value in row],
            )
        else:
            with connection.wrap_database_errors, cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for row in values:
                    copy.write_row(row)
