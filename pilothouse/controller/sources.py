"""From changes in the cache to the keys that they concern."""

import logging
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from pilothouse.cache.informer import Informer, Subscriber
from pilothouse.cache.reflector import WatchState
from pilothouse.cache.shared import Cache, SharedCache
from pilothouse.cache.store import CachedObject, Change
from pilothouse.handlers.reconcile import Request
from pilothouse.handlers.signatures import handler_name
from pilothouse.handlers.tracebacks import user_traceback
from pilothouse.handlers.watch import Filter, Watch
from pilothouse.kube.kind import Key, Kind, group_kind
from pilothouse.kube.ownership import controller_reference, referenced_kind
from pilothouse.kube.selectors import Selector
from pilothouse.registry.registrations import ControllerRegistration
from pilothouse.reports.text import clip, summary

log = logging.getLogger("pilothouse.controller")


@dataclass(eq=False)
class Sources:
    """A controller's watches. They report nothing until `active` is set."""

    registration: ControllerRegistration
    shared: SharedCache
    enqueue: Callable[[Collection[Key], Kind, Change], None]
    on_health: Callable[[], None]

    def __post_init__(self) -> None:
        self.active = False
        self.is_synced = False  # kept up to date here, because each dispatch asks
        self.filtered = 0
        self.faults: dict[str, str] = {}  # by the name of the filter or mapper that last raised
        self._cache = Cache(self.shared)
        self._added: set[Kind] = set()

        subscribe, registration = self._subscribe, self.registration
        self.primary = subscribe(registration.kind, registration.selector, self._primary_changed)
        children = [
            subscribe(kind, Selector(), partial(self._child_changed, kind))
            for kind in registration.owns
        ]
        self._watched = [(watch, self._subscribe_to(watch)) for watch in registration.watches]
        self._needed = [self.primary, *children, *(informer for _, informer in self._watched)]

    def add(self, kind: Kind, keys_for: Callable[[Change], Iterable[Key]]) -> None:
        """Watch a kind that a run has met, once. The controller does not wait for this watch."""

        def changed(change: Change) -> None:
            self.enqueue([key for key in keys_for(change) if self.primary.get(key)], kind, change)

        if kind not in self._added:
            self._added.add(kind)
            self._subscribe(kind, Selector(), changed)

    def _subscribe_to(self, watch: Watch) -> Informer:
        handle = partial(self._other_changed, watch)
        return self._subscribe(
            watch.kind, Selector.parse(watch.labels), handle, watch.namespace or ""
        )

    def _subscribe(
        self, kind: Kind, selector: Selector, handle: Callable[[Change], None], namespace: str = ""
    ) -> Informer:
        def changed(change: Change) -> None:
            if self.active:
                handle(change)

        informer = self.shared.informer(kind, selector, namespace)
        informer.subscribers.append(Subscriber(self.registration.name, changed, self._reassess))
        return informer

    def _reassess(self) -> None:
        self.is_synced = self.awaited() is None
        self.on_health()

    def awaited(self) -> Informer | None:
        """The watch that the controller waits for: one that fails, or else one that is listing."""
        for state in (WatchState.FAILING, WatchState.STARTING):
            for informer in self._needed:
                if informer.state is state:
                    return informer
        return None

    def everything(self) -> Iterator[Key]:
        """Every key that the objects now in the cache ask for."""
        yield from (entry.key for entry in self.primary.entries())
        for watch, informer in self._watched:
            for entry in informer.entries():
                yield from self._mapped(watch, entry)

    def key(self, namespace: str | None, name: str) -> Key:
        return namespace if namespace and self.primary.namespaced else "", name

    def is_deselected(self, key: Key) -> bool:
        """Whether the object is outside the controller's `labels`."""
        return bool(self.registration.selector) and self.primary.get(key) is None

    def _primary_changed(self, change: Change) -> None:
        if self._passes(self.registration.when, change):
            self.enqueue([change.entry.key], self.registration.kind, change)

    def _child_changed(self, kind: Kind, change: Change) -> None:
        owners = {self._owner(entry) for entry in change.entries if entry.owners}
        # An owner that is not in the cache is gone, or not ours, or has its own event coming.
        self.enqueue([key for key in owners if key and self.primary.get(key)], kind, change)

    def _other_changed(self, watch: Watch, change: Change) -> None:
        if self._passes(watch.when, change):
            keys = (key for entry in change.entries for key in self._mapped(watch, entry))
            self.enqueue(dict.fromkeys(keys), watch.kind, change)

    def _owner(self, entry: CachedObject) -> Key | None:
        reference = controller_reference(entry.load())
        if reference and referenced_kind(reference) == group_kind(self.registration.kind):
            return self.key(entry.key[0], reference["name"])
        return None

    def _passes(self, when: Filter | None, change: Change) -> bool:
        old, new = change.previous, change.entry
        if when is None or old is None or (new.terminating and not old.terminating):
            return True
        try:
            passes = when(old.load(), new.load())
        except Exception as error:
            self._note_fault(when, error)
            return True  # a run too many is harmless
        self.faults.pop(handler_name(when), None)
        self.filtered += not passes
        return bool(passes)

    def _mapped(self, watch: Watch, entry: CachedObject) -> list[Key]:
        try:
            requests = watch.to_requests(entry.load(), self._cache) or ()
            keys = [self._key_of(request) for request in requests]
        except Exception as error:
            self._note_fault(watch.to_requests, error)
            return []
        self.faults.pop(handler_name(watch.to_requests), None)
        return [key for key in keys if not self.is_deselected(key)]

    def _key_of(self, request: object) -> Key:
        if (
            not isinstance(request, Request)
            or not isinstance(request.name, str)
            or not request.name
        ):
            raise TypeError("to_requests must return a list of Request(name, namespace)")
        if self.primary.namespaced and not (
            request.namespace and isinstance(request.namespace, str)
        ):
            raise ValueError(f"A Request for a {self.registration.kind.kind} needs a namespace")
        return self.key(request.namespace, request.name)

    def _note_fault(self, function: object, error: Exception) -> None:
        name = handler_name(function)
        fault = clip(f"{name} raised {summary(error)}", 500)
        if self.faults.get(name) != fault:
            log.error("%s: %s\n%s", self.registration.name, fault, user_traceback(error))
        self.faults[name] = fault
