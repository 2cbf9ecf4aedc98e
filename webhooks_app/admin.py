"""The Django admin for webhooks, read-only."""

from django.contrib import admin

from controllers_app.pages.live_admin import state_badge
from core_app.pages.read_only import ReadOnlyAdmin, RecordAdmin
from webhooks_app.models import Admission, Webhook


@admin.register(Webhook)
class WebhookAdmin(ReadOnlyAdmin[Webhook]):
    list_display = ["path", "type", "operator", "registration"]
    list_filter = ["type", "operator"]

    def registration(self, webhook: Webhook) -> str:
        if webhook.removed_at or webhook.operator.retired_at:
            return state_badge("removed")
        return state_badge("scraped" if webhook.scraped else "registered")


@admin.register(Admission)
class AdmissionAdmin(RecordAdmin[Admission]):
    list_display = ["started", "webhook", "operation", "namespace", "name", "user", "result"]
    list_filter = ["outcome", "webhook"]

    @admin.display(description="Outcome")
    def result(self, admission: Admission) -> str:
        return state_badge(admission.outcome)
