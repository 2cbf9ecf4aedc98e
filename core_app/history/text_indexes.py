"""Creates and maintains an index on each search column: FTS5 on SQLite, and GIN on PostgreSQL.

The columns that are searched for substrings are indexed by trigram, and `search_values` by line.

On SQLite, triggers keep an index up to date. Django drops them whenever a migration rebuilds the
table, which most changes to a column do. Such a migration must end with `text_index_operation`.
"""

import logging
import string
from collections.abc import Iterator, Sequence
from typing import Any

from django.db import DatabaseError, connection, migrations, transaction

from core_app.history.search_columns import VALUES, SearchedFields

logger = logging.getLogger(__name__)

_FILL_ROWS = 1000
_MERGE_PAGES = 100
_TRIGGER_EVENTS = ("insert", "delete", "update")


def index_name(table: str, column: str) -> str:
    return f"{table}_{column}"


def fill_search_columns(model: Any, searched: SearchedFields) -> None:
    """Fill the search columns of rows that an earlier release stored.

    Each batch of rows is a transaction of its own, so an interrupted migration resumes where it
    stopped.
    """
    table, columns = model._meta.db_table, searched.columns
    unfilled = model._base_manager.filter(search_text=None).order_by("pk")
    slots = f"({', '.join(['%s'] * (len(columns) + 1))})"
    assignments = ", ".join(f"{name} = new.column{n}" for n, name in enumerate(columns, start=2))
    last = 0
    while rows := list(unfilled.filter(pk__gt=last).values("pk", *searched.sources)[:_FILL_ROWS]):
        first, last = rows[0]["pk"], rows[-1]["pk"]
        values = [v for row in rows for v in (row["pk"], *searched.column_values(row).values())]
        # `bulk_update` would spend far longer on its CASE expressions than the database does.
        with connection.cursor() as cursor:
            cursor.execute(
                f"UPDATE {table} SET {assignments} "
                f"FROM (VALUES {', '.join([slots] * len(rows))}) AS new "
                "WHERE id = new.column1 AND id BETWEEN %s AND %s",
                [*values, first, last],
            )


def text_index_operation(table: str, columns: Sequence[str]) -> migrations.RunPython:
    """Return the migration operation that builds a table's text indexes, replacing any it has."""
    return migrations.RunPython(
        lambda apps, editor: create_text_indexes(table, columns),
        lambda apps, editor: drop_text_indexes(table, columns),
    )


def create_text_indexes(table: str, columns: Sequence[str]) -> None:
    """Index the table's search columns afresh, and update the table's statistics."""
    drop_text_indexes(table, columns)
    build = _fts5_statements if connection.vendor == "sqlite" else _gin_statements
    with connection.cursor() as cursor:
        for column in columns:
            for statement in build(table, column):
                cursor.execute(statement)
        cursor.execute(f"ANALYZE {table}")


def drop_text_indexes(table: str, columns: Sequence[str]) -> None:
    with connection.cursor() as cursor:
        for name in (index_name(table, column) for column in columns):
            if connection.vendor == "sqlite":
                for event in _TRIGGER_EVENTS:
                    cursor.execute(f"DROP TRIGGER IF EXISTS {name}_{event}")
                cursor.execute(f"DROP TABLE IF EXISTS {name}")
            else:
                cursor.execute(f"DROP INDEX IF EXISTS {name}")


def merge_text_indexes(table: str, columns: Sequence[str]) -> Iterator[None]:
    """Free the space of deleted rows in SQLite's indexes, one short transaction at each step.

    FTS5 records a deletion as one more entry, and drops both only when it merges its segments.
    """
    if connection.vendor != "sqlite":
        return
    for column in columns:
        name = index_name(table, column)
        # FTS5 would leave a lone segment as it is, even one that holds nothing but deletions.
        # Adding and deleting an entry for an id that no row has gives it a second segment.
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute(f"INSERT INTO {name} (rowid, {column}) VALUES (0, 'none')")
            cursor.execute(
                f"INSERT INTO {name} ({name}, rowid, {column}) VALUES ('delete', 0, 'none')"
            )
        pages, has_merged = -_MERGE_PAGES, True  # A negative number starts a merge of all segments.
        while has_merged:
            with connection.cursor() as cursor:
                changes = connection.connection.total_changes
                cursor.execute(f"INSERT INTO {name} ({name}, rank) VALUES ('merge', {pages})")
                pages, has_merged = _MERGE_PAGES, connection.connection.total_changes > changes + 1
            yield


def _fts5_statements(table: str, column: str) -> list[str]:
    name = index_name(table, column)
    tokenizer = "trigram case_sensitive 1"
    if column == VALUES:  # Only a line break ends a token.
        tokenizer = f"ascii tokenchars {_quoted(string.punctuation + ' ')}"
    add = f"INSERT INTO {name} (rowid, {column}) VALUES (new.id, new.{column});"
    remove = (
        f"INSERT INTO {name} ({name}, rowid, {column}) VALUES ('delete', old.id, old.{column});"
    )
    return [
        # The index stores only which rows have each token. It keeps no text and no positions.
        f"CREATE VIRTUAL TABLE {name} USING fts5({column}, content={table}, content_rowid=id, "
        f"detail=none, columnsize=0, tokenize={_quoted(tokenizer)})",
        f"INSERT INTO {name} ({name}) VALUES ('rebuild')",
        f"CREATE TRIGGER {name}_insert AFTER INSERT ON {table} BEGIN {add} END",
        f"CREATE TRIGGER {name}_delete AFTER DELETE ON {table} BEGIN {remove} END",
        f"CREATE TRIGGER {name}_update AFTER UPDATE OF {column} ON {table} "
        f"BEGIN {remove} {add} END",
    ]


def _gin_statements(table: str, column: str) -> list[str]:
    if column == VALUES:
        key = f"string_to_array({column}, chr(10))"
    elif schema := _install_pg_trgm():
        key = f"{column} {schema}.gin_trgm_ops"
    else:
        logger.warning("%s.%s gets no index, so searches for words will be slow.", table, column)
        return []
    # Every search reads the whole list of pending entries, which by default grows to 4 MB.
    return [
        f"CREATE INDEX {index_name(table, column)} ON {table} USING gin ({key}) "
        "WITH (gin_pending_list_limit = 512)"
    ]


def _install_pg_trgm() -> str | None:
    """Return the extension's schema, or None if it is missing and this user cannot create it."""
    with connection.cursor() as cursor:
        try:
            with transaction.atomic():
                cursor.execute("CREATE EXTENSION IF NOT EXISTS pg_trgm")
        except DatabaseError as error:
            logger.warning("Cannot create the extension pg_trgm: %s", " ".join(str(error).split()))
            return None
        cursor.execute(
            "SELECT extnamespace::regnamespace::text FROM pg_extension WHERE extname = 'pg_trgm'"
        )
        return str(cursor.fetchone()[0])


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
