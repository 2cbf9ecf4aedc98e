"""Stores what each receiver has been told, and the results of its deliveries, but not its URL."""

from datetime import timedelta
from typing import ClassVar, Literal, Self

from django.db import models
from django.urls import reverse
from django.utils import timezone

# Each worker keeps setting `seen_at` on the receivers that it is configured with. A receiver that
# has not been seen for this long is unused.
UNUSED_AFTER = timedelta(minutes=2)
FORGOTTEN_AFTER = timedelta(days=7)

State = Literal["working", "failing", "untried", "unused"]


class ReceiverStatusQuerySet(models.QuerySet["ReceiverStatus"]):
    def in_use(self) -> Self:
        return self.filter(seen_at__gt=timezone.now() - UNUSED_AFTER)

    def listed(self) -> Self:
        """Return the receivers that pages show, each with its number of waiting notices."""
        return (
            self.filter(seen_at__gt=timezone.now() - FORGOTTEN_AFTER)
            .annotate(waiting=models.Count("notices", filter=models.Q(notices__due__gt="")))
            .prefetch_related("deliveries")
            .order_by("position", "-seen_at")
        )


ReceiverStatusManager = models.Manager.from_queryset(ReceiverStatusQuerySet)


class ReceiverStatus(models.Model):
    """One URL of PILOTHOUSE_NOTIFY."""

    digest = models.TextField(unique=True)
    position = models.IntegerField()
    service = models.TextField()
    seen_at = models.DateTimeField()  # When a worker last had the URL in PILOTHOUSE_NOTIFY.

    # No worker may start a delivery before this time. A worker that starts a delivery moves the
    # time ahead, as its lease. After a failure, this is the time of the retry.
    held_until = models.DateTimeField()
    delivered_at = models.DateTimeField(null=True)
    # The next three fields describe the failures since the last successful delivery.
    failures = models.IntegerField(default=0)
    failing_since = models.DateTimeField(null=True)
    last_error = models.TextField(default="")

    objects: ClassVar["ReceiverStatusManager[Self]"] = ReceiverStatusManager()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"receiver {self.position} ({self.service})"

    def get_absolute_url(self) -> str:
        return f"{reverse('notifications')}#receiver-{self.pk}"

    @property
    def state(self) -> State:
        if timezone.now() - self.seen_at >= UNUSED_AFTER:
            return "unused"
        if self.failures:
            return "failing"
        return "working" if self.delivered_at else "untried"


class Notice(models.Model):
    """What one receiver knows of one finding. It is deleted once the finding's end is delivered."""

    class Due(models.TextChoices):
        NOTHING = ""
        OPENING = "opening"
        END = "end"

    receiver = models.ForeignKey(ReceiverStatus, models.CASCADE, related_name="notices")
    # `finding_id` is not a foreign key, and `facts` is a copy, so that a message can still be sent
    # after its finding is pruned.
    finding_id = models.BigIntegerField()
    facts = models.JSONField()  # A `wording.Facts`.

    due = models.TextField(choices=Due, default=Due.NOTHING)
    due_at = models.DateTimeField()
    is_announced = models.BooleanField(default=False)
    # True if the finding was acknowledged after this notice was created. When the acknowledgement
    # ends, the finding is announced again.
    is_silenced = models.BooleanField(default=False)
    # The key that the findings of one opening message share. It is set before the first attempt.
    incident = models.TextField(default="")

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["receiver", "finding_id"], name="notice_key")
        ]


class Delivery(models.Model):
    """One of a receiver's latest messages. A retry replaces the attempt that failed."""

    receiver = models.ForeignKey(ReceiverStatus, models.CASCADE, related_name="deliveries")
    at = models.DateTimeField()
    title = models.TextField()
    attempts = models.IntegerField()
    error = models.TextField(default="")

    class Meta:
        default_permissions = ()
        ordering = ["-id"]
