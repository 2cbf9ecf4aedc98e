"""`--observe`: makes a record of each change to the objects of a kind."""

import asyncio
import time

from pilothouse.cache.informer import Informer, Subscriber
from pilothouse.cache.scope import Scope
from pilothouse.cache.store import Change
from pilothouse.client.journal import bounded_paths, identity
from pilothouse.controller.protocol import Controller, ControllerContext, Explanation, ObjectLookup
from pilothouse.kube.conditions import conditions_by_type, describe_condition
from pilothouse.kube.errors import ApiError
from pilothouse.kube.kind import group_kind
from pilothouse.kube.kind_pattern import KindPattern
from pilothouse.observe.observation import observation_of
from pilothouse.reports.crashes import crash_log
from pilothouse.reports.records import MAX_CHANGED_CONDITIONS, ChangeRecord, Condition
from pilothouse.reports.snapshot import ObservedStatus, Snapshot
from pilothouse.reports.text import clip

_LOOK_EVERY = 5  # The seconds between searches for a kind that the cluster does not serve yet.


class ObservedKind(Controller):
    def __init__(self, pattern: KindPattern, context: ControllerContext) -> None:
        self.name = f"--observe {pattern}"
        self._pattern, self._context = pattern, context
        self._informer: Informer | None = None
        self._problem = ""
        self._began = ""

    async def start(self) -> None:
        """Wait until the cluster serves the kind, and then ask for its watch."""
        await self._context.prepared.wait()
        while (informer := await self._find()) is None:  # noqa: ASYNC110
            await asyncio.sleep(_LOOK_EVERY)
        self._informer, self._began = informer, time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        if informer not in self._context.observed:  # Two patterns may name one kind.
            self._context.observed.add(informer)
            informer.subscribers.append(Subscriber("--observe", self._changed, lambda: None))

    def explain(self, lookup: ObjectLookup) -> Explanation:
        informer = self._informer
        if informer is None or group_kind(informer.kind) != group_kind(lookup.kind):
            return Explanation()
        observation = observation_of(informer, lookup, self._context.connection.cache)
        return Explanation(observation=observation, is_own=True)

    def add_status(self, snapshot: Snapshot) -> None:
        informer = self._informer
        faults = informer.faults() if informer else []
        status: ObservedStatus = {
            "asked": str(self._pattern),
            "api_version": informer.kind.api_version if informer else "",
            "kind": informer.kind.kind if informer else "",
            "state": informer.state.value
            if informer
            else "failing"
            if self._problem
            else "starting",
            "detail": clip(faults[0][1].detail if faults else self._problem),
            "objects": informer.count() if informer else 0,
        }
        snapshot["observed"].append(status)

    async def _find(self) -> Informer | None:
        connection = self._context.connection
        try:
            resource = await connection.api.discovery.search(self._pattern)
        except ApiError as error:
            self._problem = str(error)
            return None
        if resource is None:
            self._problem = (
                f"The cluster serves no kind called {self._pattern}. "
                "Is its CustomResourceDefinition installed?"
            )
        elif not resource.watchable:
            self._problem = f"{resource.kind} cannot be watched."
        else:
            self._problem = ""
            return connection.cache.informer(resource.kind, Scope())
        return None

    def _changed(self, change: Change) -> None:
        try:
            if self._context.is_leader() and not self._was_there_at_the_start(change):
                self._context.sink(self._record(change))
        except Exception:
            crash_log.exception("A change was not recorded")

    def _was_there_at_the_start(self, change: Change) -> bool:
        if change.event != "created" or change.is_one_write:
            return False
        return bool(change.new["metadata"].get("creationTimestamp", "") <= self._began)

    def _record(self, change: Change) -> ChangeRecord:
        assert self._informer
        paths, omitted = bounded_paths(change.paths)
        owner = self._context.connection.cache.owner_of(change.new)
        return {
            **identity(self._informer.kind, *change.entry.key),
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
