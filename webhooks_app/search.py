"""The search over admissions."""

from collections.abc import Sequence

from django.db.models import Q

from controllers_app.search import owners
from core_app.search import fields, records
from core_app.search.language import Search
from webhooks_app.models import Admission, Webhook

_ALLOWED = {"true": ["allowed", "patched", "ignored"], "false": ["denied", "error"]}


def _match_allowed(values: Sequence[str]) -> Q:
    """Return the condition for `allowed`, with a filter by outcome so that an index can serve it.

    The outcome `unanswered` is always included, because such a call may have either value.
    """
    outcomes = [outcome for value in values for outcome in _ALLOWED[value]]
    wanted = [value == "true" for value in values]
    return Q(outcome__in=[*outcomes, "unanswered"], allowed__in=wanted)


ADMISSION_SEARCH = Search(
    model=Admission,
    fields=[
        fields.Field(
            "path",
            "The webhook's path",
            lambda values: fields.related_to(Webhook, "webhook", fields.any_case("path", values)),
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
        *records.time_fields(Admission, owners.latest_deploys(Webhook, "webhook")),
    ],
    owners_named=lambda word: Q(path__iexact=word),
)
