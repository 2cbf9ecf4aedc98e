"""Serializers for conflicts, reconciles, observed changes and audit entries."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from controllers_app.api.judgements import ConditionSerializer
from controllers_app.models import AuditEntry, Change, Conflict, Reconcile
from core_app.api.fields import ClusterField, EpochField, typed
from pilothouse.reports.records import ChangeType, Identity, Task, Trigger, Write
from pilothouse.reports.snapshot import Claimant


class ConflictSerializer(serializers.ModelSerializer[Conflict]):
    operator = serializers.CharField(source="operator.name")
    cluster = ClusterField(source="operator.cluster_name")
    claimants = typed(list[Claimant])

    class Meta:
        model = Conflict
        fields = [
            *("id", "operator", "cluster", "code", "severity"),
            *("subject", "claimants", "message", "fix"),
        ]


class LogLineSerializer(serializers.Serializer[Any]):
    at = EpochField()
    level = serializers.CharField()
    logger = serializers.CharField()
    message = serializers.CharField()
    extra = serializers.DictField(default=dict)


class ReconcileSerializer(serializers.ModelSerializer[Reconcile]):
    operator = serializers.CharField(source="controller.operator.name")
    cluster = ClusterField(source="controller.operator.cluster_name")
    controller = serializers.CharField(source="controller.name")
    controller_id = serializers.IntegerField()
    result = serializers.CharField(help_text="The outcome, or `waiting` if the error is a wait")
    triggers = typed(list[Trigger])
    writes = typed(list[Write])
    tasks = typed(list[Task], help_text="A playbook's tasks, or the kopf handlers that ran")
    unrecorded_writes = serializers.BooleanField(
        source="called_kopf_handlers",
        read_only=True,
        help_text="True if it may also have made writes that are not recorded, "
        "as kopf handlers can",
    )
    traceback = serializers.CharField(allow_null=True, help_text="Null without view_logs")
    logs = LogLineSerializer(many=True, allow_null=True, help_text="Null without view_logs")

    class Meta:
        model = Reconcile
        fields = [
            *("id", "operator", "controller", "controller_id"),
            *("api_version", "kind", "namespace", "name", "uid"),
            *("started_at", "queued_ms", "duration_ms", "attempt", "outcome"),
            *("error", "traceback", "next_at"),
            *("triggers", "triggers_omitted", "writes", "writes_omitted", "logs", "logs_omitted"),
            *("tasks", "tasks_omitted", "unrecorded_writes", "trace_id", "cluster", "result"),
        ]

    def to_representation(self, instance: Reconcile) -> dict[str, Any]:
        data = super().to_representation(instance)
        may_read_logs = instance.operator_name in self.context["view"].logs
        return data if may_read_logs else data | {"traceback": None, "logs": None}


class ChangeSerializer(serializers.ModelSerializer[Change]):
    operator = serializers.CharField(source="observed.operator.name", help_text="The observer")
    cluster = ClusterField(source="observed.operator.cluster_name")
    type = typed(ChangeType, source="outcome")
    at = serializers.DateTimeField(source="started_at", help_text="When the watch delivered it")
    paths = typed(list[str])
    writer = serializers.CharField(allow_null=True, help_text="Null if it is unknown")
    owner = serializers.SerializerMethodField()
    conditions = serializers.SerializerMethodField(
        help_text="The conditions whose status or reason changed"
    )

    class Meta:
        model = Change
        fields = [
            *("id", "operator", "api_version", "kind", "namespace", "name", "uid"),
            *("type", "at", "paths", "paths_omitted", "writer", "owner", "cluster", "conditions"),
        ]

    def get_owner(self, change: Change) -> Identity | None:
        return change.owner or None

    @extend_schema_field(ConditionSerializer(many=True))
    def get_conditions(self, change: Change) -> Any:
        return ConditionSerializer(change.conditions, many=True).data if change.conditions else []


class AuditEntrySerializer(serializers.ModelSerializer[AuditEntry]):
    cluster = serializers.SerializerMethodField(
        help_text="The controller's cluster. Null with no controller, or for a pause on all"
    )

    class Meta:
        model = AuditEntry
        fields = [
            *("id", "at", "by", "action", "target", "reason"),
            *("controller", "namespace", "name", "pause", "expires_at", "detail", "queued"),
            "cluster",
        ]
        read_only_fields = fields

    def get_cluster(self, entry: AuditEntry) -> str | None:
        if entry.controller is None or (entry.pause and entry.pause.all_clusters):
            return None
        return entry.controller.operator.cluster_name
