"""Remembers recent Events, to count repeats, limit how many are posted and report refusals.

The limits are those of client-go's event recorder.
"""

import time
from dataclasses import dataclass
from typing import NamedTuple

from cachetools import LRUCache

from pilothouse.client.permissions import Permission, missing_permission
from pilothouse.inputs.clock import now

BURST = 25
REFILL_SECONDS = 300
_REMEMBERED = 4096


@dataclass
class TokenBucket:
    """Holds up to `BURST` tokens, and gains one every `REFILL_SECONDS`. An Event takes one."""

    tokens: float = BURST
    counted_at: float = 0
    refusals: int = 0  # The number of Events that were dropped in a row.

    def take(self) -> bool:
        moment = now().timestamp()
        gained = max(moment - self.counted_at, 0) / REFILL_SECONDS
        self.tokens, self.counted_at = min(self.tokens + gained, BURST), moment
        if self.tokens < 1:
            self.refusals += 1
            return False
        self.tokens, self.refusals = self.tokens - 1, 0
        return True


class RefusedEvents(NamedTuple):
    namespace: str
    permission: Permission


class EventHistory:
    def __init__(self) -> None:
        # When RBAC first refused each. The detector removes those that have since been allowed.
        self.refused: dict[RefusedEvents, float] = {}
        self._series: LRUCache[tuple[str, ...], tuple[str, int]] = LRUCache(_REMEMBERED)
        self._buckets: LRUCache[tuple[str, ...], TokenBucket] = LRUCache(_REMEMBERED)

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

    def bucket(self, key: tuple[str, ...]) -> TokenBucket:
        return self._buckets.setdefault(key, TokenBucket())
