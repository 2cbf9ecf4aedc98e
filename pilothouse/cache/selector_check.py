"""Finds out whether an object was created or deleted, or only entered or left a selector.

A watch reports both alike, so the API server is asked whether the object existed just before its
creation, or still exists after its deletion. No watch reports an object that left before the
watch began, so `list_all` is there to find those.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from itertools import count

from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change, version_number
from pilothouse.kube import managed_fields
from pilothouse.kube.api import Api
from pilothouse.kube.diff import changed_paths
from pilothouse.kube.errors import ApiError, UnknownKind, retry_delay
from pilothouse.kube.kind import Object
from pilothouse.kube.selectors import Selector
from pilothouse.reports.crashes import crash_log

log = logging.getLogger("pilothouse.cache")

_MAX_CONCURRENT = 8
# Checking a creation only improves the run's record, so these two limits keep the delay short.
_CREATION_TIMEOUT = 1
_MAX_WAITING = 32

Callback = Callable[[Change], None]


class SelectorCheck:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._waiting: deque[tuple[Informer, Change, Callback]] = deque()
        self._tasks: set[asyncio.Task[None]] = set()
        self._lists: set[asyncio.Task[None]] = set()

    def __bool__(self) -> bool:
        return bool(self._tasks or self._lists)

    def forward(self, informer: Informer, change: Change, then: Callback) -> None:
        """Pass a change to `then`. A creation or deletion that may not be one is checked first."""
        may_have_left = change.event == "deleted" and informer.scope.hides_objects
        may_have_entered = change.may_have_entered and len(self._waiting) < _MAX_WAITING
        if not (may_have_left or may_have_entered):
            then(change)
            return
        self._waiting.append((informer, change, then))
        if len(self._tasks) < _MAX_CONCURRENT:
            self._tasks.add(asyncio.create_task(self._work()))

    def list_all(self, informer: Informer, then: Callable[[Object], None]) -> None:
        """Pass the metadata of every object of the kind to `then`, whatever the selector."""

        async def list_namespace(namespace: str) -> None:
            failures = count(1)
            while not informer.namespaces.is_gone(namespace):
                try:
                    resource = await self._api.discovery.resolve(informer.kind)
                    pages = self._api.pages(resource, namespace, Selector(), metadata_only=True)
                    async for page, _ in pages:
                        for obj in page:
                            then(obj)
                except ApiError as error:
                    log.warning("Cannot list every %s, and will retry: %s", informer.kind, error)
                    await asyncio.sleep(retry_delay(error, next(failures)))
                else:
                    return

        for namespace in informer.reflectors:
            self._lists.add(task := asyncio.create_task(list_namespace(namespace)))
            task.add_done_callback(self._lists.discard)

    def clear(self) -> None:
        self._waiting.clear()
        for tasks in (self._tasks, self._lists):
            while tasks:
                tasks.pop().cancel()

    async def _work(self) -> None:
        while self._waiting:
            informer, change, then = self._waiting.popleft()
            try:
                then(await self._checked(informer, change))
            except Exception:
                crash_log.exception("Cannot tell whether a %s was %s", informer.kind, change.event)
        self._tasks.discard(asyncio.current_task())

    async def _checked(self, informer: Informer, change: Change) -> Change:
        if change.may_have_entered:
            earlier = await self._find_earlier(informer, change)
            return _entry_into_selector(change, earlier) if earlier else change
        live = await self._find_live(informer, change)
        return _deselection(informer, change, live) if live else change

    async def _find_earlier(self, informer: Informer, change: Change) -> Object | None:
        """Return the object's metadata from just before the change, if the server still has it."""
        key, before = change.entry.key, version_number(change.entry.version) - 1
        try:
            async with asyncio.timeout(_CREATION_TIMEOUT):
                found = await self._api.named(informer.kind, *key, at_version=str(before))
        except (ApiError, TimeoutError):
            return None
        # A server that ignores the version answers with the object as it is now.
        older = (o for o in found if version_number(o["metadata"]["resourceVersion"]) <= before)
        return next((o for o in older if o["metadata"]["uid"] == change.entry.uid), None)

    async def _find_live(self, informer: Informer, change: Change) -> Object | None:
        failures = count(1)
        # A deleted namespace's permissions are gone too, so asking there would always be refused.
        while not informer.namespaces.is_gone(change.entry.key[0]):
            try:
                found = await self._api.named(informer.kind, *change.entry.key)
            except ApiError as error:
                if error.code == 404 or isinstance(error, UnknownKind):
                    return None
                await asyncio.sleep(retry_delay(error, next(failures)))
            else:
                return next((o for o in found if o["metadata"]["uid"] == change.entry.uid), None)
        return None


def _entry_into_selector(change: Change, earlier: Object) -> Change:
    """Describe the change as an update. It has no `previous`, so that no filter drops it."""
    entered = replace(change, event="updated", is_one_write=True, may_have_entered=False)
    entered.old = {**change.new, "metadata": earlier["metadata"]}
    entered.paths = changed_paths(entered.old, change.new)
    entered.writer = managed_fields.writer(entered.old, change.new)
    return entered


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
