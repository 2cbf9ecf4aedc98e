"""Remembers recent Events, to count repeats, limit how many are posted and report refusals.

The limits are those of client-go's event recorder.
"""

import time
from dataclasses import dataclass, field
from typing import NamedTuple

from cachetools import LRUCache

from pilothouse.client.permissions import Permission, missing_permission
from pilothouse.client.token_bucket import TokenBucket
from pilothouse.inputs.clock import now

BURST = 25
REFILL_SECONDS = 300
_REMEMBERED = 4096


@dataclass
class EventLimit:
    """Allows `BURST` Events, and then one every `REFILL_SECONDS`."""

    bucket: TokenBucket = field(default_factory=lambda: TokenBucket(1 / REFILL_SECONDS, BURST))
    refusals: int = 0  # The number of Events that were dropped in a row.

    def take(self) -> bool:
        is_allowed = self.bucket.take(now().timestamp())
        self.refusals = 0 if is_allowed else self.refusals + 1
        return is_allowed


class RefusedEvents(NamedTuple):
    namespace: str
    permission: Permission


class EventHistory:
    def __init__(self) -> None:
        # When RBAC first refused each. The detector removes those that have since been allowed.
        self.refused: dict[RefusedEvents, float] = {}
        self._series: LRUCache[tuple[str, ...], tuple[str, int]] = LRUCache(_REMEMBERED)
        self._limits: LRUCache[tuple[str, ...], EventLimit] = LRUCache(_REMEMBERED)

    def count(self, key: tuple[str, ...], object_name: str) -> tuple[str, int]:
        """Count one occurrence of an Event, and return the Event's name and its count so far."""
        new_name = f"{object_name[:200].rstrip('.-')}.{time.time_ns():x}"
        name, count = self._series.get(key, (new_name, 0))
        self._series[key] = name, count + 1
        return name, count + 1

    def note_refusal(self, namespace: str, message: str) -> None:
        """Keep the refusal of an Event, if its message says that a permission is missing."""
        if (permission := missing_permission(message)) and len(self.refused) < _REMEMBERED:
            self.refused.setdefault(RefusedEvents(namespace, permission), time.time())

    def limit(self, key: tuple[str, ...]) -> EventLimit:
        return self._limits.setdefault(key, EventLimit())
