"""A page of history with its repeats folded, so that a hot loop cannot bury a rare failure.

Records fold when they are about one object and say the same. A change between failing and not
failing ends the fold, so "failed, recovered, failed" is never shown as one failure.
"""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain
from typing import Any, Generic, TypeVar

from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast

from core_app import paging, scoping
from core_app.history.tables import SUBJECT, Record
from core_app.search.scan import Scan

Row = TypeVar("Row", bound=Record)

PAGE_ROWS = 50
RECENT_ROWS = 12
MOST_FOLDED = 2000  # records read for one page


@dataclass(frozen=True)
class Fold(Generic[Row]):
    key: str  # stays the same as the fold grows, so a live update finds its row again
    newest: Row
    oldest: Row
    count: int

    @property
    def seconds(self) -> float:
        return (self.newest.started_at - self.oldest.started_at).total_seconds()


@dataclass(frozen=True)
class Folded(Generic[Row]):
    folds: list[Fold[Row]]
    cursor: str | None  # of the next page
    searched_back_to: datetime | None = None  # if a search ran out of time before the page was full


@dataclass(frozen=True)
class Folding:
    """The rules for collapsing one table's repeated records into single rows."""

    failures: Collection[str]
    unread: Sequence[str] = ()  # large columns that no row shows

    def page(
        self,
        rows: QuerySet[Row],
        cursor: str = "",
        *,
        size: int = PAGE_ROWS,
        most: int = MOST_FOLDED,
    ) -> Folded[Row]:
        """The newest folds, from at most `most` records."""
        return self._page(rows.model, [paging.after(rows, cursor)], size, most, fold=True)

    def latest(self, model: type[Row], size: int) -> Folded[Row]:
        """The newest folds of a whole table. With grants, those may lie far behind others'."""
        rows = model.objects.all()
        if scoping.is_narrowed():
            return self.search(Scan(rows, Q()), size=size)
        return self.page(rows, size=size)

    def search(self, scan: Scan[Row], *, size: int = PAGE_ROWS, fold: bool = True) -> Folded[Row]:
        page = self._page(scan.rows.model, scan, size, MOST_FOLDED if fold else size, fold)
        return Folded(page.folds, scan.stopped.cursor, scan.stopped.at) if scan.stopped else page

    def _page(
        self, model: type[Row], stretches: Iterable[QuerySet[Row]], size: int, most: int, fold: bool
    ) -> Folded[Row]:
        groups, last_id = self._group(stretches, size, most, fold)
        ends = {pk for ids in groups.values() for pk in (ids[0], ids[-1])}
        whole = model.objects.select_related(f"{model.OWNER}__operator")
        found = whole.defer(*self.unread).in_bulk(ends)
        return Folded(
            [
                Fold(key, found[ids[0]], found[ids[-1]], len(ids))
                for key, ids in groups.items()
                if ids[0] in found and ids[-1] in found  # or they have just been pruned
            ],
            paging.cursor_of(found[last_id]) if last_id in found else None,
        )

    def _group(
        self, stretches: Iterable[QuerySet[Row]], size: int, most: int, fold: bool
    ) -> tuple[dict[str, list[int]], int | None]:
        """The ids in each fold, newest first; and the last id read, if more records follow."""
        records = chain.from_iterable(self._read(rows, 4 * size, most + 1) for rows in stretches)
        groups: dict[tuple[object, int], list[int]] = {}
        streaks: dict[tuple[object, ...], tuple[bool, int]] = {}
        last_id = None
        for index, record in enumerate(records):
            pk, subject, outcome = record[0], record[1:6], record[6]
            failing = outcome in self.failures
            was_failing, streak = streaks.get(subject, (failing, 0))
            streak += failing != was_failing
            streaks[subject] = failing, streak
            same = (record[1:], streak) if fold else (pk, 0)
            if index == most or (same not in groups and len(groups) == size):
                return _keyed(groups), last_id
            groups.setdefault(same, []).append(pk)
            last_id = pk
        return _keyed(groups), None

    def _read(self, rows: QuerySet[Row], first: int, most: int) -> Iterator[tuple[Any, ...]]:
        """The first few usually fill a page, so the rest are only fetched if they are reached."""
        # As text, JSON can be compared without being parsed.
        texts = [Cast(column, TextField()) for column in rows.model.CONTENT]
        columns: list[str | Cast] = ["pk", rows.model.OWNER, *SUBJECT, "outcome", *texts]
        rows = rows.prefetch_related(None)
        head = list(rows.values_list(*columns, "started_at")[: min(first, most)])
        yield from (record[:-1] for record in head)
        if len(head) == first:
            rest = rows.filter(paging.older("started_at", head[-1][-1], head[-1][0]))
            yield from rest.values_list(*columns)[: most - first]


def _keyed(groups: dict[tuple[object, int], list[int]]) -> dict[str, list[int]]:
    seen: Counter[str] = Counter()
    keyed = {}
    for (content, _), ids in groups.items():
        digest = hashlib.blake2s(repr(content).encode(), digest_size=6).hexdigest()
        seen[digest] += 1
        keyed[f"{digest}-{seen[digest]}"] = ids
    return keyed
