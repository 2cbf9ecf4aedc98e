"""Each time that a manager began to lead, and what it changed without being asked."""

from datetime import datetime, timedelta

from django.db import models

from controllers_app.models.managers import Operator
from controllers_app.models.registry import Controller
from core_app.scoping import ScopedModel

FIRST_HOUR = timedelta(hours=1)  # Routine runs count as part of a start for this long.


class Start(ScopedModel):
    """The period during which one manager leads. Its first snapshot or change creates the row."""

    operator = models.ForeignKey(Operator, models.CASCADE, related_name="starts", db_index=False)
    at = models.DateTimeField()  # This is `leading_since` in its snapshots and records.
    # `revision` and `manager_identity` are empty until a snapshot of this leader is stored.
    revision = models.TextField(default="")
    manager_identity = models.TextField(default="")

    change_count = models.BigIntegerField(default=0)  # It includes changes that were pruned.
    last_startup_write_at = models.DateTimeField(null=True)
    # The next four columns each record a way in which the stored changes may be incomplete.
    unknown_writes = models.BigIntegerField(default=0)
    omitted_writes = models.BigIntegerField(default=0)
    is_full = models.BooleanField(default=False)
    has_gap = models.BooleanField(default=False)
    is_settled = models.BooleanField(default=False)  # Whether `has_gap` is final.

    # Each of these maps a health to a number of objects, and is null if that is unknown.
    health_before = models.JSONField(null=True)  # The previous leader's `last_health`.
    health_after = models.JSONField(null=True)  # The last complete count up to `followed_until`.
    last_health = models.JSONField(null=True)

    class Meta:
        default_permissions = ()
        ordering = ["at"]
        constraints = [models.UniqueConstraint(fields=["operator", "at"], name="start_key")]

    def __str__(self) -> str:
        return f"start {self.pk}"

    @property
    def followed_until(self) -> datetime:
        """When the start's effects count as over. A pause that delays its writes moves this."""
        return (self.last_startup_write_at or self.at) + FIRST_HOUR


class StartChange(ScopedModel):
    """One distinct change that a start's runs made, though no edit asked for them."""

    OPERATOR_LOOKUP = "controller__operator__name"

    start = models.ForeignKey(Start, models.CASCADE, related_name="changes", db_index=False)
    controller = models.ForeignKey(Controller, models.CASCADE, related_name="+")
    # A hash of the change without `at`, so that the unique key is short.
    digest = models.TextField()
    at = models.DateTimeField()  # The start of a run that made the change.
    owner = models.TextField()  # The reconciled object, as `namespace/name`.
    # The columns from here to `restarts_pods` are the fields of `ObjectChange`.
    verb = models.TextField()
    api_version = models.TextField()
    kind = models.TextField()
    namespace = models.TextField()
    name = models.TextField()
    paths = models.JSONField()
    restarts_pods = models.BooleanField()
    has_more_paths = models.BooleanField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["start", "digest"], name="start_change_key")]

    def __str__(self) -> str:
        return f"change {self.pk}"
