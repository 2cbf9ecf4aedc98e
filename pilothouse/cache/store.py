"""Stores one watch's objects, overlaid with this manager's writes until the watch delivers them."""

import time
from collections.abc import Hashable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.indexes import Index, IndexKey, KeysOf
from pilothouse.cache.scope import Scope
from pilothouse.kube import managed_fields
from pilothouse.kube.diff import Path, changed_paths
from pilothouse.kube.kind import Key, Object
from pilothouse.kube.selectors import Selector

# Seconds for which a deleted uid is remembered. It only has to outlast the watch's lag.
_REMEMBER_DELETES = 300


def version_number(resource_version: str | None) -> int:
    """Convert a resource version to a number. Within one kind, these numbers only grow."""
    return int(resource_version) if resource_version and resource_version.isdecimal() else 0


class Store:
    def __init__(self, scope: Scope, indexes: Mapping[Hashable, KeysOf] | None = None) -> None:
        self.version = ""  # the last resource version that the watch delivered
        self.watched: dict[Key, CachedObject] = {}
        self.size = 0  # the size of `watched`, in bytes of JSON
        self._scope = scope
        self._indexes = {name: Index(keys_of) for name, keys_of in (indexes or {}).items()}
        self._by_owner: dict[str, set[Key]] = {}
        self._by_namespace: dict[str, set[Key]] = {}
        self._written: dict[Key, CachedObject] = {}
        self._deleted: dict[str, float] = {}
        self._awaited = 0

    # Updates from the watch.

    def put(self, entry: CachedObject) -> CachedObject | None:
        old = self._drop(entry.key)
        self.watched[entry.key] = entry
        self.size += len(entry.raw)
        for custom in self._indexes.values():
            custom.add(entry)
        for index, name in self._built_in_indexes(entry):
            index.setdefault(name, set()).add(entry.key)
        self._seen(entry)
        return old

    def remove(self, entry: CachedObject) -> CachedObject | None:
        self._seen(entry)
        self._deleted.pop(entry.uid, None)
        return self._drop(entry.key)

    def advance(self, version: str) -> None:
        """Record that the watch has delivered everything up to this version."""
        self.version = version
        reached, horizon = version_number(version), time.monotonic() - _REMEMBER_DELETES
        self._written = {
            key: entry
            for key, entry in self._written.items()
            if version_number(entry.version) > reached
        }
        self._deleted = {uid: at for uid, at in self._deleted.items() if at > horizon}

    def pending_writes(self) -> list[CachedObject]:
        return list(self._written.values())

    def forget_writes(self) -> None:
        self._written.clear()
        self._deleted.clear()

    def replace(
        self, entries: list[CachedObject], version: str, earlier_writes: list[CachedObject]
    ) -> None:
        """Replace the contents with a new list, which supersedes the writes made before it."""
        for entry in earlier_writes:
            if self._written.get(entry.key) is entry:
                del self._written[entry.key]
        if version_number(version) < version_number(self.version):
            self._awaited = 0
            self._deleted.clear()
        self.watched, self._by_owner, self._by_namespace, self.size = {}, {}, {}, 0
        self._indexes = {name: Index(old.keys_of) for name, old in self._indexes.items()}
        for entry in entries:
            self.put(entry)
        self.advance(version)

    def _seen(self, entry: CachedObject) -> None:
        self.version = entry.version
        written = self._written.get(entry.key)
        if written and version_number(written.version) <= version_number(entry.version):
            del self._written[entry.key]

    def _drop(self, key: Key) -> CachedObject | None:
        if old := self.watched.pop(key, None):
            self.size -= len(old.raw)
            for custom in self._indexes.values():
                custom.discard(key)
            for index, name in self._built_in_indexes(old):
                index[name].discard(key)
                if not index[name]:
                    del index[name]
        return old

    def _built_in_indexes(self, entry: CachedObject) -> Iterator[tuple[dict[str, set[Key]], str]]:
        """Yield the namespace and owner indexes, each with the object's key in it."""
        yield self._by_namespace, entry.key[0]
        for uid in set(entry.owners):
            yield self._by_owner, uid

    # This manager's own writes.

    def note_write(self, entry: CachedObject) -> None:
        earlier = self._written.get(entry.key)
        if version_number(entry.version) > version_number(
            earlier.version if earlier else self.version
        ):
            self._written[entry.key] = entry

    def note_delete(self, uid: str) -> None:
        self._deleted[uid] = time.monotonic()

    def await_version(self, version: str) -> None:
        """Mark the store as `behind` until it sees a write made through another API version."""
        self._awaited = max(self._awaited, version_number(version))

    @property
    def behind(self) -> bool:
        return self._awaited > 0 and version_number(self.version) < self._awaited

    # Reading.

    def get(self, key: Key) -> CachedObject | None:
        written = self._written.get(key)
        if written and not self._scope.selector.matches(written.labels or {}):
            return None
        if (self._scope.fields or self._scope.shard) and key not in self.watched:
            return None  # Only the API server can evaluate these selectors.
        entry = written or self.watched.get(key)
        return None if entry is None or entry.uid in self._deleted else entry

    def owned_by(self, uid: str) -> Sequence[CachedObject]:
        """Return the objects with this owner, as the watch delivered them, in no fixed order."""
        keys = self._by_owner.get(uid)
        return [self.watched[key] for key in keys] if keys else ()

    def has_any_in(self, namespace: str) -> bool:
        return namespace in self._by_namespace

    def select(
        self, namespace: str, selector: Selector, owner: str | None, index: IndexKey | None = None
    ) -> Iterator[CachedObject]:
        watched: Set[Key]
        if index:
            watched = self._indexes[index[0]].find(index[1])
        elif owner is not None:
            watched = self._by_owner.get(owner, set())
        elif namespace:
            watched = self._by_namespace.get(namespace, set())
        else:
            watched = self.watched.keys()
        keys = (k for k in watched | self._written.keys() if not namespace or k[0] == namespace)
        for key in sorted(keys):
            entry = self.get(key)
            if entry is None or (owner is not None and owner not in entry.owners):
                continue
            is_unindexed = index and key in self._written
            if index and is_unindexed and index[1] not in self._indexes[index[0]].keys_of(entry):
                continue
            if selector.matches(entry.labels or {}):
                yield entry


