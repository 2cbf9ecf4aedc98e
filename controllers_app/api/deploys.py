"""The `deploys/` route."""

from typing import Any

from rest_framework import serializers

from controllers_app.fleet.deploy_writes import Written, WrittenGroup, written_by, written_by_each
from controllers_app.fleet.deploys import before_and_after
from controllers_app.ingest.deploys import Changes
from controllers_app.models import Deploy
from controllers_app.search import owners
from core_app.api.fields import ClusterField, typed
from core_app.api.listing import ListAndDetail
from core_app.search import fields


class SideSerializer(serializers.Serializer[Any]):
    """The runs and the objects' health before a deploy, or after it."""

    since = serializers.DateTimeField(source="runs.since")
    until = serializers.DateTimeField(source="runs.until")
    reconciles = serializers.IntegerField(source="runs.stats.total")
    failures = serializers.IntegerField(source="runs.stats.failures")
    failure_rate = serializers.FloatField(
        source="runs.stats.error_share",
        allow_null=True,
        help_text="From 0 to 1. Null if there were no runs",
    )
    p50_ms = serializers.FloatField(source="runs.stats.p50_ms", allow_null=True)
    p95_ms = serializers.FloatField(source="runs.stats.p95_ms", allow_null=True)
    health = serializers.DictField(
        child=serializers.IntegerField(),
        allow_null=True,
        help_text="The number of reconciled objects of each health. Null if that is unknown",
    )


class DeployListSerializer(serializers.ListSerializer[Any]):
    """Reads the writes of all the deploys on a page together, to save queries."""

    def to_representation(self, data: Any) -> list[Any]:
        deploys = list(data)
        written, serializer = written_by_each(deploys), DeploySerializer()
        return [serializer.represent(each, written[each.pk]) for each in deploys]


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
    is_restart = serializers.BooleanField(
        source="deploy.is_restart",
        help_text="It has the previous revision and settings, and is listed because it wrote",
    )
    controllers = typed(Changes, source="deploy.changes.controllers")
    webhooks = typed(Changes, source="deploy.changes.webhooks")
    gates = typed(Changes, source="deploy.changes.gates")
    wrote = typed(
        list[WrittenGroup] | None,
        allow_null=True,
        help_text="What it changed without being asked, with deletions and Pod restarts first. "
        "Null if nothing is known, because it ran under an older release",
    )
    wrote_caveats = serializers.ListField(
        child=serializers.CharField(),
        help_text="One sentence for each reason why `wrote` may be incomplete",
    )
    before = SideSerializer()
    after = SideSerializer()

    class Meta:
        list_serializer_class = DeployListSerializer

    def to_representation(self, instance: Deploy) -> dict[str, Any]:
        return self.represent(instance, written_by(instance))

    def represent(self, instance: Deploy, written: Written) -> dict[str, Any]:
        before, after = before_and_after(instance)
        return super().to_representation(
            {
                "deploy": instance,
                "wrote": written.groups if written.is_known or written.groups else None,
                "wrote_caveats": written.caveats,
                "before": {"runs": before, "health": written.health_before},
                "after": {"runs": after, "health": written.health_after},
            }
        )


class Deploys(ListAndDetail[Deploy]):
    """Each new revision of an operator, newest first, with what it wrote and how things went."""

    queryset = Deploy.objects.select_related("operator").defer("registry")
    serializer_class = DeploySerializer
    filters = (
        owners.OWN_OPERATOR,
        owners.OWN_CLUSTER,
        fields.exact("revision", "The revision"),
        *fields.time_range("at"),
    )
