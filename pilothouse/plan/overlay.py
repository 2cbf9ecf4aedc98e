"""Keeps objects as one run's dry-run writes would leave them, so the run can read them back."""

from contextvars import ContextVar
from typing import NamedTuple

from pilothouse.kube.kind import Key, Kind, Object


class NotPlannable(Exception):
    """A plan refused a request, because it cannot be sent as a dry run."""


class ObjectId(NamedTuple):
    """Names an object in one cluster."""

    server: str
    kind: Kind
    key: Key
    is_scale: bool = False  # The `scale` subresource is a Scale object, so it has its own entry.


class PlannedObject(NamedTuple):
    """An object that dry-run writes have changed. Its dicts are never edited or handed out."""

    before: Object | None  # The object as the cluster has it, or None if it does not exist.
    after: Object | None
    is_deleted: bool = False  # `before` was deleted. `after` may be terminating, or a new object.
    is_only_applied: bool = False  # Every write, other than to the status, was an apply.
    has_generated_name: bool = False
    sent: Object | None = None  # A new object as the run sent it, without the server's additions.

    @property
    def is_new(self) -> bool:
        """Whether `after` exists only in the plan."""
        if not (self.before and self.after):
            return self.after is not None
        return bool(self.before["metadata"]["uid"] != self.after["metadata"]["uid"])


class Overlay:
    def __init__(self, base: "Overlay | None" = None) -> None:
        """The new overlay starts with the objects of `base`."""
        self._inherited: dict[ObjectId, PlannedObject] = dict(base.objects) if base else {}
        self.objects: dict[ObjectId, PlannedObject] = dict(self._inherited)
        self.refusals: list[str] = []
        self.is_outdated = False  # Someone changed an object between two requests about it.

    def of_kind(self, server: str, kind: Kind) -> dict[Key, Object | None]:
        """Return each changed object of a kind, or None for one that is gone."""
        return {
            object_id.key: pending.after
            for object_id, pending in list(self.objects.items())
            if (object_id.server, object_id.kind, object_id.is_scale) == (server, kind, False)
        }

    def refuse(self, reason: str) -> NotPlannable:
        """Return the error to raise. It fails the plan even if the operator catches it."""
        self.refusals.append(reason)
        return NotPlannable(reason)

    def take(self) -> dict[ObjectId, PlannedObject]:
        """Return what has been written since the last call, and forget it."""
        taken, self.objects = self.objects, dict(self._inherited)
        return {
            object_id: each
            for object_id, each in taken.items()
            if self._inherited.get(object_id) is not each
        }


# This overlay has the writes of lifespans, and of code that runs as the operator is imported.
OUTSIDE_RUNS = Overlay()
current_overlay: ContextVar[Overlay] = ContextVar("overlay", default=OUTSIDE_RUNS)
