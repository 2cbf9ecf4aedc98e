"""Wraps one of kopf's watches, and replays the events that a pause has held once it ends.

An object's held events become one, with its latest state. Replayed one by one, an old event would
make kopf handle again what another manager has handled since.
"""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.store import Change, changes_between
from pilothouse.kopf import internals
from pilothouse.kopf.controller import KopfController
from pilothouse.kopf.loop_bridge import LoopBridge
from pilothouse.kube.kind import Key


class WatchEvent(dict[str, Any]):
    """A watch event in the form that kopf expects, with our own attributes added."""

    stream: "WatchStream"
    entry: CachedObject
    change: Change | None = None
    is_replay = False


class HeldEvent:
    """An event to replay. It is compared by identity, so handling one never clears a later one."""

    def __init__(self, event_type: str | None) -> None:
        self.type = event_type


class WatchStream:
    """One watch's events and each object's latest state. It lives on kopf's thread."""

    def __init__(self, controller: KopfController, manager: LoopBridge) -> None:
        self.controller, self.manager = controller, manager
        self.kopf = LoopBridge(asyncio.get_running_loop())
        self.held: dict[str, HeldEvent] = {}  # The keys are uids.
        self._latest: dict[str, CachedObject] = {}
        self._listed: set[str] = set()
        # This holds events, the uids of objects to replay, and the watch's error.
        self._arrivals: asyncio.Queue[object] = asyncio.Queue()

    async def events(self, watch: AsyncIterator[Any]) -> AsyncIterator[Any]:
        reader = asyncio.create_task(self._read(watch))
        try:
            while True:
                match await self._arrivals.get():
                    case Exception() as error:
                        raise error
                    case str(uid):
                        if uid in self.held and uid in self._latest:
                            yield self._replay(uid)
                            # Yield, or all objects would advance in step and finish together.
                            await asyncio.sleep(0)
                    case {"type": None | "ADDED" | "MODIFIED" | "DELETED"} as event:
                        yield self._wrap(event)
                    case other:
                        if other is internals.LISTED:
                            self._drop_the_unlisted()
                        yield other
        finally:
            reader.cancel()

    def hold_event(self, key: Key, uid: str, event_type: str | None) -> None:
        """Hold an event, and replay it once a run may start for the object."""
        if uid not in self._latest:
            return
        earlier = self.held.get(uid)
        is_first_kept = earlier and event_type != "DELETED" and earlier.type != "MODIFIED"
        self.held[uid] = HeldEvent(earlier.type if earlier and is_first_kept else event_type)
        replay = partial(self.kopf.call_soon, self._arrivals.put_nowait, uid)
        self.manager.call_soon(self.controller.when_free, key, uid, replay)

    def mark_handled(self, uid: str, held: HeldEvent | None) -> None:
        if held and self.held.get(uid) is held:
            del self.held[uid]

    def forget(self, uid: str) -> None:
        self.held.pop(uid, None)
        if entry := self._latest.pop(uid, None):
            self.manager.call_soon(self.controller.forget, entry.key, uid)

    def latest(self, uid: str) -> CachedObject | None:
        return self._latest.get(uid)

    async def _read(self, watch: AsyncIterator[Any]) -> None:
        try:
            async for event in watch:
                self._arrivals.put_nowait(event)
                await asyncio.sleep(0)
        except Exception as error:
            self._arrivals.put_nowait(error)

    def _wrap(self, event: Any) -> WatchEvent:
        wrapped = WatchEvent(event)
        wrapped.stream, wrapped.entry = self, CachedObject(event["object"])
        entry, is_listed = wrapped.entry, event["type"] is None
        previous, self._latest[entry.uid] = self._latest.get(entry.uid), entry
        if is_listed:
            self._listed.add(entry.uid)
        if event["type"] == "DELETED":
            wrapped.change = Change("deleted", entry)
        elif (previous or not is_listed) and (changes := changes_between(previous, entry)):
            wrapped.change = changes[0]
            wrapped.change.is_one_write = not is_listed
        return wrapped

    def _replay(self, uid: str) -> WatchEvent:
        entry = self._latest[uid]
        wrapped = WatchEvent(type=self.held[uid].type, object=entry.load())
        wrapped.stream, wrapped.entry, wrapped.is_replay = self, entry, True
        return wrapped

    def _drop_the_unlisted(self) -> None:
        """Forget the objects that were deleted while the watch was down. kopf is never told."""
        for uid in self._latest.keys() - self._listed:
            if uid not in self.held or self.held[uid].type != "DELETED":
                self.forget(uid)
        self._listed = set()
