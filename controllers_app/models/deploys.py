"""Each time that an operator began to run as a new revision."""

from django.db import models

from controllers_app.models.managers import Operator
from core_app.scoping import ScopedModel


class Deploy(ScopedModel):
    operator = models.ForeignKey(Operator, models.CASCADE, related_name="deploys")
    revision = models.TextField()
    previous_revision = models.TextField(null=True)  # noqa: DJ001 - none for the first
    at = models.DateTimeField()  # when a manager of this revision began to lead
    # For each of controllers, webhooks and gates: every one's settings, by its name.
    registry = models.JSONField()
    changes = models.JSONField()  # of Changes, for the same three
    figures = models.JSONField(null=True)  # before and after, once they can no longer change

    class Meta:
        default_permissions = ()
        ordering = ["-at", "-id"]
        indexes = [models.Index(fields=["at", "id"], name="deploy_time")]

    def __str__(self) -> str:
        return f"{self.operator} {self.revision}"
