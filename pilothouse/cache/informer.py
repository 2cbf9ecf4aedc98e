"""Watches one kind in each of the manager's namespaces, and notifies the subscribed controllers."""

import asyncio
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from itertools import count

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.indexes import KeysOf
from pilothouse.cache.reflector import Fault, Reflector, WatchState, WatchTimings, note_fault
from pilothouse.cache.scope import Scope
from pilothouse.cache.store import Change, Store
from pilothouse.cache.watched_namespaces import WatchedNamespaces
from pilothouse.kube.api import Api
from pilothouse.kube.errors import Forbidden, retry_delay
from pilothouse.kube.kind import Key, Kind
from pilothouse.reports.snapshot import WatchStatus


@dataclass(frozen=True)
class Subscriber:
    name: str
    on_change: Callable[[Change], None]
    on_health: Callable[[], None]


class Informer:
    def __init__(self, kind: Kind, scope: Scope, namespace: str, observe: "Observer") -> None:
        self.kind = kind
        self.namespace = namespace  # If set, only this namespace is watched.
        self.scope = scope
        self.indexes: dict[Hashable, KeysOf] = {}  # All are added before the informer runs.
        self.namespaced = True
        self.subscribers: list[Subscriber] = []
        self.reflectors: dict[str, Reflector] = {}  # by namespace, or "" for all namespaces
        self.namespaces = WatchedNamespaces()  # `run` replaces it with those that it watches.
        self._first_namespaces: set[str] | None = None  # None until the watches start.
        self._discovery_fault: Fault | None = None
        self._observe = observe
        self._task: asyncio.Task[object] | None = None
        self._is_stopped = False

    async def run(self, api: Api, namespaces: WatchedNamespaces, timings: WatchTimings) -> None:
        """Watch until `stop` cancels the task that awaits this."""

        def make_reflector(namespace: str) -> Reflector:
            return Reflector(
                api,
                self.kind,
                namespace,
                self.scope,
                self.indexes,
                timings,
                self._changed,
                self._health_changed,
            )

        if self._is_stopped:
            return
        self._task = asyncio.current_task()
        self.namespaced = await self._discover_scope(api)
        self._discovery_fault = None
        if self.namespaced:
            self.namespaces = WatchedNamespaces([self.namespace]) if self.namespace else namespaces
        await self.namespaces.keep_watching(self.reflectors, make_reflector, self._watches_changed)

    def stop(self) -> None:
        """End the watches for good."""
        self._is_stopped = True
        if self._task:
            self._task.cancel()

    def unsubscribe(self, subscriber: Subscriber) -> None:
        # The list is replaced, because a subscriber may leave while the list is being notified.
        self.subscribers = [each for each in self.subscribers if each is not subscriber]

    async def _discover_scope(self, api: Api) -> bool:
        failures = count(1)
        while True:
            try:
                return (await api.discovery.resolve(self.kind)).namespaced
            except Exception as error:
                self._discovery_fault = note_fault(self.kind, error, self._discovery_fault)
                await asyncio.sleep(retry_delay(error, next(failures)))

    def _watches_changed(self, removed: list[Reflector]) -> None:
        if self._first_namespaces is None:
            self._first_namespaces = set(self.reflectors)
        for reflector in removed:
            self._first_namespaces.discard(reflector.namespace)
            # The namespace has gone with all its objects, which its watch may not have delivered.
            for entry in reflector.store.watched.values():
                is_metadata = self.scope.metadata_only
                self._changed(Change("deleted", entry, is_one_write=False, is_metadata=is_metadata))
        self._health_changed()

    def _changed(self, change: Change) -> None:
        self._observe(self, change)
        for subscriber in self.subscribers:
            subscriber.on_change(change)

    def _health_changed(self) -> None:
        for subscriber in self.subscribers:
            subscriber.on_health()

    def faults(self) -> list[tuple[str, Fault]]:
        """Return the namespace and the fault of each watch that is failing or throttled."""
        if not self.reflectors:
            return [("", self._discovery_fault)] if self._discovery_fault else []
        return [(r.namespace, r.fault) for r in self.reflectors.values() if r.fault]

    @property
    def state(self) -> WatchState:
        """The combined state, which is `WATCHING` only while every awaited watch works."""
        if not self._has_started:
            return WatchState.FAILING if self._is_failing else WatchState.STARTING
        states = {reflector.state for reflector in self.awaited()}
        if states == {WatchState.WATCHING} or not (states or self._is_failing):
            return WatchState.WATCHING
        return WatchState.FAILING if self._is_failing else WatchState.STARTING

    @property
    def has_listed(self) -> bool:
        return self._has_started and all(each.store.version for each in self.awaited())

    @property
    def _has_started(self) -> bool:
        return bool(self.reflectors) or self._first_namespaces is not None

    @property
    def _is_failing(self) -> bool:
        return bool(self.faults() or (self.namespaces.fault and not self.reflectors))

    def awaited(self) -> list[Reflector]:
        """Return the watches that must work before a controller may act.

        Without patterns, every watch must work. With patterns, other people create the namespaces
        and grant the permissions, and one such namespace must not hold up the others. So a watch is
        left out while it is forbidden. A watch that has never worked is also left out, if it has
        failed or its namespace is new.
        """
        if not self.namespaces.patterns:
            return list(self.reflectors.values())
        first, forbidden = self._first_namespaces or (), self.forbidden()
        return [
            each
            for each in self.reflectors.values()
            if each.namespace not in forbidden
            and (each.last_heard_at or (each.namespace in first and not each.fault))
        ]

    def forbidden(self) -> dict[str, Fault]:
        """Return each forbidden watch's fault, by namespace. Its objects may be outdated."""
        return {name: fault for name, fault in self.faults() if isinstance(fault.error, Forbidden)}

    def obstacle(self, namespace: str | None = None) -> str:
        """Return why the kind is not being watched, in one namespace or at all, or else ""."""
        if namespace is not None and (reflector := self.reflector(namespace)):
            state, faults = reflector.state, [reflector.fault] if reflector.fault else []
        elif namespace and self.namespaces.is_gone(namespace):
            return self.namespaces.why_unknown() or f"The namespace {namespace} has not been seen"
        else:
            state, faults = self.state, [fault for _, fault in self.faults()]
        if state is WatchState.WATCHING:
            return ""
        if faults:
            return f"Cannot watch {self.kind}: {faults[0].detail}"
        return self.namespaces.why_none() or f"Listing {self.kind}"

    def leaves_out(self, namespace: str) -> bool:
        """Return whether it is known that the kind is not to be watched in this namespace."""
        is_covered = self.reflector(namespace) or self.namespaces.matches(namespace)
        return self._has_started and not is_covered

    def namespace_names(self) -> list[str]:
        """Return the watched namespaces, or the patterns if they match none. Empty means all."""
        return [name for name in self.reflectors if name] or self.namespaces.patterns

    def reflector(self, namespace: str) -> Reflector | None:
        return self.reflectors.get("") or self.reflectors.get(namespace)

    def reliable_store(self, namespace: str) -> Store | None:
        """Return the namespace's store if it is up to date enough to answer reads."""
        reflector = self.reflector(namespace)
        if reflector and reflector.state is WatchState.WATCHING and not reflector.store.behind:
            return reflector.store
        return None

    def get(self, key: Key) -> CachedObject | None:
        reflector = self.reflector(key[0])
        return reflector.store.get(key) if reflector else None

    def entries(self) -> Iterator[CachedObject]:
        for reflector in self.reflectors.values():
            yield from reflector.store.watched.values()

    def count(self) -> int:
        return sum(len(reflector.store.watched) for reflector in self.reflectors.values())

    def statuses(self) -> list[WatchStatus]:
        fault = self._discovery_fault
        common: WatchStatus = {
            "api_version": self.kind.api_version,
            "kind": self.kind.kind,
            "namespace": self.namespace or ", ".join(self.namespaces.patterns),
            "labels": str(self.scope.selector),
            "fields": self.scope.fields,
            "metadata_only": self.scope.metadata_only,
            "state": self.state.value,
            "detail": fault.detail if fault else self.namespaces.why_none(),
            "objects": 0,
            "bytes": 0,
            "indexes": [name for name in self.indexes if isinstance(name, str)],
            "last_heard_at": None,
            "controllers": sorted({subscriber.name for subscriber in self.subscribers}),
        }
        return [
            {
                **common,
                "namespace": reflector.namespace,
                "state": reflector.state.value,
                "detail": reflector.fault.detail if reflector.fault else "",
                "objects": len(reflector.store.watched),
                "bytes": reflector.store.size,
                "last_heard_at": reflector.last_heard_at,
            }
            for reflector in self.reflectors.values()
        ] or [common]


Observer = Callable[[Informer, Change], object]
