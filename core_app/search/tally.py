"""Counts a search's matches by owner and by result."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Count, Max, Min, QuerySet

from core_app.history.tables import WAITING
from core_app.search.counting import capped_values, format_count, is_exact


@dataclass(frozen=True)
class Tally:
    counts: Counter[tuple[int, str]]  # The counts by the owner's id and the result.
    is_complete: bool  # False if only the newest matches were counted.
    newest_ids: list[int]
    # The times of the first and the last failure, if there is one and the tally is complete.
    first_failure: datetime | None = None
    last_failure: datetime | None = None

    @property
    def count(self) -> int:
        return self.counts.total()

    @property
    def total(self) -> str:
        return f"{self.count:,}" if self.is_complete else format_count(self.count)


def tally(rows: QuerySet[Any], failures: Collection[str], *, is_indexed: bool) -> Tally:
    """Count the rows by owner and result.

    The count stops after `MAX_COUNT` rows, unless `is_indexed` says that an index covers the
    search.
    """
    model = rows.model
    newest = capped_values(rows, "pk", model.OWNER, model.result_column())
    ids = [pk for pk, _, _ in newest]
    counts = Counter((owner, result) for _, owner, result in newest)
    if is_exact(len(newest)):
        failed = [pk for pk, _, result in newest if result in failures]
        failed_rows = model.objects.filter(pk__in=failed[:1] + failed[-1:])
    elif is_indexed:
        counts, failed_rows = _count_all(rows), rows.filter(model.with_results(failures))
    else:
        return Tally(counts, is_complete=False, newest_ids=ids)
    times = failed_rows.aggregate(first_failure=Min("started_at"), last_failure=Max("started_at"))
    return Tally(counts, is_complete=True, newest_ids=ids, **times)


def _count_all(rows: QuerySet[Any]) -> Counter[tuple[int, str]]:
    """Count all the rows by owner and result.

    The query groups by outcome and not by result, because an index has the rows in that order.
    """
    groups = rows.prefetch_related(None).order_by().values_list(rows.model.OWNER, "outcome")
    counts: Counter[tuple[int, str]] = Counter()
    for owner, outcome, count, waits in groups.annotate(
        count=Count("*"), waits=Count("pk", filter=rows.model.WAITS)
    ):
        counts += Counter({(owner, outcome): count - waits, (owner, WAITING): waits})
    return counts
