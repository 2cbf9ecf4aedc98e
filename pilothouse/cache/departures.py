"""Tells an object that was deleted from one that only stopped matching a selector.

A watch reports the two alike, so the API server is asked whether the object is still there.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from itertools import count

from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change
from pilothouse.kube import managed_fields
from pilothouse.kube.api import Api
from pilothouse.kube.errors import ApiError, UnknownKind, retry_delay
from pilothouse.kube.kind import Object
from pilothouse.reports.crashes import crash_log

_AT_ONCE = 8

Then = Callable[[Change], None]


class Departures:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._waiting: deque[tuple[Informer, Change, Then]] = deque()
        self._tasks: set[asyncio.Task[None]] = set()

    def __bool__(self) -> bool:
        return bool(self._tasks)

    def tell(self, informer: Informer, change: Change, then: Then) -> None:
        """Pass the change on: at once, or if it may be a departure, once that is known."""
        if change.event != "deleted" or not informer.scope.hides_objects:
            then(change)
            return
        self._waiting.append((informer, change, then))
        if len(self._tasks) < _AT_ONCE:
            self._tasks.add(asyncio.create_task(self._work()))

    def clear(self) -> None:
        self._waiting.clear()
        while self._tasks:
            self._tasks.pop().cancel()

    async def _work(self) -> None:
        while self._waiting:
            informer, change, then = self._waiting.popleft()
            try:
                live = await self._find(informer, change)
                then(_deselection(informer, change, live) if live else change)
            except Exception:
                crash_log.exception("The departure of a %s was lost", informer.kind)
        self._tasks.discard(asyncio.current_task())

    async def _find(self, informer: Informer, change: Change) -> Object | None:
        failures = count(1)
        while True:
            try:
                found = await self._api.named(informer.kind, *change.entry.key)
            except ApiError as error:
                if error.code == 404 or isinstance(error, UnknownKind):
                    return None
                await asyncio.sleep(retry_delay(error, next(failures)))
            else:
                return next((o for o in found if o["metadata"]["uid"] == change.entry.uid), None)


def _deselection(informer: Informer, change: Change, live: Object) -> Change:
    metadata = live["metadata"]
    left = replace(change, event="deselected")
    left.new = live
    unmet = informer.scope.selector.unmet(metadata.get("labels") or {})
    left.paths = [("metadata", "labels", key) for key in unmet]
    left.is_metadata = not unmet  # a field took it out, and only the metadata was read
    is_untouched = change.is_one_write and metadata["resourceVersion"] == change.entry.version
    left.writer = managed_fields.writer(change.new, live) if is_untouched else None
    return left
