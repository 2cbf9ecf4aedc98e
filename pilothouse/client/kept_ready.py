"""Defines `KeptReady`, which decides whether a run has set the Ready condition itself."""

from dataclasses import dataclass

from pilothouse.cache.entry import CachedObject
from pilothouse.kube.conditions import READY, as_map, conditions_by_type
from pilothouse.kube.kind import Key, Kind, Object, group_kind
from pilothouse.kube.ready import is_from_manager

_COMPARED = ("status", "reason", "message", "observedGeneration")


@dataclass
class KeptReady:
    """Names the object whose Ready condition the manager writes when the run ends."""

    kind: Kind
    at_start: CachedObject  # The object as it was when the run began.
    is_set_by_run: bool = False

    def covers(self, kind: Kind, key: Key) -> bool:
        return (group_kind(kind), key) == (group_kind(self.kind), self.at_start.key)

    def is_built_by_run(self, sent: Object) -> bool:
        """Return whether the run built this Ready condition, and did not only read it.

        A condition that was read has a `lastTransitionTime`, unless an older operator wrote it. If
        such a condition is True, it does not count, so that it cannot hide the run's failure.
        """
        if sent.get("lastTransitionTime") or is_from_manager(sent):
            return False
        was_stored = sent == conditions_by_type(self.at_start.load()).get(READY)
        return not (was_stored and sent.get("status") == "True")

    def require_unchanged(self, sent: Object, current: Object) -> None:
        """Raise unless the run only sends back a Ready condition that it has read."""
        if self.is_set_by_run or is_from_manager(sent):
            return
        for obj in (current, self.at_start.load()):
            stored = conditions_by_type(obj).get(READY, {})
            if all((sent.get(name) or "") == (stored.get(name) or "") for name in _COMPARED):
                return
        raise ValueError(
            "With ready_condition=True, patch_status cannot change a Ready condition that has a "
            "lastTransitionTime, because the next run could not tell it from one that was only "
            'read. Call client.set_condition(obj, "Ready", ...) instead.'
        )

    def note_raw_write(self, sent: Object) -> None:
        """Leave alone the conditions that `Client.request` sent, or each run would undo them."""
        if "conditions" in as_map(sent.get("status")):
            self.is_set_by_run |= not is_from_manager(conditions_by_type(sent).get(READY, {}))


def with_ready(conditions: list[Object], ready: Object | None) -> list[Object]:
    """Return the conditions with this Ready condition, or with none if it is None."""
    if ready is None:
        return [each for each in conditions if each.get("type") != READY]
    if all(each.get("type") != READY for each in conditions):
        return [*conditions, ready]
    return [ready if each.get("type") == READY else each for each in conditions]
