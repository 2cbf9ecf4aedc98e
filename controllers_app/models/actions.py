"""Pauses, reconcile requests and the audit log."""

from collections.abc import Sequence
from datetime import datetime
from typing import ClassVar, Self

from django.db import models
from django.db.models import Q
from django.utils import timezone

from controllers_app.models.managers import Operator
from controllers_app.models.registry import Controller
from core_app.database import any_of
from core_app.scoping import ScopedManager, ScopedModel
from pilothouse.reports.pauses import PauseScope


class ObjectScope(ScopedModel):
    """Selects one object if `name` is set, else one namespace if that is set, else every object."""

    namespace = models.TextField(default="")
    name = models.TextField(default="")

    class Meta:
        abstract = True

    @property
    def scope(self) -> str:
        if self.name:
            return f"{self.namespace}/{self.name}" if self.namespace else self.name
        return f"namespace {self.namespace}" if self.namespace else "every object"

    @property
    def is_every_object(self) -> bool:
        return not (self.namespace or self.name)

    def overlaps(self, other: "ObjectScope") -> bool:
        pairs = (self.namespace, other.namespace), (self.name, other.name)
        return all(mine == theirs or not (mine and theirs) for mine, theirs in pairs)


class PauseQuerySet(models.QuerySet["Pause"]):
    def active(self, now: datetime | None = None) -> Self:
        """Keep the pauses in force. This is the SQL form of `PauseScope.has_expired`."""
        unexpired = Q(expires_at=None) | Q(expires_at__gt=now or timezone.now())
        return self.filter(unexpired, ended_at=None)

    def of_operator(self, name: str) -> Self:
        """Keep the named operator's pauses, on any of its clusters."""
        named = self.filter(controller__operator__name=name)
        return named.select_related("controller__operator__cluster")

    def active_since(self, moment: datetime) -> Self:
        """Keep the pauses that are in force, or that ended after this moment."""
        unexpired = Q(expires_at=None) | Q(expires_at__gt=moment)
        return self.filter(unexpired, Q(ended_at=None) | Q(ended_at__gt=moment))

    def holding(self, operator: Operator, key: str, since: datetime | None = None) -> list["Pause"]:
        """Return the pauses in force on the operator's controller with that key.

        With `since`, the pauses that ended after that moment are returned too.
        """
        active = self.active_since(since) if since else self.active()
        named = active.of_operator(operator.name).filter(controller__key=key)
        return [pause for pause in named if pause.reaches(operator)]


PauseManager = ScopedManager.from_queryset(PauseQuerySet)


class Pause(ObjectScope):
    OPERATOR_LOOKUP = "controller__operator__name"
    BY_CANARY = "canary"

    controller = models.ForeignKey(Controller, models.CASCADE, related_name="pauses")
    # If true, the controller is paused on every cluster that its operator runs on, now or later.
    all_clusters = models.BooleanField(default=True)
    reason = models.TextField()
    by = models.TextField()  # The user's name is copied, so that it outlasts the account.
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True)
    revision = models.BigIntegerField()  # The `Operator.revision` that added this pause.
    ended_at = models.DateTimeField(null=True)
    ended_by = models.TextField(default="")  # It stays empty if the pause expired.

    objects: ClassVar["PauseManager[Self]"] = PauseManager()

    class Meta:
        ordering = ["-created_at", "-id"]
        indexes = [models.Index(fields=["ended_at"], name="pause_ended")]

    def __str__(self) -> str:
        return f"pause {self.pk} of {self.scope}"

    @property
    def cluster(self) -> str | None:
        return None if self.all_clusters else self.controller.operator.cluster_name

    @property
    def where(self) -> str:
        """A phrase such as " on east", to follow the scope. It is empty with only one cluster."""
        if not self.all_clusters:
            return f" on {self.cluster}"
        return " on every cluster" if self.controller.cluster_label else ""

    def reaches(self, operator: Operator) -> bool:
        """Return whether the pause holds on this operator's cluster. No other code decides that.

        A pause for one cluster also holds on any cluster that may be the same one.
        """
        own = self.controller.operator
        return own.name == operator.name and (
            self.all_clusters or own.pk == operator.pk or operator.may_share_cluster(own)
        )

    def covers(self, namespace: str, name: str) -> bool:
        return self.for_manager().covers(namespace, name)

    def for_manager(self) -> PauseScope:
        expires_at = self.expires_at.timestamp() if self.expires_at else None
        scope = self.controller.name, self.namespace, self.name
        is_canary = self.by == self.BY_CANARY and self.is_every_object
        return PauseScope(self.pk, *scope, expires_at, self.created_at.timestamp(), is_canary)


class ReconcileRequest(ObjectScope):
    """A "reconcile now" that the leading manager has yet to pick up."""

    OPERATOR_LOOKUP = "controller__operator__name"

    controller = models.ForeignKey(Controller, models.CASCADE, related_name="+", db_index=False)
    entry = models.ForeignKey("AuditEntry", models.SET_NULL, null=True, related_name="+")

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["controller", "namespace", "name"], name="reconcile_request_key"
            )
        ]


class AuditEntry(ObjectScope):
    OPERATOR_LOOKUP = "operator_name"
    SYSTEM = "(pilothouse)"  # A user name cannot contain brackets.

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
        CREATE_ACCOUNT = "create-account"  # An account is a user or a group.
        CHANGE_ACCOUNT = "change-account"
        DELETE_ACCOUNT = "delete-account"
        GRANT = "grant"
        REVOKE_GRANT = "revoke-grant"

    at = models.DateTimeField(default=timezone.now)
    by = models.TextField()
    action = models.TextField(choices=Action)
    target = models.TextField()  # What was acted on, under the name that it had at the time.
    reason = models.TextField(default="")
    operator_name = models.TextField(default="")  # It is empty for accounts and tokens.
    controller = models.ForeignKey(Controller, models.SET_NULL, null=True, related_name="audit")
    pause = models.ForeignKey(Pause, models.SET_NULL, null=True, related_name="audit")
    # When the pause, acknowledgement or token expires.
    expires_at = models.DateTimeField(null=True)
    detail = models.TextField(default="")  # What changed, or why a reconcile queued nothing.
    queued = models.BigIntegerField(null=True)  # The number of objects that a reconcile queued.

    class Meta:
        ordering = ["-at", "-id"]
        indexes = [models.Index(fields=["at", "id"], name="audit_time")]
        verbose_name_plural = "audit entries"

    def __str__(self) -> str:
        return f"{self.by}: {self.action} {self.target}"

    @staticmethod
    def about(controllers: Sequence[Controller]) -> Q:
        """Match these controllers' entries, including all-cluster pauses set from any cluster."""
        namesakes = (Q(operator_name=c.operator_name, controller__key=c.key) for c in controllers)
        anywhere = any_of(namesakes) & Q(pause__all_clusters=True)
        return Q(controller__in=controllers) | anywhere
