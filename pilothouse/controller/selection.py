"""Applies a controller's `where` function, which selects its objects from the cache."""

from collections.abc import Callable
from typing import Any

from pilothouse.cache.entry import CachedObject
from pilothouse.handlers.crashes import Callback, Crashes, Role
from pilothouse.handlers.signatures import handler_name
from pilothouse.kube.kind import Key, Kind


class Selection:
    """Calls `where` once for each version of an object, and remembers the answer."""

    def __init__(self, kind: Kind, where: Callable[[Any], object], crashes: Crashes) -> None:
        self._kind, self._where, self._crashes = kind, where, crashes
        self._callback = Callback(Role.SELECTOR, handler_name(where), kind)
        self._answers: dict[Key, tuple[str, bool]] = {}

    def takes(self, entry: CachedObject) -> bool:
        version, answer = self._answers.get(entry.key, (None, False))
        if version != entry.version:
            answer = False  # If `where` raises, leave the object alone: it may be someone else's.
            with self._crashes.guard(self._callback, entry.key, lasting=True):
                answer = bool(self._where(self._kind.present(entry.load())))
            self._answers[entry.key] = entry.version, answer
        return answer

    def forget(self, key: Key) -> None:
        self._answers.pop(key, None)
