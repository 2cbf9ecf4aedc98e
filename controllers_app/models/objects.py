"""The objects that managers have reported, kept up to date so that no list scans the runs."""

from typing import ClassVar, Self

from django.db import models
from django.db.models import OuterRef, Q, Subquery

from controllers_app.models.changes import ObservedKind
from controllers_app.models.history import Reconcile
from controllers_app.models.managers import Operator
from controllers_app.models.registry import Controller
from core_app.scoping import ScopedManager, ScopedModel


class NamedObject(ScopedModel):
    api_version = models.TextField()
    kind = models.TextField()
    namespace = models.TextField()
    name = models.TextField()

    class Meta:
        abstract = True


class TrackedObjectQuerySet(models.QuerySet["TrackedObject"]):
    def present(self) -> Self:
        return self.filter(is_gone=False)

    def listed(self) -> Self:
        """Leave out the objects of forgotten controllers, and observed objects that are gone."""
        forgotten = Controller.objects.filter(forgotten=True)
        return self.exclude(controller__in=forgotten).exclude(controller=None, is_gone=True)

    def current(self) -> Self:
        """Like `listed`, but also leave out retired operators and removed controllers."""
        retired = Operator.objects.filter(retired_at__isnull=False)
        removed = Controller.objects.filter(removed_at__isnull=False)
        return self.listed().exclude(operator__in=retired).exclude(controller__in=removed)

    def with_last_run(self) -> Self:
        """Annotate `last_run_id`, which is None if there is no run or it has been pruned."""
        same = {column: OuterRef(column) for column in ("controller", "namespace", "name")}
        runs = Reconcile.objects.filter(started_at=OuterRef("last_run_at"), **same)
        rows = self.select_related("operator", "controller").defer("facts")
        return rows.annotate(last_run_id=Subquery(runs.order_by().values("pk")[:1]))


TrackedObjectManager = ScopedManager.from_queryset(TrackedObjectQuerySet)


class TrackedObject(NamedObject):
    """An object that a controller reconciles or a manager observes, with its last run and health.

    Runs and health arrive separately, so a row may have only one of them. The stored health may be
    out of date. `fleet.object_health` gives the health to show.
    """

    class Rank(models.IntegerChoices):
        """What the object's last run found."""

        FAILING = 0
        WELL = 1
        DESELECTED = 2
        DELETED = 3
        ABSENT = 4  # It was not among the controller's objects, for an unknown reason.

    class Health(models.IntegerChoices):
        """An object's health, as its index in `WORST_FIRST`."""

        DEGRADED = 0
        UNKNOWN = 1
        TERMINATING = 2
        PROGRESSING = 3
        HEALTHY = 4

    operator = models.ForeignKey(Operator, models.CASCADE, related_name="+", db_index=False)
    # A row has either a controller or an observed kind.
    controller = models.ForeignKey(
        Controller, models.CASCADE, null=True, related_name="+", db_index=False
    )
    observed = models.ForeignKey(
        ObservedKind, models.CASCADE, null=True, related_name="+", db_index=False
    )
    # The later of `last_run_at` and `judged_at`, and whether the object was gone at that time.
    updated_at = models.DateTimeField()
    is_gone = models.BooleanField(default=False)

    last_run_at = models.DateTimeField(null=True)
    rank = models.IntegerField(choices=Rank, null=True)
    outcome = models.TextField(choices=Reconcile.Outcome, null=True)  # noqa: DJ001 - None if no run
    error = models.TextField()
    next_at = models.DateTimeField(null=True)

    judged_at = models.DateTimeField(null=True)
    health = models.IntegerField(choices=Health, default=Health.UNKNOWN)
    uid = models.TextField(default="")
    reasons = models.JSONField(default=list)  # A list of `Reason`.
    facts = models.JSONField(null=True)  # A `RunFacts`, which the next leader reads back.

    last_run_id: int | None  # Only rows from `with_last_run` have this.

    objects: ClassVar["TrackedObjectManager[Self]"] = TrackedObjectManager()

    class Meta:
        default_permissions = ()
        ordering = ["namespace", "name", "id"]
        constraints = [
            models.UniqueConstraint(
                fields=["name", "namespace", "controller"], name="tracked_object_key"
            ),
            models.UniqueConstraint(
                fields=["name", "namespace", "observed"],
                condition=Q(observed__isnull=False),
                name="observed_object_key",
            ),
        ]
        indexes = [
            # Counting and ordering by health need only this index, and not the much larger rows.
            models.Index(
                fields=[
                    *("controller", "observed", "kind", "is_gone", "health", "judged_at"),
                    *("operator", "namespace", "name"),
                ],
                name="tracked_object_health",
            )
        ]

    @property
    def failing(self) -> bool:
        """Whether its last run failed, and the object has not been found to be gone since."""
        has_gone_since = self.is_gone and self.updated_at != self.last_run_at
        return self.rank == self.Rank.FAILING and not has_gone_since

    @property
    def gone(self) -> str | None:
        """`deleted`, `deselected` or `absent`, or None if the object exists."""
        if not self.is_gone:
            return None
        if self.rank == self.Rank.DESELECTED:
            return "deselected"
        return "deleted" if self.rank == self.Rank.DELETED else "absent"


class RelatedObject(NamedObject):
    """An object that the runs of another object, called its owner, wrote or were triggered by."""

    OPERATOR_LOOKUP = "controller__operator__name"

    controller = models.ForeignKey(Controller, models.CASCADE, related_name="+", db_index=False)
    owner_namespace = models.TextField()
    owner_name = models.TextField()
    # The start of the latest run that involved the object, of the latest that wrote it, and of the
    # latest that deleted it or saw its deletion.
    seen_at = models.DateTimeField()
    written_at = models.DateTimeField(null=True)
    deleted_at = models.DateTimeField(null=True)

    KEY = ("name", "namespace", "kind", "controller_id", "owner_namespace", "owner_name")

    class Meta:
        default_permissions = ()
        ordering = ["-seen_at", "-id"]
        constraints = [
            models.UniqueConstraint(
                fields=["name", "namespace", "kind", "controller", "owner_namespace", "owner_name"],
                name="related_object_key",
            )
        ]
        indexes = [models.Index(fields=["owner_name"], name="related_object_owner")]

    @property
    def owner(self) -> dict[str, str]:
        return {"namespace": self.owner_namespace, "name": self.owner_name}

    @property
    def is_deleted(self) -> bool:
        """Whether the object was deleted, and the same run did not create it again."""
        return bool(
            self.deleted_at and self.deleted_at >= self.seen_at and self.written_at != self.seen_at
        )
