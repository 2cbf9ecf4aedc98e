"""The base of the routes for reconciles, admissions and changes, which adds `q` and export."""

import re
from array import array
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import orjson
from django.core.handlers.asgi import ASGIRequest
from django.db.models import Q, QuerySet
from django.http import StreamingHttpResponse
from django.utils import timezone
from rest_framework.exceptions import ValidationError
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.serializers import Serializer

from core_app import guard, paging
from core_app.api import export
from core_app.api.listing import CursorPagination, ListAndDetail, checking_parameter
from core_app.history.following import highest_committed_id
from core_app.history.search_columns import COLUMNS as SEARCH_COLUMNS
from core_app.paging import Row
from core_app.permissions import READ_LOGS
from core_app.scoping import OperatorSet
from core_app.search.fields import Field, parameter
from core_app.search.language import Search
from core_app.search.timeout import time_limit

STORED_AFTER = parameter(
    "stored_after", "To follow history: only records stored after this id, or `now`, oldest first"
)
PAGE_BYTES = 2 * 2**20


def _within_page_bytes(records: list[Row]) -> list[Row]:
    """Return the first records, up to and including the one that reaches `PAGE_BYTES` in total."""
    size = 0
    for index, record in enumerate(records):
        if size >= PAGE_BYTES:
            return records[:index]
        fields = (each.attname for each in record._meta.fields if each.name not in SEARCH_COLUMNS)
        size += len(orjson.dumps([getattr(record, name) for name in fields]))
    return records


class HistoryPagination(CursorPagination):
    """Limits a page's size in bytes, and follows new records with `stored_after`."""

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any]:
        self._stored_after = view.value_of(STORED_AFTER)
        self._extra: dict[str, object] = {}
        return super().paginate_queryset(queryset, request, view)

    def page(self, rows: Any, cursor: str, size: int) -> tuple[list[Any], str | None]:
        if self._stored_after:
            return self._follow(rows, size), None
        found, next_cursor = paging.page(rows, cursor, size)
        fitting = _within_page_bytes(found)
        return fitting, paging.cursor_of(fitting[-1]) if len(fitting) < len(found) else next_cursor

    def _follow(self, rows: Any, size: int) -> list[Any]:
        """Return the matches that were stored after the given id.

        Following goes by id and not by time, because a run is stored when it ends. A run with an
        early start time may therefore be new to the reader.
        """
        if not re.fullmatch("now|[0-9]{1,18}", self._stored_after):
            raise ValidationError({STORED_AFTER.name: ["Give a record's id, or now."]})
        ids = rows.model.objects.order_by("pk").values_list("pk", flat=True)
        last = highest_committed_id(rows.model, ids.last() or 0)
        after = last if self._stored_after == "now" else int(self._stored_after)
        found = list(rows.filter(pk__gt=after, pk__lte=last).order_by("pk")[:size])
        fitting = _within_page_bytes(found)
        is_full = len(found) == size or len(fitting) < len(found)
        self._extra = {"read_through": fitting[-1].pk if is_full else max(last, after)}
        return fitting

    def get_paginated_response(self, data: Any) -> Response:
        response = super().get_paginated_response(data)
        response.data |= self._extra
        return response

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        page = super().get_paginated_response_schema(schema)
        page["properties"]["read_through"] = {
            "type": "integer",
            "description": "Only with `stored_after`: the value to give it next",
        }
        page["properties"]["notice"] = {
            "type": "string",
            "description": "Only if the search left out logs that the user may not read",
        }
        return page


class History(ListAndDetail[Row]):
    search: ClassVar[Search[Any]]
    example = 'namespace:prod outcome:error "timed out"'
    serializer_class: type[Serializer[Row]]
    pagination_class = HistoryPagination

    @cached_property
    def logs(self) -> OperatorSet:
        """The operators whose logs the caller may read."""
        return guard.permitted_operators(self.request.user, READ_LOGS)

    def get_queryset(self) -> QuerySet[Row]:
        return self.search.rows()

    def accepted_filters(self) -> Sequence[Field]:
        if self.action not in ("list", "export"):
            return ()
        described = f"A search, such as `{self.example}`"
        search = Field("q", described, self._match_search, single=True)
        return [*self.search.fields, search] + [STORED_AFTER] * (self.action == "list")

    def list(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        with time_limit():
            response = super().list(request, *args, **kwargs)
        query = self.search.parse(request.query_params.get("q", ""))
        if notice := self.search.unsearched(query, logs=self.logs):
            response.data["notice"] = notice
        return response

    def export(self, request: Request, extension: str) -> StreamingHttpResponse:
        """Download every match, newest first."""
        rows = self.get_queryset()
        # The whole search runs before the download starts, so a timeout never cuts a file short.
        with time_limit():
            matches = self.filter_queryset(rows).prefetch_related(None)
            ids = array("q", matches.values_list("pk", flat=True))
        chunks = (self.get_serializer(found, many=True).data for found in export.chunks(rows, ids))
        if extension == "csv":
            parts = export.as_csv(chunks, list(self.serializer_class().fields))
        else:
            parts = export.as_json(chunks)
        name = f"{rows.model._meta.verbose_name_plural}-{timezone.now():%Y%m%d-%H%M%S}.{extension}"
        return StreamingHttpResponse(
            export.asynchronously(parts) if isinstance(request._request, ASGIRequest) else parts,
            content_type=export.CONTENT_TYPES[extension],
            headers={"Content-Disposition": f'attachment; filename="{name}"'},
        )

    def filter_queryset(self, queryset: QuerySet[Row, Any]) -> QuerySet[Row, Any]:
        """Apply `Search.match_together` across the query parameters and the terms in `q`."""
        rows = super().filter_queryset(queryset)
        given = {
            each.name: values for each in self.search.fields if (values := self.values_of(each))
        }
        if not given:
            return rows
        with checking_parameter("q"):
            searched = self.search.parse(self.request.query_params.get("q", "")).terms
            for terms in ({**searched, **given}, {**given, **searched}):
                rows = rows.filter(self.search.match_together(terms))
        return rows

    def _match_search(self, values: Sequence[str]) -> Q:
        return self.search.condition(self.search.parse(values[0]), logs=self.logs)
