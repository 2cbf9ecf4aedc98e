"""Searching admissions."""

from django.db.models import Q

from controllers_app.search import owners
from core_app.search import fields
from core_app.search.language import Search
from webhooks_app.models import Admission, Webhook

_ALLOWED = {"true": ["allowed", "patched"], "false": ["denied", "error"]}

ADMISSION_SEARCH = Search(
    rows=lambda: Admission.objects.prefetch_related("webhook__operator"),
    fields=[
        fields.Field(
            "path",
            "The webhook's path",
            lambda values: fields.owned(Webhook, "webhook", fields.any_case("path", values)),
            lambda prefix: Webhook.objects.listed().values_list("path", flat=True),
        ),
        fields.choice("outcome", "What the webhook answered", Admission.Outcome.values),
        fields.choice("operation", "What was asked", ["CREATE", "UPDATE", "DELETE", "CONNECT"]),
        fields.indexed(Admission, "namespace", "The object's namespace"),
        fields.indexed(Admission, "name", "The object's whole name"),
        fields.kind(Admission),
        fields.indexed(Admission, "user", "Who made the request"),
        fields.Field(
            "allowed",
            "Whether the request was let through",
            lambda values: Q(outcome__in=[name for value in values for name in _ALLOWED[value]]),
            lambda prefix: _ALLOWED,
            choices=["true", "false"],
        ),
        owners.operator(Webhook, "webhook"),
        *fields.time_range("started_at"),
    ],
    contains=lambda word, logs: (
        Q(name__icontains=word) | Q(namespace__icontains=word) | Q(message__icontains=word)
    ),
)
