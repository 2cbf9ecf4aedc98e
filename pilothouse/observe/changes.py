"""Watches one observed kind, and makes a record of each change to its objects."""

import time
from collections.abc import Callable

from pilothouse.cache.informer import Subscriber
from pilothouse.cache.scope import Scope
from pilothouse.cache.store import Change
from pilothouse.client.journal import bounded_paths, identity
from pilothouse.controller.protocol import ControllerContext
from pilothouse.kube.conditions import conditions_by_type, describe_condition
from pilothouse.kube.errors import UnknownKind
from pilothouse.kube.kind import Kind
from pilothouse.reports.crashes import crash_log
from pilothouse.reports.records import MAX_CHANGED_CONDITIONS, ChangeRecord, Condition
from pilothouse.reports.text import clip


class ChangeRecorder:
    def __init__(
        self, kind: Kind, context: ControllerContext, since: str, on_gone: Callable[[Kind], None]
    ) -> None:
        """Start the watch. `on_gone` is called if the cluster stops serving the kind.

        An object in the first list is recorded as created only if it is newer than `since`.
        """
        self._context, self._since, self._on_gone = context, since, on_gone
        self._subscriber = Subscriber("--observe", self._changed, self._watch_state_changed)
        self.informer = context.connection.cache.informer(kind, Scope())
        self.informer.subscribers.append(self._subscriber)
        context.observed.add(self.informer)

    def stop(self) -> None:
        self._context.observed.discard(self.informer)
        self.informer.unsubscribe(self._subscriber)
        self._context.connection.cache.release(self.informer)

    def _watch_state_changed(self) -> None:
        if any(isinstance(fault.error, UnknownKind) for _, fault in self.informer.faults()):
            self._on_gone(self.informer.kind)

    def _changed(self, change: Change) -> None:
        try:
            if self._context.is_leader() and not self._was_there_at_the_start(change):
                self._context.sink(self._record(change))
        except Exception:
            crash_log.exception("A change was not recorded")

    def _was_there_at_the_start(self, change: Change) -> bool:
        if change.event != "created" or change.is_one_write:
            return False
        return bool(change.new["metadata"].get("creationTimestamp", "") <= self._since)

    def _record(self, change: Change) -> ChangeRecord:
        paths, omitted = bounded_paths(change.paths)
        owner = self._context.connection.cache.owner_of(change.new)
        return {
            **identity(self.informer.kind, *change.entry.key),
            "type": "change",
            "event": "deleted" if change.event == "deselected" else change.event,
            "uid": change.entry.uid,
            "at": time.time(),
            "paths": paths,
            "paths_omitted": omitted,
            "writer": change.writer and clip(change.writer, 200),
            "owner": identity(owner[0], *owner[1]) if owner else None,
            "conditions": changed_conditions(change),
        }


def changed_conditions(change: Change) -> list[Condition]:
    """Return the conditions that are new in this change, or have a new status or reason."""
    if change.event not in ("created", "updated"):
        return []
    before = conditions_by_type(change.old)
    changed = [
        condition
        for name, condition in conditions_by_type(change.new).items()
        if name not in before
        or any(condition.get(field) != before[name].get(field) for field in ("status", "reason"))
    ]
    return [describe_condition(each) for each in changed[:MAX_CHANGED_CONDITIONS]]
