"""Counts a repeated event, and decides when it becomes a finding and when it has stopped."""

from pilothouse.diagnosis.clock import Clock
from pilothouse.diagnosis.thresholds import LASTING, LONGEST_GAP, REPEATS


class Repeats:
    def __init__(self, clock: Clock, needed: int = REPEATS) -> None:
        self._clock, self._needed = clock, needed
        self.reset()

    def reset(self) -> None:
        self.times = 0
        self.since = self._last_at = self._clock.now()
        self.is_established = False  # It has happened often enough, over a long enough time.
        self._longest_gap = 0.0

    def add(self) -> None:
        if self.times:
            self._longest_gap = max(self._longest_gap, self.silence)
            self._last_at = self._clock.now()
        else:
            self.reset()
        self.times += 1
        is_frequent = self.times >= self._needed
        self.is_established = is_frequent and self._clock.since(self.since) >= LASTING

    def add_or_restart(self) -> None:
        if self.is_over:
            self.reset()
        self.add()

    @property
    def silence(self) -> float:
        return self._clock.since(self._last_at)

    @property
    def is_over(self) -> bool:
        """Whether the event has stopped. A slower event must be silent for longer."""
        allowed = max(LASTING, 3 * self._longest_gap) if self.is_established else LONGEST_GAP
        return self.silence > min(allowed, LONGEST_GAP)

    @property
    def is_ongoing(self) -> bool:
        return self.is_established and not self.is_over
