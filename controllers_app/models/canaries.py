"""The revisions that an operator has run, and what each controller's canary has let through."""

from django.db import models
from django.utils import timezone

from controllers_app.models.actions import Pause
from controllers_app.models.managers import Operator
from core_app.scoping import ScopedModel


class CodeRevision(ScopedModel):
    """The leading manager writes it directly. A `Deploy` row comes through Celery, and may lag."""

    operator = models.ForeignKey(Operator, models.CASCADE, related_name="code_revisions")
    name = models.TextField()
    led_at = models.DateTimeField()  # when a manager of this revision last began to lead
    is_accepted = models.BooleanField(default=False)  # It has run without `--canary`.

    class Meta:
        default_permissions = ()
        ordering = ["-led_at", "-id"]
        constraints = [
            models.UniqueConstraint(fields=["operator", "name"], name="code_revision_key")
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def is_current(self) -> bool:
        return self.operator.code_revisions.first() == self


class Canary(ScopedModel):
    OPERATOR_LOOKUP = "revision__operator__name"

    revision = models.ForeignKey(CodeRevision, models.CASCADE, related_name="canaries")
    controller = models.TextField()  # the controller's key
    # The namespace and name of each object whose children the revision was allowed to change.
    counted = models.JSONField(default=list)
    first_counted_at = models.DateTimeField(null=True)
    has_seen_all = models.BooleanField(default=False)  # It has reconciled every object.
    pause = models.ForeignKey(Pause, models.SET_NULL, null=True, related_name="canaries")
    accepted_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
        verbose_name_plural = "canaries"
        constraints = [
            models.UniqueConstraint(fields=["revision", "controller"], name="canary_key")
        ]

    def __str__(self) -> str:
        return f"canary of {self.controller} at {self.revision}"

    def end_with_resume(self) -> None:
        """Accept the revision. If another has replaced it, let its next deploy count afresh."""
        if self.revision.is_current:
            self.accepted_at = timezone.now()
            self.save(update_fields=["accepted_at"])
        else:
            self.delete()
