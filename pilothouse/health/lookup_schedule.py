"""Decides when an object's unwatched children are next read, if nobody asks about it."""

from collections import OrderedDict

from pilothouse.diagnosis.clock import Clock
from pilothouse.diagnosis.thresholds import LASTING, PATIENCE
from pilothouse.health.judged_kinds import JudgedObjects
from pilothouse.health.lookups import Lookup
from pilothouse.kube.kind import Key

Slot = tuple[JudgedObjects, Key]

REQUESTS_PER_SECOND = 2
_WAITS = {False: LASTING, True: PATIENCE}  # By whether the object is well.


class LookupSchedule:
    """Objects that are well take turns with those that are not, so neither starves the other."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        # Each line has the times at which its objects joined it, oldest first.
        self._lines: dict[bool, OrderedDict[Slot, float]] = {k: OrderedDict() for k in _WAITS}

    def update(
        self, objects: JudgedObjects, key: Key, wanted: list[Lookup], *, is_well: bool
    ) -> None:
        if wanted:
            self._lines[not is_well].pop((objects, key), None)
            self._lines[is_well].setdefault((objects, key), self._clock.now())
        else:
            self.remove(objects, key)

    def remove(self, objects: JudgedObjects, key: Key) -> None:
        for line in self._lines.values():
            line.pop((objects, key), None)

    def take_due(self) -> list[Slot]:
        """Remove and return the first object of each line, if it has waited long enough."""
        return [
            line.popitem(last=False)[0]
            for is_well, line in self._lines.items()
            if line and self._clock.since(next(iter(line.values()))) >= _WAITS[is_well]
        ]
