"""Keeps the objects that one run has read or written lately.

A write is compared with the object as it was before. The cache has that version only for the kinds
that a controller watches. For other kinds, the run has usually just read the object.
"""

import threading

from cachetools import LRUCache

from pilothouse.cache.entry import CachedObject
from pilothouse.kube.kind import Key, Kind

_MOST_OBJECTS = 20
_lock = threading.Lock()  # A kopf handler adds objects from its own thread.


class SeenObjects:
    def __init__(self) -> None:
        # Most runs read only from the cache, so this table is made when it is first needed.
        self._entries: LRUCache[tuple[str, str, Key], CachedObject] | None = None

    def add(self, answer: object, entry: CachedObject | None = None) -> None:
        """Keep a copy of an answer from the API server, if the answer is one stored object."""
        match answer:
            case {
                "apiVersion": str(api_version),
                "kind": str(kind),
                "metadata": {"name": str(), "uid": str(), "resourceVersion": str()},
            } if isinstance(answer, dict):
                entry = entry or CachedObject(answer)
                with _lock:
                    self._entries = self._entries or LRUCache(_MOST_OBJECTS)
                    self._entries[api_version, kind, entry.key] = entry

    def clear(self) -> None:
        with _lock:
            self._entries = None

    def get(self, kind: Kind, key: Key) -> CachedObject | None:
        with _lock:
            return self._entries.get((kind.api_version, kind.kind, key)) if self._entries else None
