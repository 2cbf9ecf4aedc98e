"""Sharing a bounded space fairly among its owners, such as the controllers of one manager."""

from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator
from typing import Generic, TypeVar

K = TypeVar("K")
V = TypeVar("V")


def fair_share(amounts: Iterable[int], room: int) -> int:
    """Return the largest limit per owner at which all the amounts together fit in `room`."""
    remaining = sorted(amounts, reverse=True)
    while len(remaining) > 1 and remaining[-1] * len(remaining) <= room:
        room -= remaining.pop()
    return room // max(len(remaining), 1)


class FairTable(Generic[K, V]):
    """A bounded mapping whose entries have owners.

    When it is full, the owner with the most entries loses its least recently used one. So an owner
    with no more than an equal share never loses an entry to another owner.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._entries: dict[K, tuple[Hashable, V]] = {}
        # Each owner's keys, least recently used first.
        self._keys: dict[Hashable, OrderedDict[K, None]] = {}

    def __contains__(self, key: K) -> bool:
        return key in self._entries

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[K]:
        return iter(self._entries)

    def __getitem__(self, key: K) -> V:
        owner, value = self._entries[key]
        self._keys[owner].move_to_end(key)
        return value

    def get(self, key: K) -> V | None:
        return self[key] if key in self._entries else None

    def items(self) -> list[tuple[K, V]]:
        """Return a copy, in the order of insertion. This does not count as using the entries."""
        return [(key, value) for key, (_, value) in self._entries.items()]

    def put(self, key: K, value: V, *, owner: Hashable) -> V:
        self.pop(key)
        if len(self) >= self._limit:
            largest = max(self._keys.get(owner, ()), *self._keys.values(), key=len)
            self.pop(next(iter(largest)))
        self._entries[key] = owner, value
        self._keys.setdefault(owner, OrderedDict())[key] = None
        return value

    def has_room_for(self, owner: Hashable) -> bool:
        """Whether the owner can add an entry and stay within its share.

        Check this where an entry needs time to gather evidence. Otherwise an owner with too many
        objects would keep replacing its own entries, and none would last long enough.
        """
        if len(self) < self._limit:
            return True
        return len(self._keys.get(owner, ())) + 1 < max(map(len, self._keys.values()))

    def pop(self, key: K) -> V | None:
        if key not in self._entries:
            return None
        owner, value = self._entries.pop(key)
        del self._keys[owner][key]
        if not self._keys[owner]:
            del self._keys[owner]
        return value

    def clear(self) -> None:
        self._entries.clear()
        self._keys.clear()
