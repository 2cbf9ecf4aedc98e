"""Passes an informer's objects and changes on to kopf, so that each kind is watched only once."""

from collections.abc import Callable
from dataclasses import dataclass

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.informer import Informer, Subscriber
from pilothouse.cache.reflector import WatchState
from pilothouse.cache.store import Change


@dataclass(eq=False)
class Feed:
    """Replaces one of kopf's list-and-watch requests. Its methods run on the manager's loop."""

    informer: Informer
    namespace: str  # It is empty for all namespaces.
    controller: str
    # This is called once with the list of objects, and then with each change.
    deliver: Callable[[list[CachedObject] | Change], None]

    def __post_init__(self) -> None:
        self._subscriber = Subscriber(self.controller, self._changed, self._list_when_ready)
        self._has_listed = False

    def start(self) -> None:
        self.informer.subscribers.append(self._subscriber)
        self._list_when_ready()

    def stop(self) -> None:
        self.informer.unsubscribe(self._subscriber)

    def _list_when_ready(self) -> None:
        watch = self.informer.reflector(self.namespace) if self.namespace else self.informer
        if self._has_listed or watch is None:
            return
        # kopf calls no handler until every namespace has been listed. So a forbidden namespace that
        # matches a pattern counts as listed. If it becomes readable, its objects arrive as changes.
        informer = self.informer
        is_skipped = informer.namespaces.patterns and self.namespace in informer.forbidden()
        if watch.state is WatchState.WATCHING or is_skipped:
            self._has_listed = True
            self.deliver([each for each in self.informer.entries() if self._covers(each)])

    def _changed(self, change: Change) -> None:
        if self._has_listed and self._covers(change.entry):
            self.deliver(change)

    def _covers(self, entry: CachedObject) -> bool:
        return self.namespace in ("", entry.key[0])
