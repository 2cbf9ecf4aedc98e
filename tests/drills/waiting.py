"""Waiting on a whole installation, which may be sharing a busy machine."""

import time

from pilothouse.testing import eventually


def until(check):
    """As `eventually`, with a longer deadline and a rest between checks, since they are costly."""
    __tracebackhide__ = True

    def rested():
        time.sleep(0.2)
        return check()

    return eventually(rested, timeout=150, what=str(check))
