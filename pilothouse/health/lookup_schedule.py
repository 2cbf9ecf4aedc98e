"""Schedules the periodic reads of children that no watch delivers."""

from collections import OrderedDict
from typing import Generic, TypeVar

from pilothouse.diagnosis.clock import Clock
from pilothouse.diagnosis.thresholds import LASTING, PATIENCE
from pilothouse.health.judged_kinds import JudgedObjects
from pilothouse.health.lookups import Lookup
from pilothouse.kube.kind import Key

T = TypeVar("T")
Slot = tuple[JudgedObjects, Key]

REQUESTS_PER_SECOND = 2


class _Queue(Generic[T]):
    """A queue that releases each item after a fixed wait."""

    def __init__(self, clock: Clock, wait: float) -> None:
        self._clock, self._wait = clock, wait
        self._joined_at: OrderedDict[T, float] = OrderedDict()

    def add(self, item: T) -> None:
        self._joined_at.setdefault(item, self._clock.now())

    def remove(self, item: T) -> None:
        self._joined_at.pop(item, None)

    def take(self) -> list[T]:
        """Remove and return the first item, if it is due."""
        first = next(iter(self._joined_at.values()), None)
        is_due = first is not None and self._clock.since(first) >= self._wait
        return [self._joined_at.popitem(last=False)[0]] if is_due else []


class LookupSchedule:
    """Queues the objects whose unwatched children must be read again.

    Healthy and unhealthy objects have separate queues, so that neither group starves the other.
    """

    def __init__(self, clock: Clock) -> None:
        self._healthy = _Queue[Slot](clock, PATIENCE)
        self._unhealthy = _Queue[Slot](clock, LASTING)
        # Each of these lookups serves a whole namespace.
        self.namespaces = _Queue[Lookup](clock, LASTING)

    def update(
        self, objects: JudgedObjects, key: Key, wanted: list[Lookup], *, is_healthy: bool
    ) -> None:
        shared = [each for each in wanted if each.what == "owned"]
        for lookup in shared:
            self.namespaces.add(lookup)
        joined, left = (
            (self._healthy, self._unhealthy) if is_healthy else (self._unhealthy, self._healthy)
        )
        left.remove((objects, key))
        if len(wanted) > len(shared):
            joined.add((objects, key))
        else:
            joined.remove((objects, key))

    def take_due(self) -> list[Slot]:
        return self._unhealthy.take() + self._healthy.take()
