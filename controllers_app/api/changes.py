"""The route for the changes to observed objects."""

from rest_framework import serializers

from controllers_app.models import Change
from controllers_app.search.changes import CHANGE_SEARCH
from core_app.api.fields import ClusterField, typed
from core_app.api.history import History
from pilothouse.reports.records import ChangeType, Identity


class ChangeSerializer(serializers.ModelSerializer[Change]):
    operator = serializers.CharField(source="observed.operator.name", help_text="The observer")
    cluster = ClusterField(source="observed.operator.cluster_name")
    type = typed(ChangeType, source="outcome")
    at = serializers.DateTimeField(source="started_at", help_text="When the watch delivered it")
    paths = typed(list[str])
    writer = serializers.CharField(allow_null=True, help_text="Null if it is unknown")
    owner = serializers.SerializerMethodField()

    class Meta:
        model = Change
        fields = [
            *("id", "operator", "api_version", "kind", "namespace", "name", "uid"),
            *("type", "at", "paths", "paths_omitted", "writer", "owner", "cluster"),
        ]

    def get_owner(self, change: Change) -> Identity | None:
        return change.owner or None


class Changes(History[Change]):
    """One record for each change to an object of an observed kind, newest first."""

    search = CHANGE_SEARCH
    example = "kind:Deployment type:updated spec.replicas"
    serializer_class = ChangeSerializer
