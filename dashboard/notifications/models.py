"""What each receiver has been told, and how its deliveries have gone. No URL is stored."""

from datetime import timedelta
from typing import ClassVar, Literal, Self

from django.db import models
from django.urls import reverse
from django.utils import timezone

# Workers mark the receivers that they have. One without a mark for this long is not in use.
UNUSED_AFTER = timedelta(minutes=2)
FORGOTTEN_AFTER = timedelta(days=7)

State = Literal["working", "failing", "untried", "unused"]


class ReceiverStatusQuerySet(models.QuerySet["ReceiverStatus"]):
    def in_use(self) -> Self:
        return self.filter(seen_at__gt=timezone.now() - UNUSED_AFTER)

    def listed(self) -> Self:
        """Keep the receivers that pages show, and count the findings that wait for each."""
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
    seen_at = models.DateTimeField()  # When a worker last had it in its variable.

    # No worker may start a delivery before this time. A worker that starts one moves the time
    # ahead, which is its lease. After a failure, it is the time of the retry.
    held_until = models.DateTimeField()
    delivered_at = models.DateTimeField(null=True)
    # These three describe the failures since the last delivery that worked.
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
    """What one receiver knows of one finding. It is deleted once the end has been delivered."""

    class Due(models.TextChoices):
        NOTHING = ""
        OPENING = "opening"
        END = "end"

    receiver = models.ForeignKey(ReceiverStatus, models.CASCADE, related_name="notices")
    # This is no foreign key, and `facts` is a copy, so that a message outlives a pruned finding.
    finding_id = models.BigIntegerField()
    facts = models.JSONField()  # of wording.Facts

    due = models.TextField(choices=Due, default=Due.NOTHING)
    due_at = models.DateTimeField()
    is_announced = models.BooleanField(default=False)
    # True if the finding was acknowledged after it became known. It is news again when that ends.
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