@dataclass(eq=False)
class Change:
    """One change to one object. Its paths and its writer are computed on first use."""

    # A watch reports an object that leaves its selector as deleted. See `SelectorCheck`.
    event: Literal["created", "updated", "deleted", "deselected"]
    entry: CachedObject  # for a deletion, the last known state
    previous: CachedObject | None = None  # for an update
    # False for a change found by a list, which may combine many writes.
    is_one_write: bool = True
    is_metadata: bool = False  # The watch sees only metadata, so more may have changed.
    may_have_entered: bool = False  # The "created" object may only have entered a selector.

    @property
    def entries(self) -> tuple[CachedObject, ...]:
        return (self.previous, self.entry) if self.previous else (self.entry,)

    @property
    def stamp(self) -> tuple[str, str] | None:
        """The uid and resource version by which a run's journal would identify this write."""
        if self.event == "deleted":
            return self.entry.uid, ""
        return (self.entry.uid, self.entry.version) if self.is_one_write else None

    @cached_property
    def paths(self) -> list[Path]:
        return changed_paths(self.old, self.new) if self.previous else []

    @cached_property
    def writer(self) -> str | None:
        if not self.is_one_write or self.event == "deleted":
            return None
        if self.previous:
            return managed_fields.writer(self.old, self.new)
        return managed_fields.creator(self.new)

    # All subscribers share these dicts, so never pass them to an operator's function.

    @cached_property
    def old(self) -> Object:
        return self.previous.load() if self.previous else {}

    @cached_property
    def new(self) -> Object:
        return self.entry.load()


def changes_between(old: CachedObject | None, new: CachedObject | None) -> list[Change]:
    """Return the changes from `old` to `new`. A new uid means a deletion and then a creation."""
    if old and new and old.uid == new.uid:
        return [] if old.raw == new.raw else [Change("updated", new, old)]
    return [*([Change("deleted", old)] if old else []), *([Change("created", new)] if new else [])]
