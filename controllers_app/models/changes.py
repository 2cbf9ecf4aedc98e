"""The kinds that managers observe, and a row for each change to an object of those kinds."""

from django.db import models

from controllers_app.models.managers import Operator
from core_app.history.search_columns import SearchedFields
from core_app.history.tables import NEWEST_FIRST, Record, history_indexes
from core_app.scoping import ScopedModel


class ObservedKind(ScopedModel):
    operator = models.ForeignKey(Operator, models.CASCADE, related_name="observed_kinds")
    api_version = models.TextField()
    kind = models.TextField()
    # When the latest full round of judging its objects began.
    round_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["operator", "api_version", "kind"], name="observed_kind_key"
            )
        ]


class Change(Record):
    """A change to an observed object. It is searched and pruned like any other record."""

    OPERATOR_LOOKUP = "observed__operator__name"
    OWNER = "observed"
    CONTENT = ("paths", "writer", "conditions")
    SEARCHED = SearchedFields(
        text=["paths", "conditions"], values=["kind", "uid", "outcome", "writer"]
    )

    class Type(models.TextChoices):
        CREATED = "created"
        UPDATED = "updated"
        DELETED = "deleted"

    observed = models.ForeignKey(ObservedKind, models.CASCADE, related_name="+", db_index=False)
    outcome = models.TextField(choices=Type)
    writer = models.TextField(null=True)  # noqa: DJ001 - None if it is unknown
    paths_omitted = models.BigIntegerField()
    paths = models.JSONField()
    owner = models.JSONField()  # An `Identity`, or an empty object if it has no owner.
    # The Conditions whose status or reason changed. It is None if there are none, so that adding
    # the column rewrote no row.
    conditions = models.JSONField(null=True)

    class Meta:
        default_permissions = ()
        ordering = NEWEST_FIRST
        indexes = history_indexes("change", "observed", "writer")
