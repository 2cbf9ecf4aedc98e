"""Indexes a store's objects by the keys that a user's function returns."""

from collections.abc import Callable, Collection, Hashable, Set
from typing import TypeAlias

from pilothouse.cache.entry import CachedObject
from pilothouse.kube.kind import Key

KeysOf: TypeAlias = Callable[[CachedObject], Collection[str]]
IndexKey: TypeAlias = tuple[Hashable, str]  # an index's name, and one of its keys

# The only key of an object on which the index function raises.
UNKNOWN_KEY = "\0unknown"


class Index:
    def __init__(self, keys_of: KeysOf) -> None:
        self.keys_of = keys_of
        self._objects: dict[str, set[Key]] = {}
        self._keys: dict[Key, tuple[str, ...]] = {}  # The function may answer differently later.

    def add(self, entry: CachedObject) -> None:
        if keys := tuple(set(self.keys_of(entry))):
            self._keys[entry.key] = keys
        for key in keys:
            self._objects.setdefault(key, set()).add(entry.key)

    def discard(self, obj: Key) -> None:
        for key in self._keys.pop(obj, ()):
            self._objects[key].remove(obj)
            if not self._objects[key]:
                del self._objects[key]

    def find(self, key: str) -> Set[Key]:
        return self._objects.get(key, frozenset())
