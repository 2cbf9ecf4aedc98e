"""Caps the count of a search's matches, because counting is slow unless an index can do it."""

from typing import Any

from django.db.models import QuerySet

MAX_COUNT = 10_000


def capped_values(rows: QuerySet[Any], *columns: str) -> list[tuple[Any, ...]]:
    """Return the columns of the first `MAX_COUNT + 1` rows."""
    return list(rows.prefetch_related(None).values_list(*columns)[: MAX_COUNT + 1])


def is_exact(count: int) -> bool:
    return count <= MAX_COUNT


def format_count(count: int) -> str:
    return f"{count:,}" if is_exact(count) else f"over {MAX_COUNT:,}"
