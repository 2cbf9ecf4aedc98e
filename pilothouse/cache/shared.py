"""All of a manager's informers, and the reads that they can answer."""

import asyncio
from collections.abc import Iterator

from pilothouse.cache.informer import Informer, Observer
from pilothouse.cache.store import CachedObject, Store
from pilothouse.kube.kind import Key, Kind, Object, group_kind
from pilothouse.kube.ownership import controller_reference
from pilothouse.kube.selectors import Labels, Selector

_UNSCOPED = ("Namespace", "Node")  # the usual built-in owners that have no namespace


class SharedCache:
    def __init__(self) -> None:
        self._informers: dict[tuple[str, str], list[Informer]] = {}
        self._by_kind: dict[Kind, list[Informer]] = {}
        self.observer: Observer = lambda informer, change: None  # sees every change
        self.unstarted: asyncio.Queue[Informer] = asyncio.Queue()

    def __iter__(self) -> Iterator[Informer]:
        for informers in self._informers.values():
            yield from informers

    def informer(self, kind: Kind, selector: Selector, namespace: str = "") -> Informer:
        for informer in self.of_kind(kind):
            if (informer.selector, informer.namespace) == (selector, namespace):
                return informer
        informer = Informer(kind, selector, namespace, lambda *seen: self.observer(*seen))
        self._informers.setdefault(group_kind(kind), []).append(informer)
        self._by_kind.setdefault(kind, []).append(informer)
        self.unstarted.put_nowait(informer)
        return informer

    def of_kind(self, kind: Kind) -> list[Informer]:
        return self._by_kind.get(kind, [])

    def of_any_version(self, group_and_kind: tuple[str, str]) -> list[Informer]:
        return self._informers.get(group_and_kind, [])

    def children_of(self, uid: str, namespace: str) -> Iterator[tuple[Kind, Key]]:
        """The watched objects that have an owner reference to this uid. One may come twice."""
        for informer in self:
            for reflector in informer.reflectors.values():
                for entry in reflector.store.select(namespace, Selector(), uid):
                    yield informer.kind, entry.key

    def owner_of(self, obj: Object) -> tuple[Kind, Key] | None:
        """Its controlling owner, or else its first. A reference does not tell the owner's scope."""
        references = obj["metadata"].get("ownerReferences") or [None]
        if (reference := controller_reference(obj) or references[0]) is None:
            return None
        try:
            kind = Kind.of(reference)
        except ValueError:
            return None
        informers = self.of_any_version(group_kind(kind))
        is_namespaced = all(each.namespaced for each in informers) and kind.kind not in _UNSCOPED
        return kind, (obj["metadata"].get("namespace", "") * is_namespaced, reference["name"])

    def lookup(self, kind: Kind, key: Key) -> tuple[bool, CachedObject | None]:
        """Whether the cache can answer, and the object if it exists. A selector can hide one."""
        for informer in self.of_kind(kind):
            store = informer.reliable_store(key[0])
            if store and ((entry := store.get(key)) or not informer.selector):
                return True, entry
        return False, None

    def covering(self, kind: Kind, namespace: str, selector: Selector) -> Store | None:
        wide_enough = (each for each in self.of_kind(kind) if each.selector.covers(selector))
        return next(filter(None, (each.reliable_store(namespace) for each in wide_enough)), None)

    def note_write(self, kind: Kind, obj: Object) -> None:
        entry = None
        for informer, store in self._stores(kind, obj["metadata"].get("namespace", "")):
            if informer.kind == kind:
                store.note_write(entry := entry or CachedObject(obj))
            else:
                store.await_version(obj["metadata"].get("resourceVersion", ""))

    def note_delete(self, kind: Kind, namespace: str, uid: str) -> None:
        for _, store in self._stores(kind, namespace):
            store.note_delete(uid)

    def _stores(self, kind: Kind, namespace: str) -> Iterator[tuple[Informer, Store]]:
        for informer in self.of_any_version(group_kind(kind)):
            if reflector := informer.reflector(namespace):
                yield informer, reflector.store


class Cache:
    """Reads of what the manager's controllers watch. They never wait, and never ask the server."""

    def __init__(self, shared: SharedCache) -> None:
        self._shared = shared

    def _informers(self, kind: Kind) -> list[Informer]:
        if informers := self._shared.of_kind(kind):
            return informers
        raise LookupError(f"No controller watches {kind}, so it is not in the cache")

    def get(self, kind: Kind, name: str, namespace: str | None = None) -> Object | None:
        for informer in self._informers(kind):
            if entry := informer.get((namespace or "" if informer.namespaced else "", name)):
                return entry.load()
        return None

    def list(
        self, kind: Kind, namespace: str | None = None, *, labels: Labels | None = None
    ) -> list[Object]:
        selector = Selector.parse(labels)
        found = {
            entry.key: entry
            for informer in self._informers(kind)
            for reflector in informer.reflectors.values()
            for entry in reflector.store.select(
                namespace or "" if informer.namespaced else "", selector, None
            )
        }
        return [found[key].load() for key in sorted(found)]
