"""Watches one kind in each of the manager's namespaces, and notifies the subscribed controllers."""

import asyncio
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.indexes import KeysOf
from pilothouse.cache.reflector import Fault, Reflector, WatchState, WatchTimings, note_fault
from pilothouse.cache.scope import Scope
from pilothouse.cache.store import Change, Store
from pilothouse.kube.api import Api
from pilothouse.kube.errors import retry_delay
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
        self.namespace = namespace  # If set, it replaces the manager's namespaces.
        self.scope = scope
        self.indexes: dict[Hashable, KeysOf] = {}  # All are added before the informer runs.
        self.namespaced = True
        self.subscribers: list[Subscriber] = []
        self.reflectors: dict[str, Reflector] = {}  # by namespace, or "" for all namespaces
        self._discovery_fault: Fault | None = None
        self._observe = observe
        self._task: asyncio.Task[object] | None = None
        self._is_stopped = False

    async def run(self, api: Api, namespaces: Sequence[str], timings: WatchTimings) -> None:
        """Watch until `stop` cancels the task that awaits this."""
        if self._is_stopped:
            return
        self._task = asyncio.current_task()
        self.namespaced = await self._discover_scope(api)
        namespaces = [self.namespace] if self.namespace else namespaces
        for namespace in namespaces if namespaces and self.namespaced else [""]:
            self.reflectors[namespace] = Reflector(
                api,
                self.kind,
                namespace,
                self.scope,
                self.indexes,
                timings,
                self._changed,
                self._health_changed,
            )
        await asyncio.gather(*(reflector.run() for reflector in self.reflectors.values()))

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
        """The combined state, which is `WATCHING` only while every namespace is being watched."""
        if {reflector.state for reflector in self.reflectors.values()} == {WatchState.WATCHING}:
            return WatchState.WATCHING
        return WatchState.FAILING if self.faults() else WatchState.STARTING

    @property
    def has_listed(self) -> bool:
        return bool(self.reflectors) and all(r.store.version for r in self.reflectors.values())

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
        common: WatchStatus = {
            "api_version": self.kind.api_version,
            "kind": self.kind.kind,
            "namespace": self.namespace,
            "labels": str(self.scope.selector),
            "fields": self.scope.fields,
            "metadata_only": self.scope.metadata_only,
            "state": self.state.value,
            "detail": self._discovery_fault.detail if self._discovery_fault else "",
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
