"""Deploys: one row for each time that an operator started with a new revision."""

from django.db import models

from controllers_app.models.managers import Operator
from core_app.scoping import ScopedModel


class Deploy(ScopedModel):
    operator = models.ForeignKey(Operator, models.CASCADE, related_name="deploys")
    revision = models.TextField()
    previous_revision = models.TextField(null=True)  # noqa: DJ001 - none for the first
    at = models.DateTimeField()  # when a manager of this revision began to lead
    # Maps "controllers", "webhooks" and "gates" to the settings of each one, by name.
    registry = models.JSONField()
    changes = models.JSONField()  # what differs from the previous deploy's registry
    figures = models.JSONField(null=True)  # the stats before and after it, once they are final

    class Meta:
        default_permissions = ()
        ordering = ["-at", "-id"]
        indexes = [models.Index(fields=["at", "id"], name="deploy_time")]

    def __str__(self) -> str:
        return f"{self.operator} {self.revision}"
