"""One of kopf's watches, with the events that a pause has held played again at its end.

An object's held events become one, with its latest state. Played one by one, an old event would
have kopf handle again what another manager has handled since.
"""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.store import Change, changes_between
from pilothouse.kopf import internals
from pilothouse.kopf.controller import KopfController
from pilothouse.kopf.crossing import Crossing
from pilothouse.kube.kind import Key


class Delivery(dict[str, Any]):
    """An event as kopf and its handlers know it, with what we add."""

    stream: "Stream"
    entry: CachedObject
    change: Change | None = None
    is_replay = False


class Missed:
    """Compared by identity, so that catching up with one does not clear a later one."""

    def __init__(self, event_type: str | None) -> None:
        self.type = event_type


class Stream:
    """It lives on kopf's thread."""

    def __init__(self, controller: KopfController, manager: Crossing) -> None:
        self.controller, self.manager = controller, manager
        self.kopf = Crossing(asyncio.get_running_loop())
        self.missed: dict[str, Missed] = {}  # by uid
        self._latest: dict[str, CachedObject] = {}
        self._listed: set[str] = set()
        self._arrivals: asyncio.Queue[object] = asyncio.Queue()  # events, uids to replay, an error

    async def events(self, watch: AsyncIterator[Any]) -> AsyncIterator[Any]:
        reader = asyncio.create_task(self._read(watch))
        try:
            while True:
                match await self._arrivals.get():
                    case Exception() as error:
                        raise error
                    case str(uid):
                        if uid in self.missed and uid in self._latest:
                            yield self._replay(uid)
                            # Or all would go through kopf in step, and none would end early.
                            await asyncio.sleep(0)
                    case {"type": None | "ADDED" | "MODIFIED" | "DELETED"} as event:
                        yield self._deliver(event)
                    case other:
                        if other is internals.LISTED:
                            self._drop_the_unlisted()
                        yield other
        finally:
            reader.cancel()

    def miss(self, key: Key, uid: str, event_type: str | None) -> None:
        """Play the object again once it is free."""
        if uid not in self._latest:
            return
        earlier = self.missed.get(uid)
        is_first_kept = earlier and event_type != "DELETED" and earlier.type != "MODIFIED"
        self.missed[uid] = Missed(earlier.type if earlier and is_first_kept else event_type)
        replay = partial(self.kopf.tell, self._arrivals.put_nowait, uid)
        self.manager.tell(self.controller.when_free, key, uid, replay)

    def catch_up(self, uid: str, missed: Missed | None) -> None:
        if missed and self.missed.get(uid) is missed:
            del self.missed[uid]

    def forget(self, uid: str) -> None:
        self.missed.pop(uid, None)
        if entry := self._latest.pop(uid, None):
            self.manager.tell(self.controller.forget, entry.key, uid)

    def latest(self, uid: str) -> CachedObject | None:
        return self._latest.get(uid)

    async def _read(self, watch: AsyncIterator[Any]) -> None:
        try:
            async for event in watch:
                self._arrivals.put_nowait(event)
                await asyncio.sleep(0)
        except Exception as error:
            self._arrivals.put_nowait(error)

    def _deliver(self, event: Any) -> Delivery:
        delivery = Delivery(event)
        delivery.stream, delivery.entry = self, CachedObject(event["object"])
        entry, is_listed = delivery.entry, event["type"] is None
        previous, self._latest[entry.uid] = self._latest.get(entry.uid), entry
        if is_listed:
            self._listed.add(entry.uid)
        if event["type"] == "DELETED":
            delivery.change = Change("deleted", entry)
        elif (previous or not is_listed) and (changes := changes_between(previous, entry)):
            delivery.change = changes[0]
            delivery.change.is_one_write = not is_listed
        return delivery

    def _replay(self, uid: str) -> Delivery:
        entry = self._latest[uid]
        delivery = Delivery(type=self.missed[uid].type, object=entry.load())
        delivery.stream, delivery.entry, delivery.is_replay = self, entry, True
        return delivery

    def _drop_the_unlisted(self) -> None:
        """They were deleted while the watch was down, and kopf is never told."""
        for uid in self._latest.keys() - self._listed:
            if uid not in self.missed or self.missed[uid].type != "DELETED":
                self.forget(uid)
        self._listed = set()
