"""The detectors' clock in a test, which `cluster.advance` moves."""

import bisect
import math
import time

from pilothouse.diagnosis.clock import Clock


class AdvancingClock(Clock):
    """The real clock, except that `advance` makes everything in the past that much older.

    `now` still returns the real time, so that it can be compared with the times of runs and of the
    API server.
    """

    def __init__(self) -> None:
        # The time of each jump, and the total seconds jumped up to and including it.
        self._jumps = [(-math.inf, 0.0)]
        # The latest whole-second timestamp that `since` has been given.
        self._latest_whole_second = 0.0

    def advance(self, seconds: float) -> None:
        # The API server's timestamps are whole seconds, so one from the second of a jump could be
        # before or after the jump. If `since` has seen such a timestamp, wait until its second has
        # ended.
        while (left := self._latest_whole_second + 1 - time.time()) >= 0:
            time.sleep(left)
        self._jumps.append((time.time(), self._jumps[-1][1] + seconds))

    def since(self, timestamp: float) -> float:
        elapsed, total = super().since(timestamp), self._jumps[-1][1]
        if elapsed < 0:
            # The timestamp is from `pilothouse.now()`, which is ahead by the total.
            return elapsed + total
        latest = timestamp
        if timestamp % 1 == 0:
            self._latest_whole_second = max(self._latest_whole_second, timestamp)
            latest += 1
        _, before = self._jumps[bisect.bisect(self._jumps, (latest,)) - 1]
        return elapsed + total - before
