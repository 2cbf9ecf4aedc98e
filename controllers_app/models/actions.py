"""What people have asked for: pauses, reconciles, and the audit log of it all."""

from datetime import datetime
from typing import ClassVar, Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from controllers_app.models.registry import Controller
from core_app.scoping import Owned, ScopedManager
from pilothouse.reports.pauses import PauseScope


class Scoped(Owned):
    """Covers one object if it has a name, else one namespace if it has that, else everything."""

    namespace = models.TextField(default="")
    name = models.TextField(default="")

    class Meta:
        abstract = True

    @property
    def scope(self) -> str:
        if self.name:
            return f"{self.namespace}/{self.name}" if self.namespace else self.name
        return f"namespace {self.namespace}" if self.namespace else "every object"

    def overlaps(self, other: "Scoped") -> bool:
        pairs = (self.namespace, other.namespace), (self.name, other.name)
        return all(mine == theirs or not (mine and theirs) for mine, theirs in pairs)


class PauseQuerySet(models.QuerySet["Pause"]):
    def active(self, now: datetime | None = None) -> Self:
        unexpired = Q(expires_at=None) | Q(expires_at__gt=now or timezone.now())
        return self.filter(unexpired, ended_at=None)


PauseManager = ScopedManager.from_queryset(PauseQuerySet)


class Pause(Scoped):
    OPERATOR = "controller__operator__name"

    controller = models.ForeignKey(Controller, models.CASCADE, related_name="pauses")
    reason = models.TextField()
    by = models.TextField()  # a copy of the user's name, which outlasts the user
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True)
    revision = models.BigIntegerField()  # the operator's, as of this pause
    ended_at = models.DateTimeField(null=True)
    ended_by = models.TextField(default="")  # empty if it expired

    objects: ClassVar["PauseManager[Self]"] = PauseManager()

    class Meta:
        ordering = ["-created_at", "-id"]
        indexes = [models.Index(fields=["ended_at"], name="pause_ended")]

    def __str__(self) -> str:
        return f"pause {self.pk} of {self.scope}"

    def covers(self, namespace: str, name: str) -> bool:
        return PauseScope(self.pk, "", self.namespace, self.name).covers(namespace, name)

    def for_manager(self) -> PauseScope:
        expires_at = self.expires_at.timestamp() if self.expires_at else None
        scope = self.controller.name, self.namespace, self.name
        return PauseScope(self.pk, *scope, expires_at, self.created_at.timestamp())


class ReconcileRequest(Scoped):
    """A "reconcile now" that the leading manager has yet to pick up."""

    OPERATOR = "controller__operator__name"

    controller = models.ForeignKey(Controller, models.CASCADE, related_name="+", db_index=False)
    entry = models.ForeignKey("AuditEntry", models.SET_NULL, null=True, related_name="+")

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["controller", "namespace", "name"], name="reconcile_request_key"
            )
        ]


class AuditEntry(Scoped):
    OPERATOR = "operator_name"
    SYSTEM = "(pilothouse)"  # no user name may hold brackets

    class Action(models.TextChoices):
        PAUSE = "pause"
        RESUME = "resume"
        EXPIRE = "expire"
        RESTORE = "restore"
        RECONCILE = "reconcile"
        FORGET = "forget"
        ACKNOWLEDGE = "acknowledge"
        UNACKNOWLEDGE = "unacknowledge"
        CREATE_TOKEN = "create-token"
        REVOKE_TOKEN = "revoke-token"
        CREATE_LOGIN_LINK = "create-login-link"
        CREATE_ACCOUNT = "create-account"  # of a user or a group, as are the next two
        CHANGE_ACCOUNT = "change-account"
        DELETE_ACCOUNT = "delete-account"
        GRANT = "grant"
        REVOKE_GRANT = "revoke-grant"

    at = models.DateTimeField(default=timezone.now)
    by = models.TextField()
    action = models.TextField(choices=Action)
    target = models.TextField()  # in words, as it was called at the time
    reason = models.TextField(default="")
    operator_name = models.TextField(default="", db_default="")  # empty for accounts and tokens
    controller = models.ForeignKey(Controller, models.SET_NULL, null=True, related_name="audit")
    pause = models.ForeignKey(Pause, models.SET_NULL, null=True, related_name="audit")
    expires_at = models.DateTimeField(null=True)  # of the pause, acknowledgement or token
    detail = models.TextField(
        default="", db_default=""
    )  # what changed, or why a reconcile queued nothing
    queued = models.BigIntegerField(null=True)  # objects, once a manager has taken up a reconcile

    class Meta:
        ordering = ["-at", "-id"]
        indexes = [models.Index(fields=["at", "id"], name="audit_time")]
        verbose_name_plural = "audit entries"

    def __str__(self) -> str:
        return f"{self.by}: {self.action} {self.target}"
