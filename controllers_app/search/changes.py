"""Searching the changes to observed objects."""

from django.db.models import Q

from controllers_app.models import Change, ObservedKind
from controllers_app.search import owners
from core_app.scoping import OperatorSet
from core_app.search import fields, records
from core_app.search.language import Search


def _contains_word(word: str, logs: OperatorSet) -> Q:
    found = records.about_object(word) | Q(writer__iexact=word)
    return found | Q(paths__icontains=records.as_json(word)[1:-1])


CHANGE_SEARCH = Search(
    rows=lambda: Change.objects.prefetch_related("observed__operator"),
    fields=[
        fields.Field(
            "type",
            "What happened to the object",
            lambda values: Q(outcome__in=values),
            lambda prefix: Change.Type.values,
            Change.Type.values,
        ),
        *records.object_fields(Change),
        fields.indexed(Change, "writer", "The field manager that made the change"),
        owners.operator(ObservedKind, "observed"),
        owners.cluster(ObservedKind, "observed"),
        *records.time_fields(Change, owners.deploys_through(ObservedKind, "observed")),
    ],
    contains=_contains_word,
)
