"""Deploys: one row for each time that an operator started with a new revision.

A plain restart has a row too, if it changed any object.
"""

import re

from django.db import models

from controllers_app.models.managers import Operator
from core_app.scoping import ScopedModel

# Matches a digest of the source or of an image, or a commit's id. Titles leave such revisions out,
# because they mean nothing to a reader.
_HASH = re.compile(r"(sha256:|sha-)?(?!\d+$)[0-9a-f]{7,}|\d{12}")


class Deploy(ScopedModel):
    operator = models.ForeignKey(Operator, models.CASCADE, related_name="deploys")
    revision = models.TextField()
    previous_revision = models.TextField(null=True)  # noqa: DJ001 - none for the first
    at = models.DateTimeField()  # When a manager of this revision began to lead.
    # Maps "controllers", "webhooks" and "gates" to the settings of each one, by name.
    registry = models.JSONField()
    changes = models.JSONField()  # What differs from the previous deploy's registry.
    figures = models.JSONField(null=True)  # The stats before and after it, once they are final.
    # Whether it has the same revision and settings as the previous deploy.
    is_restart = models.BooleanField(default=False)
    summary = models.JSONField(null=True)  # A copy of its `Summary`, which may be out of date.

    class Meta:
        default_permissions = ()
        ordering = ["-at", "-id"]
        indexes = [models.Index(fields=["at", "id"], name="deploy_time")]

    def __str__(self) -> str:
        return f"{self.operator} {self.revision}"

    @property
    def title(self) -> str:
        """What happened, in words. The title names the revision only if it is not a hash."""
        is_named = not _HASH.fullmatch(self.revision)
        if self.previous_revision is None:
            return f"First recorded start of {self.operator}" + f" {self.revision}" * is_named
        if self.is_restart:
            return f"{self.operator} restarted"
        if self.previous_revision == self.revision:
            return f"{self.operator} restarted with new settings"
        return f"{self.operator} updated to {self.revision if is_named else 'a new build'}"
