"""Clocks for detectors, which a test moves."""

import asyncio
import bisect
import time

from pilothouse.diagnosis.clock import Clock


class StoppedClock(Clock):
    """A clock that moves only when it is told to. It is for tests with no cluster."""

    def __init__(self):
        self.time = 1_790_000_000.0

    def now(self):
        return self.time

    def advance(self, seconds):
        self.time += seconds


class SkippingClock(Clock):
    """The real clock, except that `advance` makes all that has happened so far that much older.

    Timestamps stay true, so they can be compared with those of the API server and of runs.
    """

    def __init__(self):
        self._skips = [(float("-inf"), 0)]  # When each skip was made, and the total until then.

    def advance(self, seconds):
        self._skips.append((time.time(), self._skips[-1][1] + seconds))

    def since(self, timestamp):
        _, before = self._skips[bisect.bisect(self._skips, (timestamp,)) - 1]
        return super().since(timestamp) + self._skips[-1][1] - before

    async def sleep(self, seconds):
        began = self.now()
        while self.since(began) < seconds:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
