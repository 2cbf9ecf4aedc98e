"""Defines `KeptReady`, which decides whether a run has set the Ready condition itself."""

from dataclasses import dataclass

from pilothouse.cache.entry import CachedObject
from pilothouse.kube.conditions import READY, conditions_by_type, observed_generation, time_in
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
        """Return whether the run built this Ready condition. A stored condition has a time."""
        if sent.get("lastTransitionTime") or is_from_manager(sent):
            return False
        # Before a manager's first report, an older operator may have stored True with no time.
        # Sending that back must not hide the run's failure.
        obj = self.at_start.load()
        is_old = observed_generation(obj) is None and sent == conditions_by_type(obj).get(READY)
        return not (is_old and sent.get("status") == "True")

    def require_unchanged(self, sent: Object, current: Object) -> None:
        """Raise unless the run only sends back a Ready condition that it has read."""
        stored = (conditions_by_type(obj).get(READY, {}) for obj in (current, self.at_start.load()))
        if not is_from_manager(sent) and _compared(sent) not in map(_compared, stored):
            raise ValueError(
                "With ready_condition=True, patch_status cannot edit the Ready condition. Call "
                'client.set_condition(obj, "Ready", ...), or leave out lastTransitionTime.'
            )


def _compared(condition: Object) -> tuple[object, ...]:
    fields = (condition.get(name) or "" for name in _COMPARED)
    return *fields, time_in(condition.get("lastTransitionTime"))


def with_ready(conditions: list[Object], ready: Object | None) -> list[Object]:
    """Return the conditions with this Ready condition, or with none if it is None."""
    if ready is None:
        return [each for each in conditions if each.get("type") != READY]
    if all(each.get("type") != READY for each in conditions):
        return [*conditions, ready]
    return [ready if each.get("type") == READY else each for each in conditions]
