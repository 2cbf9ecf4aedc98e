"""Keep SQLite's statistics on a history table current. PostgreSQL keeps its own."""

from collections.abc import Iterator

from django.db import connection
from django.db.models import Model

from core_app.database import id_span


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
