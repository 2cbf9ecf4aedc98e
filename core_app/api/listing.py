"""The base of the API's routes, with filters from the query string and pages by cursor."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar

from django.db.models import Q, QuerySet
from rest_framework import mixins, viewsets
from rest_framework.exceptions import ValidationError
from rest_framework.pagination import BasePagination
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.utils.urls import replace_query_param
from rest_framework.views import APIView

from core_app import paging
from core_app.paging import Row
from core_app.search.fields import Field, hint
from core_app.search.query import SearchError, check_text

PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000


@contextmanager
def checking_parameter(parameter: str) -> Iterator[None]:
    """Turn a bad value into a 400 that names its parameter."""
    try:
        yield
    except (SearchError, paging.CursorError) as error:
        raise ValidationError({parameter: [str(error)]}) from None


class CursorPagination(BasePagination):
    """Unlike DRF's CursorPagination, this breaks ties by id, and answers a bad cursor with 400."""

    def paginate_queryset(self, queryset: Any, request: Request, view: Any = None) -> list[Any]:
        size = request.query_params.get("page_size") or str(PAGE_SIZE)
        if not (size.isdecimal() and len(size) < 10 and 1 <= int(size) <= MAX_PAGE_SIZE):
            raise ValidationError({"page_size": [f"Give a number from 1 to {MAX_PAGE_SIZE}."]})
        with checking_parameter("cursor"):
            rows, cursor = self.page(queryset, request.query_params.get("cursor", ""), int(size))
        self._next = cursor and replace_query_param(request.build_absolute_uri(), "cursor", cursor)
        return rows

    def page(self, rows: Any, cursor: str, size: int) -> tuple[list[Any], str | None]:
        return paging.page(rows, cursor, size)

    def get_paginated_response(self, data: Any) -> Response:
        return Response({"results": data, "next": self._next})

    def get_paginated_response_schema(self, schema: dict[str, Any]) -> dict[str, Any]:
        link = {"type": "string", "format": "uri", "nullable": True}
        return {
            "type": "object",
            "required": ["results", "next"],
            "properties": {"results": schema, "next": link},
        }

    def get_schema_operation_parameters(self, view: APIView) -> list[Any]:
        size = {"type": "integer", "minimum": 1, "maximum": MAX_PAGE_SIZE, "default": PAGE_SIZE}
        return [
            {"name": "page_size", "in": "query", "schema": size},
            {
                "name": "cursor",
                "in": "query",
                "description": "As found in the `next` link of the page before",
                "schema": {"type": "string"},
            },
        ]


class Route(viewsets.GenericViewSet[Row]):
    # This class has no docstring, because the schema would show it for routes without their own.

    filters: ClassVar[Sequence[Field]] = ()  # Any other parameter is refused.
    needs: ClassVar[dict[str, str]] = {}  # Maps each action that writes to its permission.
    lookup_value_regex = "[0-9]+"
    pagination_class: type[BasePagination] | None = CursorPagination

    def accepted_filters(self) -> Sequence[Field]:
        return self.filters if self.action == "list" else ()

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        known = [field.name for field in self.accepted_filters()]
        known += ["cursor", "page_size"] if self.action == "list" and self.paginator else []
        for name in request.query_params:
            if name not in known:
                raise ValidationError({name: [f"No such parameter. {hint(name, known)}"]})

    def filter_queryset(self, queryset: QuerySet[Row, Any]) -> QuerySet[Row, Any]:
        condition = Q()
        for field in self.accepted_filters():
            with checking_parameter(field.name):
                if values := self.values_of(field):
                    condition &= field.match(field.clean(values))
        return queryset.filter(condition)

    def value_of(self, field: Field) -> str:
        """Return the value of a parameter that takes only one, or "" if it was not given."""
        with checking_parameter(field.name):
            return field.clean(values)[0] if (values := self.values_of(field)) else ""

    def values_of(self, field: Field) -> list[str]:
        """Return a filter's non-empty values, whether it is repeated or has commas."""
        given = self.request.query_params.getlist(field.name)
        check_text("".join(given))
        parts = given if field.single else ",".join(given).split(",")
        return list(filter(None, map(str.strip, parts)))


class ListAndDetail(mixins.ListModelMixin, mixins.RetrieveModelMixin, Route[Row]):
    pass
