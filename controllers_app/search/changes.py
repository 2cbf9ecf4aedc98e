"""The search over the changes to observed objects."""

from django.db.models import Q

from controllers_app.models import Change, ObservedKind
from controllers_app.search import owners
from core_app.search import fields, records
from core_app.search.language import Search

CHANGE_SEARCH = Search(
    model=Change,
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
        *records.time_fields(Change, owners.latest_deploys(ObservedKind, "observed")),
    ],
)
