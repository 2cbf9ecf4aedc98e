"""Keeps a store up to date by listing and then watching one kind, in one namespace or in all."""

import asyncio
import logging
import random
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from enum import Enum

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.indexes import KeysOf
from pilothouse.cache.scope import Scope
from pilothouse.cache.store import Change, Store, changes_between
from pilothouse.kube import managed_fields
from pilothouse.kube.api import METADATA_OF_EACH, Api
from pilothouse.kube.errors import ApiError, ClusterUnreachable, error_from, retry_delay
from pilothouse.kube.kind import Kind, Object
from pilothouse.reports.crashes import crash_log
from pilothouse.reports.text import summary

log = logging.getLogger("pilothouse.cache")


class WatchState(Enum):
    STARTING = "starting"
    WATCHING = "watching"
    FAILING = "failing"


@dataclass(frozen=True)
class WatchTimings:
    # Seconds without data after which a connection counts as dead. The server is asked to end each
    # watch sooner than this, so the rule holds even if it sends no bookmarks.
    silence: float = 70
    # Seconds between full lists. Only a list notices that etcd was restored from a backup.
    relist_every: float = 3600


@dataclass(frozen=True)
class Fault:
    """The error that a watch is failing with, and when the failures began."""

    error: Exception
    since: float

    @property
    def detail(self) -> str:
        return str(self.error) if isinstance(self.error, ApiError) else summary(self.error)


def _now() -> float:
    """Read the event loop's clock, which also drives the timeouts, so a test can move both."""
    return asyncio.get_running_loop().time()


def note_fault(kind: Kind, error: Exception, earlier: Fault | None) -> Fault:
    """Return the fault for a new error, and log it unless it repeats the earlier one."""
    fault = Fault(error, earlier.since if earlier else time.time())
    if earlier is None or earlier.detail != fault.detail:
        report = log.warning if isinstance(error, ApiError) else crash_log.exception
        report("Cannot watch %s: %s", kind, fault.detail)
    error.__traceback__ = None  # The frames would keep whole lists of objects in memory.
    return fault


