"""Turns the words of a search into a condition on the search columns, which their indexes serve."""

from collections.abc import Mapping, Sequence
from typing import Any

from django.db import connection
from django.db.models import BooleanField, F, Func, Q, Value
from django.db.models.expressions import RawSQL
from django.db.models.functions import StrIndex
from django.db.models.lookups import GreaterThan

from core_app.history.search_columns import (
    LOGS,
    LONG_LOGS,
    MAX_VALUE_CHARS,
    TEXT,
    VALUES,
    normalize,
)
from core_app.history.tables import Record
from core_app.history.text_indexes import index_name
from core_app.scoping import OperatorSet

# With more candidates than this, reading records newest first fills a page sooner than sorting the
# candidates.
MAX_CANDIDATES = 50_000
_TRIGRAM = 3  # No index can find a word with fewer characters.


class _HasLine(Func):
    """Whether a column has this whole line. It repeats the expression of PostgreSQL's index."""

    template = "string_to_array(%(expressions)s]"
    arg_joiner = ", chr(10)) @> ARRAY["
    output_field = BooleanField()


def containing(model: type[Record], words: Mapping[str, Sequence[int]], logs: OperatorSet) -> Q:
    """Return the condition for the records that have every word.

    `words` maps each word to the ids of the owners that it names, whose records all match it.
    Logs are searched only for the operators in `logs`.
    """
    with_logs = model.SEARCHED.has_logs and bool(logs)
    condition = Q()
    for word, owners in words.items():
        text = normalize(word)
        found = _contains(TEXT, text) | _has_value(word)
        found |= Q((f"{model.OWNER}__in", owners))
        if with_logs:
            logged = _contains(LOGS, text) | _contains(LONG_LOGS, text)
            found |= _of_operators(model, logs) & logged
        condition &= found
    if connection.vendor == "sqlite":
        condition &= _among_fts5_candidates(model, words, with_logs)
    return condition


def with_any_value(model: type[Record], values: Sequence[str]) -> Q:
    """Return the condition for the records that have one of the values as a whole line."""
    condition = Q(*map(_has_value, values), _connector=Q.OR)
    if connection.vendor != "sqlite":
        return condition
    sql = f"SELECT rowid FROM {index_name(model._meta.db_table, VALUES)}(%s)"
    query = " OR ".join(_fts5_string(normalize(each[:MAX_VALUE_CHARS])) for each in values)
    if _count_up_to(MAX_CANDIDATES, sql, [query]) < MAX_CANDIDATES:
        condition &= Q(pk__in=RawSQL(sql, [query]))
    return condition


def _of_operators(model: type[Record], operators: OperatorSet) -> Q:
    if operators.names is None:
        return Q()
    owner: Any = model._meta.get_field(model.OWNER).related_model
    ids = owner.objects.filter(operator__name__in=operators.names).values_list("pk", flat=True)
    return Q((f"{model.OWNER}__in", list(ids)))


def _contains(column: str, text: str) -> Q:
    if len(text) < _TRIGRAM:
        # Given LIKE, PostgreSQL would read its whole index, and then the table.
        return Q(GreaterThan(StrIndex(column, Value(text)), 0))
    return Q((f"{column}__contains", text))


def _has_value(word: str) -> Q:
    value = normalize(word[:MAX_VALUE_CHARS])
    found = Q((f"{VALUES}__contains", f"\n{value}\n"))
    if connection.vendor == "sqlite" or len(value) < _TRIGRAM:
        return found
    # Both tests mean the same. The first is quicker on a row, and only the second has an index.
    return found & Q(_HasLine(F(VALUES), Value(value)))


def _among_fts5_candidates(
    model: type[Record], words: Mapping[str, Sequence[int]], with_logs: bool
) -> Q:
    """Return a condition that makes SQLite start from the index of the rarest word.

    The condition changes no result. SQLite has no statistics on an FTS5 index, and would start from
    that index even for a word that is in every record. So each word's candidates are counted first.
    """
    fewest, condition = MAX_CANDIDATES, Q()
    for word, owners in words.items():
        if len(normalize(word)) >= _TRIGRAM:
            sql, parameters = _candidates(model, word, owners, with_logs)
            if (count := _count_up_to(fewest, sql, parameters)) < fewest:
                fewest, condition = count, Q(pk__in=RawSQL(sql, parameters))
    return condition


def _count_up_to(limit: int, sql: str, parameters: Sequence[Any]) -> int:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT count(*) FROM ({sql} LIMIT {limit})", parameters)
        return int(cursor.fetchone()[0])


def _candidates(
    model: type[Record], word: str, owners: Sequence[int], with_logs: bool
) -> tuple[str, list[Any]]:
    """Return the SQL and parameters for the ids of all records that may have the word."""
    table, text = model._meta.db_table, normalize(word)
    trigrams = " ".join(dict.fromkeys(_fts5_string(text[n : n + 3]) for n in range(len(text) - 2)))
    queries = {VALUES: _fts5_string(normalize(word[:MAX_VALUE_CHARS])), TEXT: trigrams}
    if with_logs:
        queries[LOGS] = trigrams
    selects = [f"SELECT rowid FROM {index_name(table, column)}(%s)" for column in queries]
    if with_logs:
        selects.append(f"SELECT id FROM {table} WHERE {LONG_LOGS} IS NOT NULL")
    if owners:
        slots = ", ".join(["%s"] * len(owners))
        selects.append(f"SELECT id FROM {table} WHERE {model.OWNER}_id IN ({slots})")
    return " UNION ALL ".join(selects), [*queries.values(), *owners]


def _fts5_string(text: str) -> str:
    """Quote text, so that FTS5 reads none of it as an operator."""
    return '"' + text.replace('"', '""') + '"'
