"""The `objects/` route."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, Literal

from rest_framework import serializers
from rest_framework.generics import get_object_or_404
from rest_framework.request import Request
from rest_framework.response import Response

from controllers_app.api.reasons import ReasonSerializer, with_run
from controllers_app.fleet.managers import Managers
from controllers_app.fleet.object_health import ObjectHealth, run_ids
from controllers_app.models import TrackedObject
from controllers_app.search import objects
from core_app.api.fields import ClusterField, typed
from core_app.api.listing import CursorPagination, ListAndDetail
from pilothouse.reports.health import Health
from pilothouse.reports.records import Outcome


class LastRunSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(allow_null=True, help_text="Null if its record has been pruned")
    started_at = serializers.DateTimeField()
    outcome = typed(Outcome)
    error = serializers.CharField()


class ControllerFields(serializers.Serializer[Any]):
    operator = serializers.CharField(source="controller.operator.name")
    cluster = ClusterField(source="controller.operator.cluster_name")
    controller = serializers.CharField(source="controller.name")
    controller_id = serializers.IntegerField(source="controller.pk")


class TrackedObjectSerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="row.pk")
    operator = serializers.CharField(source="row.operator.name")
    cluster = ClusterField(source="row.operator.cluster_name")
    controller = serializers.CharField(
        source="row.controller.name", allow_null=True, help_text="Null for an observed object"
    )
    controller_id = serializers.IntegerField(source="row.controller_id", allow_null=True)
    api_version = serializers.CharField(source="row.api_version")
    kind = serializers.CharField(source="row.kind")
    namespace = serializers.CharField(source="row.namespace")
    name = serializers.CharField(source="row.name")
    health = typed(Health | None, source="shown.health", help_text="Null if the object is gone")
    reasons = ReasonSerializer(many=True, help_text="The worst comes first")
    unknown_because = serializers.CharField(
        source="shown.unknown_because",
        allow_blank=True,
        help_text="Why no current health is known. Empty if one is",
    )
    failing = serializers.BooleanField(source="row.failing")
    gone = typed(
        Literal["deleted", "deselected", "absent"] | None,
        source="row.gone",
        help_text="Null if the object exists",
    )
    last_outcome = typed(Outcome | None, source="row.outcome")
    last_run = LastRunSerializer(allow_null=True, help_text="Null if it has had no run")
    next_at = serializers.DateTimeField(
        source="row.next_at",
        allow_null=True,
        help_text="When its last run scheduled the next one for",
    )
    findings = typed(list[int], help_text="The ids of its open findings")


class WorstFirst(CursorPagination):
    def page(self, rows: Any, cursor: str, size: int) -> tuple[list[Any], str | None]:
        return objects.page(rows, cursor, size)


class Objects(ListAndDetail[TrackedObject]):
    """The reconciled and observed objects, with their health and last runs, worst first."""

    queryset = TrackedObject.objects.listed()
    serializer_class = TrackedObjectSerializer
    pagination_class = WorstFirst
    filters = objects.FIELDS

    @cached_property
    def health(self) -> ObjectHealth:
        return ObjectHealth(Managers())

    def list(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        # A removed controller's objects are listed only if the request filters by controller.
        is_asked_for = "controller" in request.query_params
        rows = self.get_queryset() if is_asked_for else TrackedObject.objects.current()
        wanted = self.filter_queryset(self.health.annotate(rows))
        items = self._items(self.paginate_queryset(wanted) or [])
        return self.get_paginated_response(TrackedObjectSerializer(items, many=True).data)

    def retrieve(self, request: Request, *args: Any, **kwargs: Any) -> Response:
        row = get_object_or_404(TrackedObject.objects.listed().with_last_run(), **kwargs)
        return Response(TrackedObjectSerializer(next(self._items([row]))).data)

    def _items(self, rows: Sequence[TrackedObject]) -> Iterator[dict[str, Any]]:
        """Yield what the serializer takes for each row, with a fixed number of queries."""
        findings = objects.OpenFindings()
        judged = [(row, self.health.of(row)) for row in rows]
        runs = run_ids(
            (row.controller_id, row.namespace, row.name, reason["run_at"])
            for row, shown in judged
            for reason in shown.reasons
            if row.controller_id and reason["run_at"]
        )
        for row, shown in judged:
            subject = row.controller_id, row.namespace, row.name
            run = {
                "id": row.last_run_id,
                "started_at": row.last_run_at,
                "outcome": row.outcome,
                "error": row.error,
            }
            yield {
                "row": row,
                "shown": shown,
                "reasons": [with_run(reason, subject, runs) for reason in shown.reasons],
                "last_run": run if row.last_run_at else None,
                "findings": [finding.pk for finding in findings.of(row)],
            }
