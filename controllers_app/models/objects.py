"""The objects in history. They are updated as runs are stored, so that no list scans the runs."""

from typing import ClassVar, Self

from django.db import models
from django.db.models import OuterRef, Subquery

from controllers_app.models.history import Reconcile
from controllers_app.models.registry import Controller
from core_app.scoping import ScopedManager, ScopedModel


class NamedObject(ScopedModel):
    OPERATOR_LOOKUP = "controller__operator__name"

    api_version = models.TextField()
    kind = models.TextField()
    namespace = models.TextField()
    name = models.TextField()

    class Meta:
        abstract = True


class ReconciledObjectQuerySet(models.QuerySet["ReconciledObject"]):
    def with_last_run(self) -> Self:
        """Annotate `last_run_id`, which is None if that record has been pruned."""
        same = {column: OuterRef(column) for column in ("controller", "namespace", "name")}
        runs = Reconcile.objects.filter(started_at=OuterRef("last_run_at"), **same)
        rows = self.select_related("controller__operator")
        return rows.annotate(last_run_id=Subquery(runs.order_by().values("pk")[:1]))


ReconciledObjectManager = ScopedManager.from_queryset(ReconciledObjectQuerySet)


class ReconciledObject(NamedObject):
    """An object that a controller has run for, as of its latest run."""

    class Rank(models.IntegerChoices):
        """An object's state, in the order in which objects are listed."""

        FAILING = 0
        WELL = 1
        DESELECTED = 2
        DELETED = 3
        ABSENT = 4  # it was not among the controller's objects, and why is unknown

    controller = models.ForeignKey(Controller, models.CASCADE, related_name="+", db_index=False)
    rank = models.IntegerField(choices=Rank)
    outcome = models.TextField(choices=Reconcile.Outcome)
    error = models.TextField()
    last_run_at = models.DateTimeField()
    next_at = models.DateTimeField(null=True)

    last_run_id: int | None  # only from `with_last_run`

    objects: ClassVar["ReconciledObjectManager[Self]"] = ReconciledObjectManager()

    class Meta:
        default_permissions = ()
        ordering = ["rank", "namespace", "name", "id"]
        constraints = [
            models.UniqueConstraint(
                fields=["name", "namespace", "controller"], name="reconciled_object_key"
            )
        ]
        indexes = [models.Index(fields=ordering, name="reconciled_object_order")]

    @property
    def failing(self) -> bool:
        return self.rank == self.Rank.FAILING

    @property
    def gone(self) -> str | None:
        """`deleted`, `deselected` or `absent`, or None if its last run found the object."""
        return self.Rank(self.rank).name.lower() if self.rank > self.Rank.WELL else None


class RelatedObject(NamedObject):
    """An object that the runs of another object, called its owner, wrote or were triggered by."""

    controller = models.ForeignKey(Controller, models.CASCADE, related_name="+", db_index=False)
    owner_namespace = models.TextField()
    owner_name = models.TextField()
    # When the latest run began that involved the object, that wrote it, and that saw its deletion.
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
