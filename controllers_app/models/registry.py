"""The controllers and conflicts of operators. Rows outlast restarts, so their ids are stable."""

from typing import ClassVar, Literal, Self

from django.conf import settings
from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from controllers_app.models.managers import Operator
from core_app.scoping import ScopedManager, ScopedModel
from core_app.validation import ActionError, UnsupportedAction
from pilothouse.reports.requests import NO_RECONCILE_FOR_KOPF


class ControllerQuerySet(models.QuerySet["Controller"]):
    def current(self) -> Self:
        return self.filter(removed_at=None).select_related("operator")

    def hosted(self) -> Self:
        """Keep the controllers that a Pilothouse manager runs, and leave out scraped ones."""
        return self.filter(operator__scrape_target=None)

    def counted(self) -> Self:
        """Keep the controllers that count in totals. Removed, refused and scraped ones do not."""
        return self.current().hosted().filter(key=F("name"))

    def listed(self) -> Self:
        """Keep registered controllers, and removed ones that still have history or a pause."""
        recent = Q(
            removed_at__gt=timezone.now() - settings.RETENTION, key=F("name"), forgotten=False
        )
        paused = Controller.objects.filter(pauses__isnull=False, pauses__ended_at=None)
        return self.filter(Q(removed_at=None) | recent | Q(pk__in=paused)).select_related(
            "operator"
        )


ControllerManager = ScopedManager.from_queryset(ControllerQuerySet)


class Controller(ScopedModel):
    operator = models.ForeignKey(Operator, models.CASCADE, related_name="controllers")
    key = models.TextField()  # The name, or "name#2" for a second controller with that name.
    name = models.TextField()
    api_version = models.TextField(default="")
    kind = models.TextField(default="")
    source = models.TextField(default="")
    handler = models.TextField(default="")
    handlers = models.JSONField(default=list)  # A list of `KopfHandlerInfo`.
    watches = models.JSONField(default=list)  # A list of `WatchedKind`.
    workers = models.IntegerField(default=0)
    timeout = models.FloatField(null=True)
    period = models.FloatField(null=True)
    removed_at = models.DateTimeField(null=True)
    forgotten = models.BooleanField(default=False)
    # The number of stored runs that raised an unexpected exception.
    panics = models.BigIntegerField(default=0)
    # When the latest full round of judging its objects began.
    round_at = models.DateTimeField(null=True, editable=False)

    objects: ClassVar["ControllerManager[Self]"] = ControllerManager()

    class Meta:
        ordering = ["name", "id"]
        constraints = [models.UniqueConstraint(fields=["operator", "key"], name="controller_key")]
        permissions = [
            ("pause_controller", "Can pause a controller"),
            ("resume_controller", "Can resume a controller"),
            ("reconcile_controller", "Can ask for a reconcile"),
            ("forget_controller", "Can forget a controller, manager or operator that is gone"),
        ]

    def __str__(self) -> str:
        return self.name

    @property
    def refused(self) -> bool:
        """Whether it never runs, because another controller registered its name first."""
        return self.key != self.name

    @property
    def scraped(self) -> bool:
        return self.operator.scraped

    @property
    def runs_kopf(self) -> bool:
        return bool(self.handlers)

    @property
    def can_pause(self) -> bool:
        return self.why_unsupported("pause") is None

    @property
    def can_reconcile(self) -> bool:
        return self.why_unsupported("reconcile") is None

    def why_unsupported(self, action: Literal["pause", "reconcile"]) -> ActionError | None:
        """Return the error to raise if this kind of controller does not support the action."""
        if self.scraped:
            return UnsupportedAction(
                "controller",
                f"{self} runs elsewhere, and Pilothouse only reads its metrics, so it can "
                "neither pause nor run it. To stop it, scale its Deployment to zero.",
            )
        if self.refused:
            return ActionError("controller", f"This {self} lost a name clash, and never runs.")
        if self.runs_kopf and action == "reconcile":
            return UnsupportedAction("controller", NO_RECONCILE_FOR_KOPF)
        return None


class Conflict(ScopedModel):
    class Severity(models.TextChoices):
        ERROR = "error"
        WARNING = "warning"
        INFO = "info"

    operator = models.ForeignKey(Operator, models.CASCADE, related_name="conflicts")
    code = models.TextField()
    subject = models.TextField()
    # It tells apart the conflicts that have the same code and subject.
    occurrence = models.IntegerField(default=1)
    severity = models.TextField(choices=Severity)
    claimants = models.JSONField(default=list)  # A list of `Claimant`.
    message = models.TextField()
    fix = models.TextField()

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                fields=["operator", "code", "subject", "occurrence"], name="conflict_key"
            )
        ]

    def __str__(self) -> str:
        return f"{self.code}: {self.subject}"
