"""Searching admissions."""

from collections.abc import Sequence

from django.db.models import Q

from controllers_app.search import owners
from core_app.scoping import OperatorSet
from core_app.search import fields, records
from core_app.search.language import Search
from webhooks_app.models import Admission, Webhook

_ALLOWED = {"true": ["allowed", "patched", "ignored"], "false": ["denied", "error"]}


def _match_allowed(values: Sequence[str]) -> Q:
    """The outcomes are what an index can find. An unanswered call may be either."""
    outcomes = [outcome for value in values for outcome in _ALLOWED[value]]
    wanted = [value == "true" for value in values]
    return Q(outcome__in=[*outcomes, "unanswered"], allowed__in=wanted)


def _contains_word(word: str, logs: OperatorSet) -> Q:
    found = (
        records.about_object(word)
        | Q(message__icontains=word)
        | Q(warnings__icontains=records.as_json(word)[1:-1])
    )
    found |= Q(user__iexact=word) | Q(operation=word.upper())
    found |= Q(webhook__in=Webhook.objects.filter(path__iexact=word))
    return found | Q(paths__icontains=records.as_json(word))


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
        fields.choice(
            "operation", "What was asked", ["CREATE", "UPDATE", "DELETE", "CONNECT", "CONVERT"]
        ),
        *records.object_fields(Admission),
        fields.indexed(Admission, "user", "Who made the request"),
        fields.Field(
            "allowed",
            "Whether the request was let through",
            _match_allowed,
            lambda prefix: _ALLOWED,
            choices=["true", "false"],
        ),
        owners.operator(Webhook, "webhook"),
        owners.cluster(Webhook, "webhook"),
        *records.time_fields(Admission, owners.deploys_through(Webhook, "webhook")),
    ],
    contains=_contains_word,
)
