"""Defines `TokenBucket`, which limits how often something happens. It reads no clock."""

import math
from dataclasses import dataclass


@dataclass
class TokenBucket:
    """Holds up to `burst` tokens, and gains `rate` of them a second."""

    rate: float
    burst: int
    _full_at: float = -math.inf

    @property
    def next_token_at(self) -> float:
        """The time from which a token is free."""
        return self._full_at - (self.burst - 1) / self.rate

    def reserve(self, now: float) -> float:
        """Take the next token, and return the time from which it may be used."""
        usable_at = max(now, self.next_token_at)
        self._full_at = max(self._full_at, now) + 1 / self.rate
        return usable_at

    def take(self, now: float) -> bool:
        """Take a token if one is free now, and return whether one was."""
        return self.next_token_at <= now and self.reserve(now) <= now

    def bring_forward(self, seconds: float) -> None:
        self._full_at -= seconds
