"""Findings, open and resolved: one row for each period during which a problem lasted."""

import json
import re
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, ClassVar, Self

from django.db import models
from django.db.models import F, Q
from django.urls import reverse
from django.utils import timezone

from controllers_app.finding_codes import CODES, OUTAGES, WITH_STACKS
from controllers_app.models.clusters import Cluster
from controllers_app.models.finding_objects import Member, distinct_objects, pack, unpack
from controllers_app.models.managers import Operator, clusters
from controllers_app.models.registry import Controller
from core_app.scoping import ScopedManager, ScopedModel
from pilothouse.reports.findings import MAX_OBJECTS, MAX_OBJECTS_IN_ALL
from pilothouse.reports.records import Identity
from pilothouse.reports.snapshot import ObjectKey

STALE_AFTER = timedelta(seconds=20)
REOPEN_WITHIN = timedelta(minutes=15)
OBJECT_COLUMNS = ("keys", "former_keys", "groups")  # These are large, so lists defer them.


def about_objects(namespaces: Sequence[str] = (), names: Sequence[str] = ()) -> Q:
    """Match findings about an object that has one of the namespaces and one of the names."""
    namespace = f'"{_any_of(namespaces)}' if namespaces else ""
    name = f'{_any_of(names)}"' if names else ""
    return Q(keys__regex=f"{namespace}/{name}")


def name_controllers(controllers: Iterable[Controller]) -> str:
    """Name one or two controllers for a title, and count any more."""
    names = [str(each) for each in controllers]
    return " and ".join(names) if len(names) <= 2 else f"{len(names)} controllers"


def acknowledged_now() -> Q:
    unexpired = Q(acknowledged_until=None) | Q(acknowledged_until__gt=timezone.now())
    return Q(unexpired, acknowledged_at__isnull=False, resolved_at=None)


def _any_of(values: Sequence[str]) -> str:
    # SQLite stores JSON with non-ASCII characters escaped, and PostgreSQL stores them as they are.
    spellings = {json.dumps(v, ensure_ascii=plain)[1:-1] for v in values for plain in (True, False)}
    return f"(?:{'|'.join(map(re.escape, sorted(spellings)))})"


class FindingQuerySet(models.QuerySet["Finding"]):
    def open(self) -> Self:
        return self.filter(resolved_at=None)

    def resolved(self) -> Self:
        return self.exclude(resolved_at=None)

    def acknowledged(self) -> Self:
        return self.filter(acknowledged_now())

    def unacknowledged(self) -> Self:
        """Keep the findings that are open and not acknowledged."""
        return self.open().exclude(acknowledged_now())

    def reopenable(self, now: datetime) -> "Finding | None":
        """Return the finding that was resolved last, if that was recently enough to reopen it."""
        return self.filter(resolved_at__gt=now - REOPEN_WITHIN).order_by("resolved_at").last()

    def on_cluster(self, name: str) -> Self:
        """Keep the findings that affect the named cluster. An empty name keeps all."""
        if not name:
            return self
        everywhere = Q(operator=None, cluster=None)
        return self.filter(Q(operator__cluster__name=name) | Q(cluster__name=name) | everywhere)

    def with_owners(self) -> Self:
        return self.select_related("operator", "cluster").prefetch_related("controllers")

    def worst_first(self) -> Self:
        """Order open findings first, then errors before warnings. Defer the lists of objects."""
        resolved_last = F("resolved_at").desc(nulls_first=True)
        return (
            self.with_owners()
            .defer(*OBJECT_COLUMNS)
            .order_by(resolved_last, "severity", "-first_seen", "-id")
        )

    def by_urgency(self) -> list["Finding"]:
        """Return the findings in the order in which to read them.

        Within a severity, outages come first, because they may have caused the other findings. Next
        come the findings with the most objects.
        """

        def urgency(finding: Finding) -> tuple[bool, str, bool, int]:
            return finding.is_stale(), finding.severity, finding.code not in OUTAGES, -finding.count

        return sorted(self.worst_first(), key=urgency)


FindingManager = ScopedManager.from_queryset(FindingQuerySet)


