"""Defines the Ready condition that the manager keeps for `ready_condition=True`."""

from enum import StrEnum

from pilothouse.kube.conditions import READY, as_map, conditions_by_type
from pilothouse.kube.kind import Object


class ReadyReason(StrEnum):
    SUCCEEDED = "ReconcileSucceeded"
    WAITING = "ReconcileWaiting"
    FAILED = "ReconcileFailed"
    GAVE_UP = "ReconcileGaveUp"
    DELETING = "ReconcileDeleting"

    @property
    def status(self) -> str:
        return str(self is ReadyReason.SUCCEEDED)


# The manager also posts a Warning Event with each of these reasons.
FAILURE_REASONS = (ReadyReason.FAILED, ReadyReason.GAVE_UP)


def is_from_manager(condition: Object) -> bool:
    return any(
        (condition.get("status"), condition.get("reason")) == (each.status, each)
        for each in ReadyReason
    )


def is_ready_report(old: Object, new: Object) -> bool:
    """Return whether two versions of an object differ only by what a manager writes after a run."""
    before, after = (conditions_by_type(each).get(READY, {}) for each in (old, new))
    return (before == after or is_from_manager(after)) and _rest_of(old) == _rest_of(new)


def _rest_of(obj: Object) -> Object:
    conditions = {name: each for name, each in conditions_by_type(obj).items() if name != READY}
    return {
        **obj,
        "metadata": {**obj["metadata"], "resourceVersion": None, "managedFields": None},
        "status": {
            **as_map(obj.get("status")),
            "observedGeneration": None,
            "conditions": conditions,
        },
    }
