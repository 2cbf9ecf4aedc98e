"""Defines `KeptReady`, by which a client tells the manager that a run has set Ready itself."""

from dataclasses import dataclass

from pilothouse.kube.conditions import READY, conditions_by_type
from pilothouse.kube.kind import Key, Kind, Object, group_kind
from pilothouse.kube.ready import ReadyReason, is_from_manager

_COMPARED = ("status", "reason", "message", "observedGeneration")


@dataclass
class KeptReady:
    """Names the object whose Ready condition the manager writes when the run ends."""

    kind: Kind
    key: Key
    is_set_by_run: bool = False
    # The status of a condition that the run sent unchanged, and may have built or only have read.
    _repeated_status: object = None

    def covers(self, kind: Kind, key: Key) -> bool:
        return (group_kind(kind), key) == (group_kind(self.kind), self.key)

    def note_status(self, sent: Object, stored: Object) -> None:
        """Note a write of the status. A condition that was read and sent back does not count."""
        if (ready := conditions_by_type(sent).get(READY)) is None or is_from_manager(ready):
            return
        earlier = conditions_by_type(stored).get(READY, {})
        is_same = all((ready.get(name) or "") == (earlier.get(name) or "") for name in _COMPARED)
        if not is_same:
            self.is_set_by_run = True
        elif "observedGeneration" not in ready:
            self._repeated_status = ready.get("status")

    def is_left_alone(self, reason: ReadyReason) -> bool:
        """Return whether the run's condition stays. A True that may be old hides no failure."""
        if self._repeated_status == "True" and not self.is_set_by_run:
            return reason is ReadyReason.SUCCEEDED
        return self.is_set_by_run or self._repeated_status is not None


def with_stored_ready(status: Object, stored: Object) -> Object:
    """Keep Ready in a list of conditions that a run sends without it.

    Otherwise each run would remove the condition, and the manager would add it again.
    """
    ready = conditions_by_type(stored).get(READY)
    if not ready or "conditions" not in status or READY in conditions_by_type({"status": status}):
        return status
    return {**status, "conditions": [*(status["conditions"] or ()), ready]}
