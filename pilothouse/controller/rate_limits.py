"""Limits how often a controller starts runs. Without `rate=`, only retries are limited."""

import math

from pilothouse.client.token_bucket import TokenBucket
from pilothouse.kube.kind import Key

# These are the figures of client-go's default rate limiter.
RETRY_RATE = 10
RETRY_BURST = 100


def run_bucket(rate: float) -> TokenBucket:
    """Return the bucket for `rate=`. Its small burst makes up for timers that fire late."""
    return TokenBucket(rate, burst=math.ceil(rate / 10))


class RetryLimit:
    """Gives each retry that falls due a start time, so that all together keep to the limit."""

    def __init__(self) -> None:
        self._bucket = TokenBucket(RETRY_RATE, RETRY_BURST)
        self._reserved: dict[Key, float] = {}

    def start_time(self, key: Key, due_at: float) -> float:
        """Return when the retry may start.

        An object keeps a reserved time until that has passed. Otherwise an object that is edited
        often, and fails each time, would push the other objects' retries ever further back.
        """
        if self._reserved.get(key, -math.inf) < due_at:
            self._reserved[key] = self._bucket.reserve(due_at)
        return self._reserved[key]

    def forget(self, key: Key) -> None:
        self._reserved.pop(key, None)

    def bring_forward(self, seconds: float) -> None:
        self._bucket.bring_forward(seconds)
        self._reserved = {key: at - seconds for key, at in self._reserved.items()}
