"""Distinguishes an object that was deleted from one that only stopped matching a selector.

A watch reports both as deleted, so the API server is asked whether the object still exists.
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

_MAX_CONCURRENT = 8

Callback = Callable[[Change], None]


class DeselectionCheck:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._waiting: deque[tuple[Informer, Change, Callback]] = deque()
        self._tasks: set[asyncio.Task[None]] = set()

    def __bool__(self) -> bool:
        return bool(self._tasks)

    def forward(self, informer: Informer, change: Change, then: Callback) -> None:
        """Pass a change to `then`. A deletion that may be a deselection is checked first."""
        if change.event != "deleted" or not informer.scope.hides_objects:
            then(change)
            return
        self._waiting.append((informer, change, then))
        if len(self._tasks) < _MAX_CONCURRENT:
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
                crash_log.exception("Cannot tell whether a %s was deleted", informer.kind)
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
    left.is_metadata = not unmet  # A field selector excluded it, and only metadata was read.
    is_untouched = change.is_one_write and metadata["resourceVersion"] == change.entry.version
    left.writer = managed_fields.writer(change.new, live) if is_untouched else None
    return left