@dataclass(eq=False)
class Reflector:
    api: Api
    kind: Kind
    namespace: str
    scope: Scope
    indexes: Mapping[Hashable, KeysOf]
    timings: WatchTimings
    on_change: Callable[[Change], None]
    on_health: Callable[[], None]

    def __post_init__(self) -> None:
        self.store = Store(self.scope, self.indexes)
        self.state = WatchState.STARTING
        self.fault: Fault | None = None
        self.last_heard_at: float | None = None
        self._relist_at = 0.0
        self._failures = 0
        self._throttles = 0  # consecutive 429 responses

    async def run(self) -> None:
        error: Exception | None = None
        while True:
            has_listed = False
            try:
                if getattr(error, "code", None) == 404:
                    await self.api.discovery.resolve(self.kind, fresh=True)
                if _now() >= self._relist_at:
                    await self._list()
                    has_listed = True
                await self._watch()
                error = None
            except Exception as caught:
                error = caught
                is_current = has_listed or self.state is WatchState.WATCHING
                if is_current and getattr(caught, "code", None) == 429:
                    await self._wait_while_throttled(caught)
                else:
                    await self._recover(caught)

    async def _wait_while_throttled(self, error: Exception) -> None:
        """Wait after a 429, while the cache keeps answering reads.

        Direct reads would add to the load of an overloaded server. The fault is still recorded, so
        that lasting throttling becomes a finding.
        """
        self._throttles += 1
        self.fault = note_fault(self.kind, error, self.fault)
        self._set_watching()
        await asyncio.sleep(retry_delay(error, self._throttles))

    async def _recover(self, error: Exception) -> None:
        self._failures += 1
        code = error.code if isinstance(error, ApiError) else None
        # A single dropped connection or expired resource version is routine: retry at once.
        routine = self._failures == 1 and self.state is WatchState.WATCHING
        cut = routine and isinstance(error, ClusterUnreachable)
        if not cut and code not in (401, 403, 429):
            self._relist_at = 0
        if not cut and not (routine and code in (404, 410)):
            self.state, self.fault = WatchState.FAILING, note_fault(self.kind, error, self.fault)
            self.on_health()
            await asyncio.sleep(retry_delay(error, self._failures))

    async def _list(self) -> None:
        if self.state is not WatchState.WATCHING:
            # Nobody reads the store until this list succeeds, which may never happen.
            self.store.forget_writes()
        earlier_writes = self.store.pending_writes()
        try:
            entries, version = await self._read_all(paged=True)
        except ApiError as error:
            if error.code != 410:
                raise
            entries, version = await self._read_all(paged=False)  # The continue token expired.
        before = self.store.watched
        self.store.replace(entries, version, earlier_writes)
        self._relist_at = _now() + self.timings.relist_every * random.uniform(0.9, 1.1)
        for entry in entries:
            self._notify(before.pop(entry.key, None), entry)
        for entry in before.values():
            self._notify(entry, None)

    async def _read_all(self, *, paged: bool) -> tuple[list[CachedObject], str]:
        resource = await self.api.discovery.resolve(self.kind)
        entries: list[CachedObject] = []
        scope = self.scope
        pages = self.api.pages(
            resource,
            self.namespace,
            scope.selector,
            fields=scope.fields,
            shard=scope.shard,
            paged=paged,
            metadata_only=scope.metadata_only,
        )
        async for items, version in pages:  # noqa: B007 - every page has the list's version
            entries += (CachedObject(scope.trim(item)) for item in items)
        return entries, version

    async def _watch(self) -> None:
        resource = await self.api.discovery.resolve(self.kind)
        silence = self.timings.silence
        params = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self.store.version,
            "timeoutSeconds": str(max(1, int(silence * random.uniform(0.65, 0.85)))),
            "labelSelector": str(self.scope.selector),
            "fieldSelector": self.scope.fields,
        }
        if self.scope.shard:
            params["shardSelector"] = self.scope.shard
        path = resource.path(self.namespace)
        accept = METADATA_OF_EACH * self.scope.metadata_only
        async with self.api.transport.watch(path, params, silence=silence, accept=accept) as events:
            opened, heard = _now(), False
            self.last_heard_at = time.time()
            if self.fault:
                log.info("Watching %s again", self.kind)
            self.fault = None
            self._set_watching()
            try:
                async for event in events:
                    self._handle(event)
                    heard = True
            finally:
                if worked := heard or _now() - opened > 0.9:
                    self._failures = self._throttles = 0
        if not worked:
            raise ClusterUnreachable(f"The watch of {self.kind} closes as soon as it opens")

    def _handle(self, event: Object) -> None:
        obj = event["object"]
        if event["type"] == "ERROR":  # An error, such as a 410, can follow a 200 status.
            raise error_from(obj.get("code") or 500, obj)
        self.last_heard_at = time.time()
        if self.scope.metadata_only:
            obj = self.scope.trim(
                obj | {"apiVersion": self.kind.api_version, "kind": self.kind.kind}
            )
        if event["type"] == "BOOKMARK":
            self.store.advance(obj["metadata"]["resourceVersion"])
        elif event["type"] == "DELETED":
            self.store.remove(entry := CachedObject(obj))
            self._notify(entry, None, obj)
        else:
            self._notify(self.store.put(entry := CachedObject(obj)), entry, obj)

    def _notify(
        self, old: CachedObject | None, new: CachedObject | None, parsed: Object | None = None
    ) -> None:
        """Report the changes from `old` to `new`. `parsed` is the watch event's object, if any."""
        for change in changes_between(old, new):
            if parsed and change.entry is (new or old):
                change.new = parsed
                change.may_have_entered = change.event == "created" and self._may_be_old(parsed)
            change.is_metadata = self.scope.metadata_only
            change.is_one_write = parsed is not None and not change.may_have_entered
            self.on_change(change)

    def _may_be_old(self, added: Object) -> bool:
        """Return whether an object that the watch has added may only have entered the selector.

        Setting a label leaves a trace in the managed fields. Removing one leaves none.
        """
        if self.scope.selector.has_exclusions or self.scope.fields:
            return True
        return bool(self.scope.selector) and managed_fields.was_updated(added)

    def _set_watching(self) -> None:
        if self.state is not WatchState.WATCHING:
            self.state = WatchState.WATCHING
            self.on_health()