class Finding(ScopedModel):
    class Severity(models.TextChoices):
        ERROR = "error"
        WARNING = "warning"

    # A finding with no operator is about its `cluster`, or else about the whole installation. Only
    # users who see all operators see it.
    operator = models.ForeignKey(
        Operator, models.CASCADE, null=True, related_name="findings", db_index=False
    )
    cluster = models.ForeignKey(
        Cluster, models.CASCADE, null=True, related_name="+", db_index=False
    )
    key = models.TextField()  # It identifies the cause across snapshots.
    code = models.TextField()
    severity = models.TextField(choices=Severity)
    controllers = models.ManyToManyField(Controller, related_name="findings")
    webhook = models.TextField(default="")  # The webhook's path.
    api_version = models.TextField(default="")
    kind = models.TextField(default="")
    # The number of its objects, including those that `keys` has no room for.
    count = models.BigIntegerField(default=0)

    first_seen = models.DateTimeField()
    last_seen = models.DateTimeField()
    resolved_at = models.DateTimeField(null=True)
    # True if it was closed although nothing saw the problem end. Another finding may have replaced
    # it, or its controller or operator may have gone.
    abandoned = models.BooleanField(default=False)
    reopened = models.IntegerField(default=0)
    reopened_at = models.DateTimeField(null=True)
    # The identity of the leader that last reported it. It is empty if only a standby has.
    reported_by = models.TextField(default="")

    paths = models.JSONField(default=list)
    writers = models.JSONField(default=list)
    pauses = models.JSONField(default=list)  # The ids of the pauses that hold it.
    # Only the dashboard's checks set `heading` and `link`. `link` is the path of a related page.
    heading = models.TextField(default="")
    link = models.TextField(default="")
    message = models.TextField()
    fix = models.TextField()
    snippet = models.TextField(default="")
    # The "namespace/name" of each object. They share a column so that 1,000 objects are one write.
    keys = models.JSONField(default=list)
    # The objects that have left it while it was open, and the highest that `count` has been.
    former_keys = models.JSONField(default=list)
    peak = models.BigIntegerField(default=0)
    peak_message = models.TextField(default="")  # The last `message` while `count` was highest.
    # Its current and former objects by controller and kind, as a list of `StoredGroup`. The `kind`
    # column holds the first group's kind.
    groups = models.JSONField(default=list)
    fingerprints = models.JSONField(default=list)  # They identify the cause after a restart.
    related = models.JSONField(default=list)  # A list of `Identity`.

    acknowledged_at = models.DateTimeField(null=True)
    acknowledged_until = models.DateTimeField(null=True)
    acknowledged_by = models.TextField(default="")
    acknowledged_reason = models.TextField(default="")
    # Its `count` and `severity` when it was acknowledged.
    acknowledged_count = models.BigIntegerField(default=0)
    acknowledged_severity = models.TextField(default="")

    objects: ClassVar["FindingManager[Self]"] = FindingManager()

    class Meta:
        ordering = ["-first_seen", "-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["operator", "key"], condition=Q(resolved_at=None), name="finding_open_key"
            )
        ]
        indexes = [
            models.Index(fields=["first_seen", "id"], name="finding_time"),
            models.Index(fields=["resolved_at"], name="finding_resolved"),
        ]
        permissions = [("acknowledge_finding", "Can acknowledge a finding")]

    def __init__(self, *args: Any, **fields: Any) -> None:
        super().__init__(*args, **fields)
        self._read_at = timezone.now()

    def __str__(self) -> str:
        return f"{self.code} {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("finding", args=[self.pk])

    @property
    def title(self) -> str:
        """A title such as "Hot loop in widget". It has no tense, so it suits a resolved one too."""
        if self.heading:
            return self.heading
        label = CODES[self.code].label if self.code in CODES else self.code
        if self.code == "field-fight" and self.paths:
            return f"{label} over {self.paths[0]}"
        if self.code in ("stuck-deletion", "watch-failing") and self.kind:
            return f"{label} of {self.kind}"
        if self.webhook:
            return f"{label} at {self.webhook}"
        if controllers := self.controllers.all():
            return f"{label} in {name_controllers(controllers)}"
        return f"{label}: {self.kind}" if self.kind and self.code != "webhook-drift" else label

    @property
    def operator_name(self) -> str:
        return self.operator.name if self.operator else ""

    @property
    def cluster_name(self) -> str:
        if self.operator:
            return self.operator.cluster_name
        return self.cluster.name if self.cluster else ""

    @property
    def cluster_label(self) -> str:
        if self.operator:
            return self.operator.shown_cluster
        return self.cluster_name if clusters().names else ""

    @property
    def owner(self) -> str:
        """The name of its operator. Without one, its cluster's name if there are several."""
        return str(self.operator or self.cluster_label)

    @property
    def current_severity(self) -> str:
        """Its severity, or "info" while it is unconfirmed."""
        return "info" if self.is_stale() else self.severity

    @property
    def open_since(self) -> datetime:
        """When it began, or when it last came back."""
        return self.reopened_at or self.first_seen

    @property
    def resolved(self) -> bool:
        return self.resolved_at is not None

    @property
    def mended(self) -> bool | None:
        """Whether the cause has gone, or None if that is unknown."""
        return None if self.abandoned or self.is_stale() else self.resolved

    @property
    def acknowledged(self) -> bool:
        until = self.acknowledged_until
        return (
            bool(self.acknowledged_at)
            and not self.resolved
            and (not until or until > timezone.now())
        )

    @property
    def members(self) -> list[Member]:
        """The objects that it concerns. Its message is about the first."""
        if self.groups or not self.keys:
            return unpack(each for each in self.groups if not each["has_left"])
        # An earlier release stored no groups, as all of a finding's objects had one kind.
        names = [each.key for each in self.controllers.all()] or [""]
        return [Member(n, self.api_version, self.kind, key) for n in names for key in self.keys]

    @property
    def all_members(self) -> list[Member]:
        """Its objects, and those that have left it."""
        return unpack(self.groups) or self.members

    def set_members(self, members: Sequence[Member]) -> None:
        """Replace the finding's objects, and remember those that leave it.

        Call this before changing `kind`.
        """
        staying, keys = set(members), dict.fromkeys(each.key for each in members)
        ever = dict.fromkeys(self.all_members)
        left = [each for each in ever if each not in staying][:MAX_OBJECTS_IN_ALL]
        self.groups = [*pack(members), *pack(left, has_left=True)]
        ever_keys = dict.fromkeys([*self.former_keys, *self.keys])
        self.former_keys = [key for key in ever_keys if key not in keys][:MAX_OBJECTS]
        self.keys = list(keys)

    def close(self, at: datetime, *, abandoned: bool = False) -> None:
        """Resolve and save the finding. It then lists every object that it has ever affected."""
        keys = list(dict.fromkeys([*self.keys, *self.former_keys]))
        self.keys, self.former_keys = keys[:MAX_OBJECTS], []
        ever = unpack(self.groups)
        self.groups, self.message = pack(ever), self.peak_message or self.message
        self.count = max(len(keys), len(distinct_objects(ever)), self.peak, self.count)
        if self.operator and (names := {each.controller for each in ever} - {""}):
            self.controllers.add(*self.operator.controllers.filter(key__in=names))
        self.resolved_at, self.abandoned = at, abandoned
        self.save()

    def reopen(self, at: datetime) -> None:
        """Reopen the finding, without its acknowledgement. The caller saves the row."""
        self.resolved_at, self.abandoned, self.acknowledged_at = None, False, None
        self.reopened, self.reopened_at = self.reopened + 1, at

    def is_stale(self, now: datetime | None = None) -> bool:
        """Return whether the finding is open although nothing has confirmed it lately.

        `now` defaults to the time when the row was read, so that all parts of a slow page agree.
        """
        return not self.resolved and (now or self._read_at) - self.last_seen > STALE_AFTER

    @property
    def controller(self) -> Controller | None:
        """The first of its controllers, by name."""
        return next(iter(self.controllers.all()), None)

    @property
    def object_keys(self) -> list[ObjectKey]:
        """Those of its objects that have its `kind`. Its message is about the first."""
        own = (each.identity for each in distinct_objects(self.members) if each.kind == self.kind)
        keys = [ObjectKey(namespace=each["namespace"], name=each["name"]) for each in own]
        return keys[:MAX_OBJECTS]

    @property
    def identities(self) -> list[Identity]:
        """Its objects of all kinds."""
        return [each.identity for each in distinct_objects(self.members)][:MAX_OBJECTS]

    @property
    def snippet_is_stack(self) -> bool:
        """Whether the snippet is a stack, which viewers may not see."""
        return self.code in WITH_STACKS and bool(self.snippet)


class CheckState(models.Model):
    """The one row that says when the dashboard's own checks last stored their findings."""

    checked_at = models.DateTimeField(null=True)
    # When a Celery worker last failed to store something because the database's disk was full.
    disk_full_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"checked at {self.checked_at}"

    @classmethod
    def read(cls) -> Self:
        """Return the row, or an unsaved one if nothing has been checked yet."""
        return cls.objects.filter(pk=1).first() or cls(pk=1)
