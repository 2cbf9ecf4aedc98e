"""All of a manager's informers, and the reads that they can answer."""

import asyncio
from collections.abc import Iterator

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.indexes import KeysOf
from pilothouse.cache.informer import Informer, Observer
from pilothouse.cache.scope import Scope
from pilothouse.cache.store import Store
from pilothouse.kube.kind import Key, Kind, Object, group_kind
from pilothouse.kube.ownership import controller_reference
from pilothouse.kube.selectors import Selector

_UNSCOPED = ("Namespace", "Node")  # the usual built-in owners that have no namespace


class SharedCache:
    def __init__(self) -> None:
        self._informers: dict[tuple[str, str], list[Informer]] = {}
        self._by_kind: dict[Kind, list[Informer]] = {}
        self.indexes: dict[Kind, dict[str, KeysOf]] = {}  # complete before any informer is made
        self.observer: Observer = lambda informer, change: None  # sees every change
        self.unstarted: asyncio.Queue[Informer] = asyncio.Queue()

    def __iter__(self) -> Iterator[Informer]:
        for informers in self._informers.values():
            yield from informers

    def informer(self, kind: Kind, scope: Scope, namespace: str = "") -> Informer:
        for informer in self.of_kind(kind):
            if (informer.scope, informer.namespace) == (scope, namespace):
                return informer
        informer = Informer(kind, scope, namespace, lambda *seen: self.observer(*seen))
        if not scope.metadata_only:
            informer.indexes.update(self.indexes.get(kind, {}).items())
        self._informers.setdefault(group_kind(kind), []).append(informer)
        self._by_kind.setdefault(kind, []).append(informer)
        self.unstarted.put_nowait(informer)
        return informer

    def index_for(self, kind: Kind, index: tuple[str, str]) -> KeysOf:
        """The function of the index that a read names."""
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

    def lookup(
        self, kind: Kind, key: Key, *, metadata_only: bool = False
    ) -> tuple[bool, CachedObject | None]:
        """Whether the cache can answer, and the object if it exists. A selector can hide one."""
        for informer in self.of_kind(kind):
            if store := informer.reliable_store(key[0]):
                entry, scope = store.get(key), informer.scope
                if (metadata_only or not scope.metadata_only) if entry else not scope.hides_objects:
                    return True, entry
        return False, None

    def covering(self, kind: Kind, namespace: str, selector: Selector) -> Store | None:
        """A store that has every object of such a list, whole."""
        wide_enough = (
            each
            for each in self.of_kind(kind)
            if each.scope.selector.covers(selector)
            and not (each.scope.fields or each.scope.metadata_only)
        )
        return next(filter(None, (each.reliable_store(namespace) for each in wide_enough)), None)

    def note_write(self, kind: Kind, obj: Object) -> None:
        entries: dict[bool, CachedObject] = {}  # the whole object, and its metadata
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
