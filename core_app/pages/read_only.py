"""The base classes of the models' admins. Managers report the rows, so nobody may edit them."""

from collections.abc import Sequence
from typing import Any, TypeVar

from django.contrib import admin
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse

from core_app.history import search_columns
from core_app.history.tables import Record
from core_app.pages import formats
from core_app.paging import Row
from core_app.search.counting import MAX_COUNT

RecordRow = TypeVar("RecordRow", bound=Record)


class ReadOnlyAdmin(admin.ModelAdmin[Row]):
    def hidden_fields(self, request: HttpRequest, row: Row | None = None) -> Sequence[str]:
        """Return the fields of the row that the user may not see.

        Without a row, return the fields that the user may not filter by.
        """
        return ()

    def get_exclude(self, request: HttpRequest, obj: Row | None = None) -> list[str]:
        return list(self.hidden_fields(request, obj))

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        # A list filtered by `?logs__contains=` would reveal a log, one guess at a time.
        field = lookup.partition("__")[0]
        if request is None or field in (*self.hidden_fields(request), *search_columns.COLUMNS):
            return False
        return super().lookup_allowed(lookup, value, request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Row | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Row | None = None) -> bool:
        return False


class RecordAdmin(ReadOnlyAdmin[RecordRow]):
    """The admin of a history table, which is too large to count or to page through by offset."""

    list_per_page = 50
    show_facets = admin.ShowFacets.NEVER
    show_full_result_count = False
    sortable_by = ["started"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[RecordRow]:
        return super().get_queryset(request).defer(*self.model.SEARCHED.columns)

    @admin.display(ordering="started_at")
    def started(self, record: Record) -> str:
        return formats.exact(record.started_at)

    def took(self, record: Record) -> str:
        return formats.milliseconds(record.duration_ms)

    def get_paginator(
        self, request: HttpRequest, queryset: QuerySet[RecordRow], *args: Any, **options: Any
    ) -> Paginator[RecordRow]:
        return super().get_paginator(request, queryset[:MAX_COUNT], *args, **options)

    def changelist_view(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        note = f"At most the first {MAX_COUNT:,} matches are listed. The History page has all."
        return super().changelist_view(request, {"subtitle": note, **(extra_context or {})})
