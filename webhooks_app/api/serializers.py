"""Webhook paths and admissions."""

from rest_framework import serializers

from core_app.api.fields import typed
from pilothouse.reports.snapshot import HandlerInfo
from webhooks_app.models import Admission, Webhook


class WebhookSerializer(serializers.ModelSerializer[Webhook]):
    operator = serializers.CharField(source="operator.name")
    handlers = typed(list[HandlerInfo], help_text="In the order they run")
    counts = serializers.SerializerMethodField(help_text="Admissions ever stored, by outcome")

    class Meta:
        model = Webhook
        fields = ["id", "operator", "path", "type", "handlers", "counts"]
        read_only_fields = ["path", "type"]

    def get_counts(self, webhook: Webhook) -> dict[str, int]:
        return dict(self.context["view"].totals[webhook.pk].counts)


class AdmissionSerializer(serializers.ModelSerializer[Admission]):
    operator = serializers.CharField(source="webhook.operator.name")
    path = serializers.CharField(source="webhook.path")
    paths = typed(list[str], help_text="The fields that were patched")
    warnings = typed(list[str])

    class Meta:
        model = Admission
        fields = [
            *("id", "operator", "path", "operation"),
            *("api_version", "kind", "namespace", "name", "uid"),
            *("user", "dry_run", "started_at", "duration_ms"),
            *("outcome", "allowed", "code", "message", "paths", "paths_omitted", "warnings"),
        ]
