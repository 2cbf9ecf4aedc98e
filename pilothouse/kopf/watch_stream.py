"""Replaces one of kopf's watches, and replays the events that a pause has held.

An object's held events are merged into one event with its latest state. If they were replayed one
by one, kopf would repeat work that another manager has done since.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.store import Change
from pilothouse.kopf import internals
from pilothouse.kopf.controller import KopfController
from pilothouse.kopf.feed import Feed
from pilothouse.kopf.loop_bridge import LoopBridge

_EVENT_TYPES = {"created": "ADDED", "updated": "MODIFIED", "deleted": "DELETED"}


class HeldEvent:
    """An event to replay. Events compare by identity, so handling one never clears a later one."""

    def __init__(self, event_type: str | None) -> None:
        # `is_gone` decides whether to replay a deletion, since the object may match the selectors
        # again by then.
        self.type = "ADDED" if event_type == "DELETED" else event_type


@dataclass(slots=True, eq=False)
class WatchedObject:
    latest: CachedObject
    is_gone: bool = False  # It has been deleted, or has left the watch's selectors.
    held: HeldEvent | None = None
    # The changes that no pass has seen. Before version 1.42, kopf skips all but the last event.
    changes: tuple[Change, ...] = ()
    # The resource version that the `on.event` handlers last got.
    delivered: str = ""

    def take_changes(self, last: Change | None) -> tuple[Change, ...]:
        """Remove and return the unseen changes up to and including `last`."""
        count = self.changes.index(last) + 1 if last in self.changes else 0
        taken, self.changes = self.changes[:count], self.changes[count:]
        return taken


class WatchEvent(dict[str, Any]):
    """A watch event in the form that kopf expects, with our own attributes added."""

    __slots__ = ("change", "entry", "is_replay", "stream", "watched")
    stream: "WatchStream"
    watched: WatchedObject
    entry: CachedObject
    change: Change | None
    is_replay: bool


class WatchStream:
    """One watch's events and each object's latest state. It lives on kopf's thread."""

    def __init__(self, controller: KopfController, manager: LoopBridge, kopf: LoopBridge) -> None:
        self.controller, self.manager, self.kopf = controller, manager, kopf
        self.objects: dict[str, WatchedObject] = {}  # The keys are uids.
        # This queue holds what the feed delivers, and the objects to replay. None means that a peer
        # has taken over.
        self._arrivals: asyncio.Queue[list[CachedObject] | Change | WatchedObject | None] = (
            asyncio.Queue()
        )

    async def events(self, namespace: str, peer_pause: Any) -> AsyncIterator[Any]:
        """Yield kopf's watch events. While a peer has priority, yield none, and then list again."""
        while True:
            await peer_pause.wait_for(False)
            arrivals = self._arrivals = asyncio.Queue()
            deliver = partial(self.kopf.call_soon, arrivals.put_nowait)
            feed = Feed(self.controller.informer, namespace, self.controller.name, deliver)
            self.manager.call_soon(feed.start)
            pausing = asyncio.create_task(_end_when_on(peer_pause, arrivals))
            try:
                while (arrival := await arrivals.get()) is not None:
                    for event in self._events_of(arrival):
                        yield event
                        # Let kopf's workers run, so that early objects finish first.
                        await asyncio.sleep(0)
            finally:
                pausing.cancel()
                self.manager.call_soon(feed.stop)

    def hold_event(self, watched: WatchedObject, event_type: str | None) -> None:
        """Hold an event, and replay it once a run may start for the object."""
        entry, earlier = watched.latest, watched.held
        if entry.uid not in self.objects:
            return
        is_first_kept = earlier and earlier.type in ("ADDED", None)
        watched.held = HeldEvent(earlier.type if earlier and is_first_kept else event_type)
        replay = partial(self.kopf.call_soon, lambda: self._arrivals.put_nowait(watched))
        self.manager.call_soon(self.controller.when_free, entry.key, entry.uid, replay)

    def forget(self, watched: WatchedObject) -> None:
        entry, watched.held = watched.latest, None
        if self.objects.pop(entry.uid, None):
            self.manager.call_soon(self.controller.forget, entry.key, entry.uid)

    def _events_of(self, arrival: list[CachedObject] | Change | WatchedObject) -> Iterator[Any]:
        match arrival:
            case WatchedObject(latest=latest, held=HeldEvent() as held):
                event_type = "DELETED" if arrival.is_gone else held.type
                yield self._event(event_type, latest, is_replay=True)
            case Change(event, entry):
                is_listed = not (arrival.is_one_write or arrival.may_have_entered)
                event_type = None if is_listed and event != "deleted" else _EVENT_TYPES[event]
                yield self._event(event_type, entry, arrival)
            case list(entries):
                yield from self._listing(entries)

    def _listing(self, entries: list[CachedObject]) -> Iterator[Any]:
        listed = {each.uid for each in entries}
        for uid, watched in list(self.objects.items()):
            if uid in listed:
                watched.held = None
            elif watched.held and watched.is_gone:
                self.hold_event(watched, watched.held.type)
            else:
                self.forget(watched)  # It was deleted while a peer had priority.
        for entry in entries:
            yield self._event(None, entry)
        yield internals.LISTED

    def _event(
        self,
        event_type: str | None,
        entry: CachedObject,
        change: Change | None = None,
        *,
        is_replay: bool = False,
    ) -> WatchEvent:
        watched = self.objects.setdefault(entry.uid, WatchedObject(entry))
        watched.latest, watched.is_gone = entry, event_type == "DELETED"
        if change:
            watched.changes += (change,)
        event = WatchEvent(type=event_type, object=entry.load())
        event.stream, event.watched, event.entry = self, watched, entry
        event.change, event.is_replay = change, is_replay
        return event


async def _end_when_on(toggle: Any, arrivals: asyncio.Queue[Any]) -> None:
    await toggle.wait_for(True)
    arrivals.put_nowait(None)
