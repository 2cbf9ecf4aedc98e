"""One object's reconciles, admissions, changes and audit entries, paged as one list."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import QuerySet

from controllers_app.models import AuditEntry, Change, Reconcile
from controllers_app.pages.changes import CHANGES
from controllers_app.pages.history import RECONCILES
from core_app import paging
from core_app.pages.folding import MOST_FOLDED, PAGE_ROWS, Folding
from webhooks_app.models import Admission
from webhooks_app.pages.views import ADMISSIONS

_ROWS = PAGE_ROWS // 2  # of each list, as a busy object has runs and admissions


class Event(NamedTuple):
    at: datetime
    type: str
    item: object


Page = tuple[list[Event], str | None]
Reader = Callable[[str, datetime | None], Page]  # from a cursor, and back to a time at most


def page(
    runs: QuerySet[Reconcile],
    others_runs: QuerySet[Reconcile],
    admissions: QuerySet[Admission],
    changes: QuerySet[Change],
    actions: QuerySet[AuditEntry],
    cursor: str,
) -> Page:
    """A page ends where the first of the lists does. Its cursor holds one for each."""
    readers = [
        _folds("reconcile", RECONCILES, runs),
        _folds("others-reconcile", RECONCILES, others_runs),
        _folds("admission", ADMISSIONS, admissions),
        _folds("change", CHANGES, changes),
        _entries(actions),
    ]
    if len(cursors := cursor.split(".") if cursor else [""] * len(readers)) != len(readers):
        raise paging.CursorError
    pages = [read(start, None) for read, start in zip(readers, cursors, strict=True)]
    ends = [paging.position(rest)[0] if rest else None for _, rest in pages]
    end = max(filter(None, ends), default=None)
    for index, (found, rest) in enumerate(pages):
        if (found or rest) and ends[index] != end:  # it may reach back too far
            pages[index] = readers[index](cursors[index], end)
    events = sorted((event for found, _ in pages for event in found), key=lambda each: each.at)
    rests = (rest or paging.cursor_at(end, 0) for _, rest in pages) if end else ()
    return events[::-1], ".".join(rests) or None


def _folds(name: str, folding: Folding, rows: QuerySet[Any]) -> Reader:
    def read(cursor: str, end: datetime | None) -> Page:
        within = rows.filter(started_at__gte=end) if end else rows
        found = folding.page(within, cursor, size=_ROWS, most=MOST_FOLDED // 2)
        return [Event(fold.newest.started_at, name, fold) for fold in found.folds], found.cursor

    return read


def _entries(rows: QuerySet[AuditEntry]) -> Reader:
    def read(cursor: str, end: datetime | None) -> Page:
        found, rest = paging.page(rows.filter(at__gte=end) if end else rows, cursor, _ROWS)
        return [Event(entry.at, "audit", entry) for entry in found], rest

    return read
