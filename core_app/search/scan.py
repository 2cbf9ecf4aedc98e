"""Run a search over history a stretch at a time, so that a request can stop and say how far it got.

No index serves text, or every pair of fields, so a search with few matches may have to read the
whole table. Each stretch is a known number of entries in one index: that of whichever term gets
furthest back with them.
"""

import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeVar

from django.db.models import Case, Q, QuerySet, When
from django.db.models.functions import Coalesce

from core_app import paging, scoping
from core_app.history.tables import Record

Row = TypeVar("Row", bound=Record)

SECONDS = 0.06
SHORTEST_STRETCH = 2500
LONGEST_STRETCH = 40_000

_SINCE, _UNTIL = "started_at__gte", "started_at__lt"


class Position(NamedTuple):
    at: datetime
    id: int

    @property
    def cursor(self) -> str:
        return paging.cursor_at(self.at, self.id)


class _Term(NamedTuple):
    """An indexed column, and the values that a match may have in it."""

    column: str
    values: Sequence[object]


class Scan(Generic[Row]):
    """A search that reads history in stretches, newest first. Iterate over it only once.

    If the time runs out before the history does, `stopped` is the last record that was looked at.
    """

    def __init__(
        self, rows: QuerySet[Row], condition: Q, cursor: str = "", *, seconds: float | None = None
    ) -> None:
        self.rows, self._cursor = rows, cursor
        self.stopped: Position | None = None
        self._seconds = SECONDS if seconds is None else seconds
        # Inside a CASE, no term can tempt the database away from the index chosen here.
        self._matches = Case(When(condition, then=True), default=False) if condition else Q()
        required = dict(_required(condition))
        self._since, self._until = (
            Q((bound, required[bound])) if bound in required else Q() for bound in (_SINCE, _UNTIL)
        )
        indexed = [index.fields[0] for index in rows.model._meta.indexes]
        self._terms = [
            _Term(column, required[f"{column}__in"])
            for column in indexed
            if f"{column}__in" in required
        ]
        # To a user with grants, the scope is one more term.
        for lookup, owners in _required(
            scoping.allowed_operators().rows(rows.model, scoping.cluster())
        ):
            if (column := lookup.removesuffix("__in")) in indexed:
                self._terms.append(_Term(column, owners))

    def __iter__(self) -> Iterator[QuerySet[Row]]:
        cursor, length = self._cursor, SHORTEST_STRETCH
        deadline = time.monotonic() + self._seconds
        while True:
            started = time.monotonic()
            # SQLite seeks by one bound on each side, and would not pick the tighter of two.
            rest = paging.after(self.rows if cursor else self.rows.filter(self._until), cursor)
            with scoping.unrestricted():  # a stretch counts entries, whoever's they are
                term, end = self._furthest(rest.filter(self._since), length)
            yield self._stretch(rest, term, end)
            if end is None:
                return
            now = time.monotonic()
            affordable = int(length * (deadline - now) / max(now - started, 1e-6))
            if affordable < SHORTEST_STRETCH:
                self.stopped = end
                return
            cursor, length = end.cursor, min(affordable, 4 * length, LONGEST_STRETCH)

    def page(self, size: int) -> tuple[list[Row], str | None]:
        """As `paging.page`, but a short page too may be followed by more."""
        found: list[Row] = []
        for stretch in self:
            found += stretch[: size + 1 - len(found)]
            if len(found) > size:
                return found[:size], paging.cursor_of(found[size - 1])
        return found, self.stopped.cursor if self.stopped else None

    def _furthest(self, rest: QuerySet[Row], length: int) -> tuple[_Term | None, Position | None]:
        """The term whose index reaches furthest back, and where its stretch ends, if it does."""
        best, furthest = None, _nth(rest, length)
        for term in self._terms:
            if furthest is None:
                break
            # Its values share the length, and it gets only as far as the commonest of them.
            end = None
            for value in term.values:
                found = _nth(rest.filter(Q((term.column, value))), length // len(term.values))
                end = max(filter(None, (end, found)), default=None)
                if end and end > furthest:
                    break
            else:
                best, furthest = term, end
        return best, furthest

    def _stretch(
        self, rest: QuerySet[Row], term: _Term | None, end: Position | None
    ) -> QuerySet[Row]:
        within = self._since
        if end:
            within = Q(started_at__gte=end.at) & ~Q(started_at=end.at, pk__lt=end.id)
        if term:
            within &= Q((f"{term.column}__in", term.values))
        if term and len(term.values) > 1:
            # To save a small sort, the database might walk the whole history in order instead.
            rest = rest.order_by(Coalesce("started_at", "started_at").desc(), "-id")
        return rest.filter(within, self._matches)


def _nth(rows: QuerySet[Row], skipped: int) -> Position | None:
    found = rows.values_list("started_at", "id")[skipped : skipped + 1]
    return next((Position(*place) for place in found), None)


def _required(condition: Q) -> Iterator[tuple[str, Any]]:
    """The lookups that every match has to pass."""
    if condition.connector == Q.AND and not condition.negated:
        for child in condition.children:
            if isinstance(child, Q):
                yield from _required(child)
            elif isinstance(child, tuple):
                yield child
