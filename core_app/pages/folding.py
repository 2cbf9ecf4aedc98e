"""Folds repeated records into one row of a page, so that a hot loop cannot hide a rare failure.

Records fold when they are about the same object and have the same content. A change between
failing and not failing ends the fold, so "failed, recovered, failed" is never shown as one failure.
"""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast

from core_app import paging
from core_app.history.tables import NEWEST_FIRST, SUBJECT, Record

Row = TypeVar("Row", bound=Record)

PAGE_ROWS = 50
RECENT_ROWS = 12
MAX_FOLDED = 2000  # One page reads at most this many records.


@dataclass(frozen=True)
class Fold(Generic[Row]):
    """One row of a page, which stands for `count` records."""

    key: str  # It stays the same as the fold grows, so that a live update finds the row again.
    newest: Row
    oldest: Row
    count: int

    @property
    def seconds(self) -> float:
        return (self.newest.started_at - self.oldest.started_at).total_seconds()


@dataclass(frozen=True)
class Folded(Generic[Row]):
    """A page of folds, and the cursor of the next page if there is one."""

    folds: list[Fold[Row]]
    cursor: str | None


@dataclass(frozen=True)
class Folding:
    """The rules for folding the records of one table."""

    failures: Collection[str]  # The results that count as failing.
    deferred: Sequence[str] = ()  # Large columns that no row of the page shows.

    def page(
        self,
        rows: QuerySet[Row],
        cursor: str = "",
        *,
        size: int = PAGE_ROWS,
        most: int = 0,
        fold: bool = True,
    ) -> Folded[Row]:
        """Return the `size` newest folds, made of at most `most` (or `MAX_FOLDED`) records."""
        most = (most or MAX_FOLDED) if fold else size
        records = _read(paging.after(rows, cursor), first=4 * size, most=most + 1)
        groups, last_id = self._group(records, size, most, fold)
        ends = {pk for ids in groups.values() for pk in (ids[0], ids[-1])}
        whole = rows.model.objects.select_related(f"{rows.model.OWNER}__operator")
        found = whole.defer(*self.deferred, *rows.model.SEARCHED.columns).in_bulk(ends)
        return Folded(
            [
                Fold(key, found[ids[0]], found[ids[-1]], len(ids))
                for key, ids in groups.items()
                if ids[0] in found and ids[-1] in found  # A missing record has just been pruned.
            ],
            paging.cursor_of(found[last_id]) if last_id in found else None,
        )

    def _group(
        self, records: Iterable[tuple[Any, ...]], size: int, most: int, fold: bool
    ) -> tuple[dict[str, list[int]], int | None]:
        """Return the ids in each fold, newest first, and the last id if more records follow."""
        groups: dict[tuple[object, int], list[int]] = {}
        streaks: dict[tuple[object, ...], tuple[bool, int]] = {}
        last_id = None
        for index, record in enumerate(records):
            pk, subject, result = record[0], record[1:6], record[6]
            failing = result in self.failures
            was_failing, streak = streaks.get(subject, (failing, 0))
            streak += failing != was_failing
            streaks[subject] = failing, streak
            same = (record[1:], streak) if fold else (pk, 0)
            if index == most or (same not in groups and len(groups) == size):
                return _with_keys(groups), last_id
            groups.setdefault(same, []).append(pk)
            last_id = pk
        return _with_keys(groups), None


def _read(rows: QuerySet[Row], first: int, most: int) -> Iterator[tuple[Any, ...]]:
    """Yield the id, owner, object, result and content of up to `most` records.

    The `first` records usually fill a page, so the rest are fetched only if the caller reads on.
    """
    # As text, JSON can be compared without being parsed.
    texts = [Cast(column, TextField()) for column in rows.model.CONTENT]
    columns: list[Any] = ["pk", rows.model.OWNER, *SUBJECT, rows.model.result_column(), *texts]

    def newest(among: QuerySet[Row], count: int) -> QuerySet[Row, tuple[Any, ...]]:
        # Find the ids in an index first, so that only the wanted rows are read.
        found = rows.model.objects.filter(pk__in=among.values("pk")[:count])
        return found.order_by(*NEWEST_FIRST).values_list(*columns, "started_at")

    head = list(newest(rows, min(first, most)))
    yield from (record[:-1] for record in head)
    if len(head) == first:
        rest = rows.filter(paging.older("started_at", head[-1][-1], head[-1][0]))
        yield from (record[:-1] for record in newest(rest, most - first))


def _with_keys(groups: dict[tuple[object, int], list[int]]) -> dict[str, list[int]]:
    """Give each fold a key made of its content's digest and its rank among equal folds."""
    seen: Counter[str] = Counter()
    keyed = {}
    for (content, _), ids in groups.items():
        digest = hashlib.blake2s(repr(content).encode(), digest_size=6).hexdigest()
        seen[digest] += 1
        keyed[f"{digest}-{seen[digest]}"] = ids
    return keyed
