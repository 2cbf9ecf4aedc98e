"""The Django admin for webhooks, read-only."""

from django.contrib import admin

from core_app.pages.read_only import ReadOnlyAdmin, RecordAdmin
from webhooks_app.models import Admission, Webhook


@admin.register(Webhook)
class WebhookAdmin(ReadOnlyAdmin[Webhook]):
    list_display = ["path", "type", "operator", "removed_at"]
    list_filter = ["type", "operator"]


@admin.register(Admission)
class AdmissionAdmin(RecordAdmin[Admission]):
    list_display = ["started", "webhook", "operation", "namespace", "name", "user", "outcome"]
    list_filter = ["outcome", "webhook"]
