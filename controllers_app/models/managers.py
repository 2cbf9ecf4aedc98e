"""Operators, the processes that run them, and what has arrived from each process."""

from django.db import models
from django.utils import timezone

from core_app.scoping import Owned


class Operator(Owned):
    OPERATOR = "name"

    name = models.TextField(unique=True)
    # Goes up with every pause, resume and reconcile request, so managers poll this one number.
    revision = models.BigIntegerField(default=0)
    # Which snapshot the controller, webhook and conflict rows were last written from.
    registry_digest = models.TextField(default="")
    registry_at = models.DateTimeField(null=True)
    # When it was forgotten, or another operator took over its data folder. A new start clears it.
    retired_at = models.DateTimeField(null=True)
    kinds = models.JSONField(default=list, db_default=[])  # of KindNames, from all its managers
    # Set if it runs elsewhere, and this other operator's manager reads its metrics.
    scraped_by = models.ForeignKey("self", models.SET_NULL, null=True, related_name="scraped")

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Manager(Owned):
    """One run of a manager process. It writes this row itself, with no broker in between."""

    class Exit(models.TextChoices):
        CLEAN = "clean"
        REPLACED = "replaced"  # it never said so, but another manager has taken its place
        FORGOTTEN = "forgotten"  # it went silent, and a person has said that it is gone

    operator = models.ForeignKey(Operator, models.CASCADE, related_name="managers")
    identity = models.TextField(unique=True)
    # Names the data folder, which only one manager at a time can hold.
    home = models.TextField(default="")
    started_at = models.DateTimeField()
    last_seen = models.DateTimeField()
    exit = models.TextField(choices=Exit, default="")
    leader = models.BooleanField(default=False)
    leader_elect = models.BooleanField(default=False)
    lease = models.TextField(default="", db_default="")  # the uid of the Lease that it competes for
    blocked = models.BooleanField(default=False)  # its event loop does not answer

    # It obeys every pause up to this revision of the operator, though the runs in `draining`
    # (lists of RunningKey, by pause id) began earlier and are still under way.
    revision = models.BigIntegerField(default=0)
    draining = models.JSONField(default=dict)

    broker_error = models.TextField(default="")
    records_pending = models.BigIntegerField(default=0)
    pending_since = models.DateTimeField(null=True)
    records_dropped = models.BigIntegerField(default=0)
    first_dropped_at = models.DateTimeField(null=True)
    last_dropped_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-started_at", "-id"]

    def __str__(self) -> str:
        return self.identity


class Feed(Owned):
    """What the Celery workers have stored from one manager."""

    OPERATOR = "manager__operator__name"

    manager = models.OneToOneField(Manager, models.CASCADE, primary_key=True, related_name="feed")
    snapshot = models.JSONField(null=True)
    snapshot_at = models.DateTimeField(null=True)
    # Since when it has been leading and at work, and so able to find what is wrong.
    diagnosing_since = models.DateTimeField(null=True)
    # Batches are numbered from 1. All up to `stored_through` are in, and those in `stored_beyond`.
    stored_through = models.BigIntegerField(default=0)
    stored_beyond = models.JSONField(default=list)
    records_set_aside = models.BigIntegerField(default=0)

    class Meta:
        default_permissions = ()

    def has(self, sequence: int) -> bool:
        return sequence <= self.stored_through or sequence in self.stored_beyond


class SetAsideBatch(Owned):
    """A batch that can never be stored, kept for whoever wants to know why."""

    OPERATOR = "manager__operator__name"

    manager = models.ForeignKey(Manager, models.CASCADE, related_name="set_aside")
    sequence = models.BigIntegerField()
    at = models.DateTimeField()
    records = models.IntegerField()
    error = models.TextField()
    payload = models.TextField()  # holds logs, so viewers must not see it

    class Meta:
        default_permissions = ()
        ordering = ["-at", "-id"]
        verbose_name_plural = "set-aside batches"


class Inquiry(Owned):
    """A question for an operator's leader, which writes its reply here. It lasts for seconds."""

    operator = models.ForeignKey(Operator, models.CASCADE, related_name="+", db_index=False)
    asked_at = models.DateTimeField(default=timezone.now)
    question = models.JSONField()  # a Question
    reply = models.JSONField(null=True)  # a Reply

    class Meta:
        default_permissions = ()
