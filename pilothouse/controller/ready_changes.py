"""Decides which changes to a Ready condition need a run, for `ready_condition=True`."""

from pilothouse.cache.store import Change
from pilothouse.kube.conditions import READY, conditions_by_type
from pilothouse.kube.kind import Key
from pilothouse.kube.ready import is_from_manager, is_ready_report


class ReadyChanges:
    """Every method returns False for a controller that does not keep a Ready condition."""

    def __init__(self, is_kept: bool) -> None:
        self._is_kept = is_kept
        self.reported: set[Key] = set()  # The objects whose status the controller has written.

    def is_own_report(self, change: Change) -> bool:
        """Return whether the change is only a manager's report on a run, and needs no new run.

        A previous leader's last report can arrive after our first run, and must be corrected. So
        reports count as changes until this controller has written the object's status itself.
        """
        may_be_own = change.event == "updated" and change.entry.key in self.reported
        return may_be_own and is_ready_report(change.old, change.new)

    def may_be_overwritten(self, change: Change) -> bool:
        """Return whether a manager, perhaps an earlier leader, has changed the Ready condition."""
        if not self._is_kept:
            return False
        before, after = (conditions_by_type(v).get(READY, {}) for v in (change.old, change.new))
        return before != after and is_from_manager(after)

    def is_new_message(self, change: Change) -> bool:
        """Return whether a manager has changed only the message of the Ready condition.

        If that caused a run, two objects that watch each other could run each other without end.
        """
        if not self._is_kept or change.event != "updated":
            return False
        is_message = [path[-1] for path in change.paths] == ["message"]
        return is_message and is_ready_report(change.old, change.new)
