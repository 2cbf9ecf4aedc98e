"""Calls an operator's index function on cached objects, and catches its exceptions."""

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.indexes import UNKNOWN_KEY, KeysOf
from pilothouse.handlers.crashes import Callback, Crashes, Role
from pilothouse.handlers.watch import Keys
from pilothouse.kube.kind import Kind


def guarded_keys(kind: Kind, name: str, keys: Keys, crashes: Crashes) -> KeysOf:
    """Wrap an index function. If it raises, the object gets `UNKNOWN_KEY`, and a crash is noted."""
    callback = Callback(Role.INDEX, name, kind)

    def keys_of(entry: CachedObject) -> list[str]:
        with crashes.guard(callback, entry.key, lasting=True):
            answer = keys(kind.present(entry.load())) or ()
            # An optional field that is not set gives no key.
            found = [answer] if isinstance(answer, str) else [k for k in answer if k is not None]
            if not all(isinstance(key, str) for key in found):
                raise TypeError("It must return a list of strings")
            return found
        return [UNKNOWN_KEY]

    return keys_of
