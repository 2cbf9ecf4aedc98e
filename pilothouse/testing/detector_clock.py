"""The detectors' clock in a test, which `cluster.advance` moves."""

import bisect
import math
import time

from pilothouse.diagnosis.clock import Clock


class AdvancingClock(Clock):
    """The real clock, except that `advance` makes all that has happened so far that much older.

    `now` stays true, so that it can be compared with the times of runs and of the API server.
    """

    def __init__(self) -> None:
        self._jumps = [(-math.inf, 0.0)]  # When each jump was made, and the total including it.
        self._latest_whole_second = 0.0  # The latest of the API server's times that was asked for.

    def advance(self, seconds: float) -> None:
        # The API server's times are whole seconds, so they do not show on which side of a jump in
        # the same second they lie. If one of them matters, the jump waits for the second to end.
        while (left := self._latest_whole_second + 1 - time.time()) >= 0:
            time.sleep(left)
        self._jumps.append((time.time(), self._jumps[-1][1] + seconds))

    def since(self, timestamp: float) -> float:
        elapsed, total = super().since(timestamp), self._jumps[-1][1]
        if elapsed < 0:
            return elapsed + total  # It comes from `pilothouse.now()`, which is ahead by the total.
        latest = timestamp
        if timestamp % 1 == 0:
            self._latest_whole_second = max(self._latest_whole_second, timestamp)
            latest += 1
        _, before = self._jumps[bisect.bisect(self._jumps, (latest,)) - 1]
        return elapsed + total - before
