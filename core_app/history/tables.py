"""The abstract models of records and of their roll-ups, and fast inserts into their tables."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, ClassVar

import orjson
from django.db import connection, models
from django.db.models import (
    Case,
    DateTimeField,
    F,
    Field,
    JSONField,
    Model,
    Q,
    TextField,
    Value,
    When,
)

from core_app.history import search_columns
from core_app.history.following import mark_insert_pending
from core_app.history.search_columns import SearchedFields
from core_app.scoping import ScopedModel
from core_app.times import from_epoch

NEWEST_FIRST = ["-started_at", "-id"]
SUBJECT = ("kind", "namespace", "name", "uid")  # These columns identify a record's object.
MAX_KEY_CHARS = 512  # PostgreSQL refuses to index a long value.
# A wait is stored with the outcome `error`, but pages show it as a result of its own.
ERROR, WAITING = "error", "waiting"
_ROWS_AT_ONCE = 500  # SQLite allows 32,766 parameters in a statement.


def history_indexes(
    prefix: str, owner: str, *others: str, also_held: Sequence[str] = ()
) -> list[models.Index]:
    """Return the indexes of a table of records: one by time, and one for each filter.

    Each index returns its matches in order of time. It also holds the columns that searches most
    often combine, and those in `also_held`. A second filter or a count then needs no table rows.
    """
    combined = (owner, "outcome", "kind", "namespace")
    keys = [(), *((column,) for column in (*combined, "name", *others)), (owner, "outcome")]
    held = (*combined, *also_held)
    return [
        models.Index(
            fields=[*key, "started_at", "id", *(each for each in held if each not in key)],
            name="_".join([prefix, *(key or ["time"])]),
        )
        for key in keys
    ]


def search_column() -> "models.TextField[str | None, str | None]":
    """Return the field for a search column. It is nullable, so that adding it rewrites no row."""
    return models.TextField(null=True, editable=False)


class Record(ScopedModel):
    """The columns that reconciles, admissions and observed changes have in common."""

    OWNER: ClassVar[str]  # The name of the foreign key to the controller, webhook or observed kind.
    # Pages fold the records of one object and outcome into one row if these fields are equal.
    CONTENT: ClassVar[Sequence[str]]
    SEARCHED: ClassVar[SearchedFields]
    WAITS: ClassVar[Q] = Q(pk__in=[])  # Matches the errors that only say what a run waits for.

    started_at = models.DateTimeField()
    duration_ms = models.FloatField()
    api_version = models.TextField()
    kind = models.TextField()
    namespace = models.TextField()
    name = models.TextField()
    uid = models.TextField()
    search_text = search_column()
    search_values = search_column()

    class Meta:
        abstract = True

    @classmethod
    def result_column(cls) -> Case:
        """Return the expression for a record's result: its outcome, or `waiting` for a wait."""
        return Case(
            When(cls.WAITS, then=Value(WAITING)), default=F("outcome"), output_field=TextField()
        )

    @classmethod
    def with_results(cls, results: Collection[str]) -> Q:
        """Return the condition for the records that have one of the results."""
        found = Q(outcome__in=sorted({ERROR if each == WAITING else each for each in results}))
        if (ERROR in results) == (WAITING in results):
            return found
        return found & (~cls.WAITS if ERROR in results else cls.WAITS | ~Q(outcome=ERROR))


class Rollup(ScopedModel):
    """A latency histogram over one span of time. Subclasses add an owner and outcome counts."""

    class Span(models.IntegerChoices):
        ALL_TIME = 0
        MINUTE = 60
        HOUR = 3600

    span = models.IntegerField(choices=Span)
    # This is in epoch seconds, because SQLite and PostgreSQL can group those with the same SQL.
    start = models.BigIntegerField()
    total_ms = models.FloatField(default=0)
    max_ms = models.FloatField(default=0)
    # Each bucket counts the durations above the previous bucket's bound, and up to its own.
    ms_1 = models.BigIntegerField(default=0)
    ms_2 = models.BigIntegerField(default=0)
    ms_5 = models.BigIntegerField(default=0)
    ms_10 = models.BigIntegerField(default=0)
    ms_25 = models.BigIntegerField(default=0)
    ms_50 = models.BigIntegerField(default=0)
    ms_100 = models.BigIntegerField(default=0)
    ms_250 = models.BigIntegerField(default=0)
    ms_500 = models.BigIntegerField(default=0)
    ms_1000 = models.BigIntegerField(default=0)
    ms_2500 = models.BigIntegerField(default=0)
    ms_5000 = models.BigIntegerField(default=0)
    ms_10000 = models.BigIntegerField(default=0)
    ms_30000 = models.BigIntegerField(default=0)
    ms_60000 = models.BigIntegerField(default=0)
    ms_300000 = models.BigIntegerField(default=0)
    ms_more = models.BigIntegerField(default=0)

    class Meta:
        abstract = True


def insert_records(
    model: type[Model],
    records: Iterable[Mapping[str, Any]],
    suffix: str = "",
    without: Collection[str] = (),
) -> None:
    """Insert a row for each record, filling each column from the field of the same name.

    The columns in `without` are left null, which is cheaper than sending a null for each row.
    """
    if issubclass(model, Record):
        mark_insert_pending(model)
        records = [{**each, **model.SEARCHED.column_values(each)} for each in records]
    fields = [field for field in model._meta.concrete_fields if not field.primary_key]
    columns = [(field.attname, _converter(field)) for field in fields if field.name not in without]
    insert_rows(
        model, [{name: to(record[name]) for name, to in columns} for record in records], suffix
    )


def _converter(field: "Field[Any, Any]") -> Callable[[Any], object]:
    """Return the function that turns a record's value into the database driver's."""
    if isinstance(field, JSONField):
        return lambda value: None if value is None and field.null else orjson.dumps(value).decode()
    if isinstance(field, DateTimeField):
        # This is Django's format on SQLite. PostgreSQL reads it in the connection's zone, UTC.
        return lambda at: None if at is None else str(from_epoch(at)).removesuffix("+00:00")
    long_texts = ("error", "traceback", "message", *search_columns.COLUMNS)
    if isinstance(field, TextField) and field.name not in long_texts:
        empty = None if field.null else ""
        return lambda text: text[:MAX_KEY_CHARS] or empty
    return lambda value: value


def insert_rows(model: type[Model], rows: Sequence[Mapping[str, Any]], suffix: str = "") -> None:
    """Insert values that are ready for the driver, without `bulk_create`'s work for each field.

    Every row must have the same columns, in the same order. `suffix` is an ON CONFLICT clause.
    """
    if not rows:
        return
    quote = connection.ops.quote_name
    target = f"{quote(model._meta.db_table)} ({', '.join(map(quote, rows[0]))})"
    values = [tuple(row.values()) for row in rows]
    slots = f"({', '.join(['%s'] * len(rows[0]))})"
    with connection.cursor() as cursor:
        if suffix or connection.vendor == "sqlite":
            # With executemany, SQLite would flush its text indexes after every row, and
            # PostgreSQL might not time out a worker that hangs after the pipeline.
            for start in range(0, len(values), _ROWS_AT_ONCE):
                some = values[start : start + _ROWS_AT_ONCE]
                cursor.execute(
                    f"INSERT INTO {target} VALUES {', '.join([slots] * len(some))} {suffix}",
                    [value for row in some for value in row],
                )
        else:
            with connection.wrap_database_errors, cursor.copy(f"COPY {target} FROM STDIN") as copy:
                for row in values:
                    copy.write_row(row)
