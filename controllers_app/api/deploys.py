"""The `deploys/` route."""

from typing import Any

from rest_framework import serializers

from controllers_app.fleet.deploys import before_and_after
from controllers_app.ingest.deploys import Changes
from controllers_app.models import Deploy
from controllers_app.search import owners
from core_app.api.fields import ClusterField, typed
from core_app.api.listing import ListAndDetail
from core_app.search import fields


class SideSerializer(serializers.Serializer[Any]):
    """The runs in the period before a deploy, or in the period after it."""

    since = serializers.DateTimeField()
    until = serializers.DateTimeField()
    reconciles = serializers.IntegerField(source="stats.total")
    failures = serializers.IntegerField(source="stats.failures")
    failure_rate = serializers.FloatField(
        source="stats.error_share",
        allow_null=True,
        help_text="From 0 to 1. Null if there were no runs",
    )
    p50_ms = serializers.FloatField(source="stats.p50_ms", allow_null=True)
    p95_ms = serializers.FloatField(source="stats.p95_ms", allow_null=True)


class DeploySerializer(serializers.Serializer[Any]):
    id = serializers.IntegerField(source="deploy.pk")
    operator = serializers.CharField(source="deploy.operator.name")
    cluster = ClusterField(source="deploy.operator.cluster_name")
    revision = serializers.CharField(source="deploy.revision")
    previous_revision = serializers.CharField(
        source="deploy.previous_revision",
        allow_null=True,
        help_text="Null for the first recorded deploy, which lists no changes",
    )
    at = serializers.DateTimeField(source="deploy.at")
    controllers = typed(Changes, source="deploy.changes.controllers")
    webhooks = typed(Changes, source="deploy.changes.webhooks")
    gates = typed(Changes, source="deploy.changes.gates")
    before = SideSerializer()
    after = SideSerializer()

    def to_representation(self, instance: Deploy) -> dict[str, Any]:
        before, after = before_and_after(instance)
        return super().to_representation({"deploy": instance, "before": before, "after": after})


class Deploys(ListAndDetail[Deploy]):
    """Each new revision of an operator, newest first, with figures from before and after."""

    queryset = Deploy.objects.select_related("operator").defer("registry")
    serializer_class = DeploySerializer
    filters = (
        owners.OWN_OPERATOR,
        owners.OWN_CLUSTER,
        fields.exact("revision", "The revision"),
        *fields.time_range("at"),
    )
