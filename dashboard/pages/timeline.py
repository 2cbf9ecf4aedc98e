"""Merges one object's reconciles, admissions, changes and audit entries into one paged list."""

from collections.abc import Callable
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import QuerySet

from controllers_app.models import AuditEntry, Change, Reconcile
from controllers_app.pages.history import CHANGES, RECONCILES
from core_app import paging
from core_app.pages.folding import MAX_FOLDED, PAGE_ROWS, Folding
from webhooks_app.models import Admission
from webhooks_app.pages.views import ADMISSIONS

_ROWS = PAGE_ROWS // 2  # This many rows are read from each source.


class Event(NamedTuple):
    at: datetime
    type: str
    item: object


Page = tuple[list[Event], str | None]
# A reader returns a page of one source. It starts at a cursor, and stops at a time if one is given.
Reader = Callable[[str, datetime | None], Page]


def page(
    runs: QuerySet[Reconcile],
    others_runs: QuerySet[Reconcile],
    admissions: QuerySet[Admission],
    changes: QuerySet[Change],
    actions: QuerySet[AuditEntry],
    cursor: str,
) -> Page:
    """Return a page of events, newest first, and the cursor of the next page.

    A page goes back only as far as every source has been read, so no event is skipped. The page's
    cursor is made of one cursor for each source.
    """
    readers = [
        _record_reader("reconcile", RECONCILES, runs),
        _record_reader("others-reconcile", RECONCILES, others_runs),
        _record_reader("admission", ADMISSIONS, admissions),
        _record_reader("change", CHANGES, changes),
        _audit_reader(actions),
    ]
    if len(cursors := cursor.split(".") if cursor else [""] * len(readers)) != len(readers):
        raise paging.CursorError
    pages = [read(start, None) for read, start in zip(readers, cursors, strict=True)]
    ends = [paging.position(next_cursor)[0] if next_cursor else None for _, next_cursor in pages]
    end = max(filter(None, ends), default=None)
    for index, (found, next_cursor) in enumerate(pages):
        # This source may have been read further back than `end`.
        if (found or next_cursor) and ends[index] != end:
            pages[index] = readers[index](cursors[index], end)
    events = sorted((event for found, _ in pages for event in found), key=lambda each: each.at)
    next_cursors = (
        (next_cursor or paging.cursor_at(end, 0) for _, next_cursor in pages) if end else ()
    )
    return events[::-1], ".".join(next_cursors) or None


def _record_reader(name: str, folding: Folding, rows: QuerySet[Any]) -> Reader:
    def read(cursor: str, end: datetime | None) -> Page:
        within = rows.filter(started_at__gte=end) if end else rows
        found = folding.page(within, cursor, size=_ROWS, most=MAX_FOLDED // 2)
        return [Event(fold.newest.started_at, name, fold) for fold in found.folds], found.cursor

    return read


def _audit_reader(rows: QuerySet[AuditEntry]) -> Reader:
    def read(cursor: str, end: datetime | None) -> Page:
        found, next_cursor = paging.page(rows.filter(at__gte=end) if end else rows, cursor, _ROWS)
        return [Event(entry.at, "audit", entry) for entry in found], next_cursor

    return read
