"""The revisions that an operator has run, and what each controller's canary has let through."""

from django.db import models
from django.utils import timezone

from controllers_app.models.actions import Pause
from controllers_app.models.managers import Operator
from core_app.scoping import ScopedModel


class CodeRevision(ScopedModel):
    """A revision of an operator's code that has led on one cluster.

    The leading manager writes this row directly. Canaries cannot use `Deploy` rows, because those
    come through Celery and may be late.
    """

    operator = models.ForeignKey(Operator, models.CASCADE, related_name="code_revisions")
    name = models.TextField()
    led_at = models.DateTimeField()  # When a manager of this revision last began to lead.
    is_accepted = models.BooleanField(default=False)  # Whether it has run without `--canary`.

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
    """The objects that one controller of a new revision has been allowed to change."""

    OPERATOR_LOOKUP = "revision__operator__name"

    revision = models.ForeignKey(CodeRevision, models.CASCADE, related_name="canaries")
    controller = models.TextField()  # The controller's key.
    # The namespace and name of each object whose children the revision was allowed to change.
    counted = models.JSONField(default=list)
    first_counted_at = models.DateTimeField(null=True)
    has_seen_all = models.BooleanField(default=False)  # Whether it has reconciled every object.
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
        """End the canary after its pause was resumed, which accepts the revision.

        If another revision has taken over, the canary is deleted instead. A later deploy of this
        revision then counts from zero.
        """
        if self.revision.is_current:
            self.accepted_at = timezone.now()
            self.save(update_fields=["accepted_at"])
        else:
            self.delete()
