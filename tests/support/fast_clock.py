"""An operator with no controllers, which makes the detectors' clock run five times as fast.

Pass this file to `pilothouse run` after the real operator, so that findings come sooner.
"""

from pilothouse.diagnosis.clock import Clock


def setup(manager):
    Clock.since = lambda clock, timestamp: 5 * (clock.now() - timestamp)
