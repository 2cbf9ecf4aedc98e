"""Holds all of a manager's informers, and finds the one that can answer a read."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from typing import TypeVar

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.indexes import KeysOf
from pilothouse.cache.informer import Informer, Observer
from pilothouse.cache.scope import Scope
from pilothouse.cache.store import Change, Store
from pilothouse.kube.built_in import built_in_kinds
from pilothouse.kube.kind import Key, Kind, Object, group_kind
from pilothouse.kube.ownership import controller_reference
from pilothouse.kube.selectors import Selector

_CLUSTER_SCOPED = {group_kind(kind) for kind, _ in built_in_kinds() if not kind.namespaced}

KeyT = TypeVar("KeyT")


def _without(informer: Informer, table: dict[KeyT, list[Informer]]) -> dict[KeyT, list[Informer]]:
    """Return a copy of the table, so that a loop over the original is not disturbed."""
    kept = {key: [each for each in row if each is not informer] for key, row in table.items()}
    return {key: row for key, row in kept.items() if row}


class SharedCache:
    def __init__(self) -> None:
        self._informers: dict[tuple[str, str], list[Informer]] = {}
        self._by_kind: dict[Kind, list[Informer]] = {}
        self._users: Counter[Informer] = Counter()
        self.indexes: dict[Kind, dict[str, KeysOf]] = {}  # All are added before the first informer.
        self.observer: Observer = lambda informer, change: None  # called for every change
        self.unstarted: asyncio.Queue[Informer] = asyncio.Queue()

    def __iter__(self) -> Iterator[Informer]:
        for informers in self._informers.values():
            yield from informers

    def informer(self, kind: Kind, scope: Scope, namespace: str = "") -> Informer:
        """Return the informer for this kind and scope. A new one is queued in `unstarted`.

        The informer runs until each caller has passed it to `release`.
        """
        for informer in self.of_kind(kind):
            if (informer.scope, informer.namespace) == (scope, namespace):
                self._users[informer] += 1
                return informer
        informer = Informer(kind, scope, namespace, lambda *seen: self.observer(*seen))
        if not scope.metadata_only:
            informer.indexes.update(self.indexes.get(kind, {}).items())
        self._informers.setdefault(group_kind(kind), []).append(informer)
        self._by_kind.setdefault(kind, []).append(informer)
        self._users[informer] = 1
        self.unstarted.put_nowait(informer)
        return informer

    def release(self, informer: Informer) -> None:
        """Give up one use of an informer. After the last, it stops and leaves the cache."""
        self._users[informer] -= 1
        if self._users[informer]:
            return
        del self._users[informer]
        informer.stop()
        self._informers = _without(informer, self._informers)
        self._by_kind = _without(informer, self._by_kind)
        # The observer is told that these objects were deleted, as when an object leaves a selector.
        for entry in informer.entries():
            self.observer(informer, Change("deleted", entry, is_one_write=False))

    def index_for(self, kind: Kind, index: tuple[str, str]) -> KeysOf:
        """Validate the `index` argument of a read, and return the index's key function."""
        if isinstance(index, str) or [isinstance(each, str) for each in index] != [True, True]:
            raise TypeError('index is a name and a key, both text, as in index=("host", "a.com")')
        known = self.indexes.get(kind, {})
        if (keys_of := known.get(index[0])) is None:
            raise LookupError(
                f"{kind} has no index {index[0]!r}. `add_index` has added: "
                f"{', '.join(known) or 'none'}"
            )
        return keys_of

    def of_kind(self, kind: Kind) -> list[Informer]:
        return self._by_kind.get(kind, [])

    def of_any_version(self, group_and_kind: tuple[str, str]) -> list[Informer]:
        return self._informers.get(group_and_kind, [])

    def owned_by(self, uid: str) -> Iterator[tuple[Informer, CachedObject]]:
        """Yield the watched objects that have an owner reference to this uid, in no fixed order.

        An object is yielded once for each informer that holds it.
        """
        for informers in self._informers.values():
            for informer in informers:
                for reflector in informer.reflectors.values():
                    for entry in reflector.store.owned_by(uid):
                        yield informer, entry

    def children_of(self, uid: str, namespace: str) -> Iterator[tuple[Kind, Key]]:
        """Yield the watched objects that this uid owns. An object may be yielded twice."""
        for informer in self:
            for reflector in informer.reflectors.values():
                for entry in reflector.store.select(namespace, Selector(), uid):
                    yield informer.kind, entry.key

    def owner_of(self, obj: Object) -> tuple[Kind, Key] | None:
        """Return the kind and key of the object's controlling owner, or else of its first owner.

        An owner reference does not say whether the owner is namespaced. It is taken to be, unless
        an informer or the table of built-in kinds says otherwise.
        """
        references = obj["metadata"].get("ownerReferences") or [None]
        if (reference := controller_reference(obj) or references[0]) is None:
            return None
        try:
            kind = Kind.of(reference)
        except ValueError:
            return None
        informers = self.of_any_version(group_kind(kind))
        is_namespaced = (
            all(each.namespaced for each in informers) and group_kind(kind) not in _CLUSTER_SCOPED
        )
        return kind, (obj["metadata"].get("namespace", "") * is_namespaced, reference["name"])

    def lookup(
        self, kind: Kind, key: Key, *, metadata_only: bool = False
    ) -> tuple[bool, CachedObject | None]:
        """Return whether the cache can answer, and the object if it exists.

        A watch with a selector cannot prove that an object does not exist.
        """
        for informer in self.of_kind(kind):
            if store := informer.reliable_store(key[0]):
                entry, scope = store.get(key), informer.scope
                if (metadata_only or not scope.metadata_only) if entry else not scope.hides_objects:
                    return True, entry
        return False, None

    def covering(self, kind: Kind, namespace: str, selector: Selector) -> Store | None:
        """Return a store that has every object of this list in full, if there is one."""
        wide_enough = (
            each
            for each in self.of_kind(kind)
            if each.scope.selector.covers(selector)
            and not (each.scope.fields or each.scope.shard or each.scope.metadata_only)
        )
        return next(filter(None, (each.reliable_store(namespace) for each in wide_enough)), None)

    def note_write(self, kind: Kind, obj: Object) -> None:
        """Record an object that this manager wrote, so that reads see it before the watch does."""
        entries: dict[bool, CachedObject] = {}  # keyed by whether it is metadata only
        for informer, store in self._stores(kind, obj["metadata"].get("namespace", "")):
            if informer.kind != kind:
                store.await_version(obj["metadata"].get("resourceVersion", ""))
                continue
            if (part := informer.scope.metadata_only) not in entries:
                entries[part] = CachedObject(informer.scope.trim(obj))
            store.note_write(entries[part])

    def note_delete(self, kind: Kind, namespace: str, uid: str) -> None:
        for _, store in self._stores(kind, namespace):
            store.note_delete(uid)

    def _stores(self, kind: Kind, namespace: str) -> Iterator[tuple[Informer, Store]]:
        for informer in self.of_any_version(group_kind(kind)):
            if reflector := informer.reflector(namespace):
                yield informer, reflector.store
