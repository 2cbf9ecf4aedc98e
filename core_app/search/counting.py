"""Counts the matches of a search. A count is exact up to `MAX_COUNT`, and stops there."""

from typing import Any

from django.db.models import QuerySet

MAX_COUNT = 10_000


def capped_count(rows: QuerySet[Any]) -> int:
    """Return the number of rows, or `MAX_COUNT + 1` if there are more than `MAX_COUNT`."""
    return rows.order_by().values("pk")[: MAX_COUNT + 1].count()


def capped_values(rows: QuerySet[Any], *columns: str) -> list[tuple[Any, ...]]:
    """Return the columns of the first `MAX_COUNT + 1` rows."""
    return list(rows.prefetch_related(None).values_list(*columns)[: MAX_COUNT + 1])


def is_exact(count: int) -> bool:
    return count <= MAX_COUNT


def format_count(count: int) -> str:
    return f"{count:,}" if is_exact(count) else f"over {MAX_COUNT:,}"
