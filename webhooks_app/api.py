"""The routes for webhooks and admissions. The views' docstrings are published in the API docs."""

from collections.abc import Mapping
from functools import cached_property

from rest_framework import serializers

from controllers_app.api.views import LiveListAndDetail
from controllers_app.search import owners
from core_app.api.fields import ClusterField, typed
from core_app.api.history import History
from core_app.history.rollups import Stats
from core_app.search import fields
from pilothouse.reports.scrapes import Figures
from pilothouse.reports.snapshot import HandlerInfo
from webhooks_app.models import ADMISSION_ROLLUPS, Admission, Webhook
from webhooks_app.search import ADMISSION_SEARCH


class WebhookSerializer(serializers.ModelSerializer[Webhook]):
    operator = serializers.CharField(source="operator.name")
    cluster = ClusterField(source="operator.cluster_name")
    handlers = typed(list[HandlerInfo], help_text="In the order they run")
    counts = serializers.SerializerMethodField(help_text="Admissions ever stored, by outcome")
    scraped = serializers.BooleanField(help_text="If true, its type and handlers are unknown")
    metrics = serializers.SerializerMethodField(help_text="Null unless it is scraped")

    class Meta:
        model = Webhook
        fields = [
            *("id", "operator", "cluster", "path", "type"),
            *("handlers", "counts", "scraped", "metrics"),
        ]
        read_only_fields = ["path", "type"]

    def get_metrics(self, webhook: Webhook) -> Figures | None:
        return webhook.figures(self.context["view"].fleet)

    def get_counts(self, webhook: Webhook) -> dict[str, int]:
        return dict(self.context["view"].totals[webhook.pk].counts)


class AdmissionSerializer(serializers.ModelSerializer[Admission]):
    operator = serializers.CharField(source="webhook.operator.name")
    cluster = ClusterField(source="webhook.operator.cluster_name")
    path = serializers.CharField(source="webhook.path")
    paths = typed(list[str], help_text="The fields that were patched")
    admitted = serializers.BooleanField(
        allow_null=True,
        help_text="The same as `allowed`, but null if the API server disconnected first",
    )
    warnings = typed(list[str])

    class Meta:
        model = Admission
        fields = [
            *("id", "operator", "path", "operation"),
            *("api_version", "kind", "namespace", "name", "uid"),
            *("user", "dry_run", "started_at", "duration_ms"),
            *("outcome", "allowed", "code", "message", "paths", "paths_omitted", "warnings"),
            *("admitted", "subresource", "part", "parts", "trace_id", "cluster"),
        ]


class Webhooks(LiveListAndDetail[Webhook]):
    """The paths that are served, each with its handlers."""

    queryset = Webhook.objects.listed()
    serializer_class = WebhookSerializer
    filters = (
        owners.OWN_OPERATOR,
        owners.OWN_CLUSTER,
        fields.any_case_of("path", "The webhook's path"),
        fields.choice("type", "What its handlers may do", Webhook.Type.values),
    )

    @cached_property
    def totals(self) -> Mapping[int, Stats]:
        return ADMISSION_ROLLUPS.totals()


class Admissions(History[Admission]):
    """One record for each call of a webhook, newest first."""

    search = ADMISSION_SEARCH
    serializer_class = AdmissionSerializer
