"""Pages a queryset by cursor. A page costs the same at any depth, and new rows do not shift it."""

import re
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from django.db.models import Model, Q, QuerySet

Row = TypeVar("Row", bound=Model)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


class CursorError(ValueError):
    def __init__(self) -> None:
        super().__init__("This is not a cursor. Follow the link that the last page gave.")


def page(rows: QuerySet[Row], cursor: str, size: int) -> tuple[list[Row], str | None]:
    """Return `size` rows after the cursor, and the next cursor if there are more.

    A model ordered by `-<time>, -id` is paged newest first, and any other by id.
    """
    found = list(after(rows, cursor)[: size + 1])
    return found[:size], cursor_of(found[size - 1]) if len(found) > size else None


def after(rows: QuerySet[Row], cursor: str) -> QuerySet[Row]:
    """Return all the rows that follow the cursor, in the order of the pages."""
    column = _time_column(rows.model)
    rows = rows.order_by(f"-{column}", "-id") if column else rows.order_by("id")
    if not cursor:
        return rows
    moment, last_id = position(cursor)
    return rows.filter(older(column, moment, last_id) if column else Q(pk__gt=last_id))


def position(cursor: str) -> tuple[datetime, int]:
    """Return the time and id of the row that a cursor points to."""
    if not (match := re.fullmatch(r"([0-9]{1,17})-([0-9]{1,18})", cursor)):
        raise CursorError
    return _EPOCH + int(match[1]) * _MICROSECOND, int(match[2])


def older(column: str, moment: datetime, row_id: int) -> Q:
    """Return the condition for the rows that come before this time and id."""
    # Written with OR, the condition would not let the database seek in the index.
    return Q(**{f"{column}__lte": moment}) & ~Q(**{column: moment}, pk__gte=row_id)


def cursor_of(row: Model) -> str:
    column = _time_column(type(row))
    return cursor_at(getattr(row, column) if column else _EPOCH, row.pk)


def cursor_at(moment: datetime, row_id: int) -> str:
    return f"{(moment - _EPOCH) // _MICROSECOND}-{row_id}"


def _time_column(model: type[Model]) -> str:
    first = str((model._meta.ordering or ["id"])[0])
    return first[1:] if first.startswith("-") else ""
