"""The `objects/` route."""

from functools import cached_property
from typing import Any, Literal

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from controllers_app.models import ReconciledObject
from controllers_app.search import objects
from core_app.api.fields import ClusterField, typed
from core_app.api.listing import CursorPagination, ListAndDetail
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


class ReconciledObjectSerializer(ControllerFields):
    id = serializers.IntegerField()
    api_version = serializers.CharField()
    kind = serializers.CharField()
    namespace = serializers.CharField()
    name = serializers.CharField()
    failing = serializers.BooleanField()
    gone = typed(
        Literal["deleted", "deselected", "absent"] | None,
        help_text="Null if the object existed at its last run",
    )
    last_outcome = typed(Outcome, source="outcome")
    last_run = serializers.SerializerMethodField()
    next_at = serializers.DateTimeField(
        allow_null=True, help_text="When its last run scheduled the next one for"
    )
    findings = serializers.SerializerMethodField(help_text="The ids of its open findings")

    @extend_schema_field(LastRunSerializer)
    def get_last_run(self, row: ReconciledObject) -> Any:
        run = {"id": row.last_run_id, "started_at": row.last_run_at}
        return LastRunSerializer(run | {"outcome": row.outcome, "error": row.error}).data

    def get_findings(self, row: ReconciledObject) -> list[int]:
        return [finding.pk for finding in self.context["view"].findings.of(row)]


class FailingFirst(CursorPagination):
    def page(self, rows: Any, cursor: str, size: int) -> tuple[list[Any], str | None]:
        return objects.page(rows, cursor, size)


class Objects(ListAndDetail[ReconciledObject]):
    """The objects that each controller has reconciled, as of their last runs, failing first."""

    queryset = ReconciledObject.objects.with_last_run().filter(controller__forgotten=False)
    serializer_class = ReconciledObjectSerializer
    pagination_class = FailingFirst
    filters = objects.FIELDS

    @cached_property
    def findings(self) -> objects.OpenFindings:
        return objects.OpenFindings()
