"""What operators have registered. Rows outlast restarts, so their ids are stable."""

from typing import ClassVar, Self

from django.conf import settings
from django.db import models
from django.db.models import F, Q
from django.utils import timezone

from controllers_app.models.managers import Operator
from core_app.scoping import ScopedManager, ScopedModel


class ControllerQuerySet(models.QuerySet["Controller"]):
    def current(self) -> Self:
        return self.filter(removed_at=None).select_related("operator")

    def hosted(self) -> Self:
        """Those that a manager runs, and so has records of."""
        return self.filter(operator__scraped_by=None)

    def listed(self) -> Self:
        """All that are registered, and removed ones while their history or a pause lasts."""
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
    key = models.TextField()  # the name, or "name#2" for a refused claimant of it
    name = models.TextField()
    api_version = models.TextField(default="")
    kind = models.TextField(default="")
    source = models.TextField(default="")
    handler = models.TextField(default="")
    handlers = models.JSONField(default=list)  # of KopfHandlerInfo
    watches = models.JSONField(default=list)  # of WatchedKind
    workers = models.IntegerField(default=0)
    timeout = models.FloatField(null=True)
    period = models.FloatField(null=True)
    removed_at = models.DateTimeField(null=True)
    forgotten = models.BooleanField(default=False)
    panics = models.BigIntegerField(default=0)  # runs ever stored that raised unexpectedly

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
        return self.key != self.name

    @property
    def scraped(self) -> bool:
        return self.operator.scraped_by_id is not None

    @property
    def runs_kopf(self) -> bool:
        return bool(self.handlers)


class Conflict(ScopedModel):
    class Severity(models.TextChoices):
        ERROR = "error"
        WARNING = "warning"
        INFO = "info"

    operator = models.ForeignKey(Operator, models.CASCADE, related_name="conflicts")
    code = models.TextField()
    subject = models.TextField()
    occurrence = models.IntegerField(default=1)  # tells apart those with one code and subject
    severity = models.TextField(choices=Severity)
    claimants = models.JSONField(default=list)  # of Claimant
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
