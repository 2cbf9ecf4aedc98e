"""Waits for findings. The thresholds are as shipped, and the waiting moves the detectors' clock."""

import threading
from contextlib import contextmanager

from pilothouse.testing import eventually

STEP = 1  # The seconds that pass with each look.


def findings(running, code=None):
    return [each for each in running.thread.snapshot()["findings"] if code in (None, each["code"])]


def raised(running, code, text="", *, count=None, step=STEP, timeout=30):
    """Wait for exactly one finding of the code that has this text, and this many objects."""

    def check():
        running.clock.advance(step)
        found = findings(running, code)
        matching = [each for each in found if text in each["message"]]
        assert len(matching) == 1, found
        assert count in (None, matching[0]["count"])
        return matching[0]

    return eventually(check, timeout=timeout)


def resolved(running, code):
    def check():
        running.clock.advance(5)
        assert findings(running, code) == []
        return True

    eventually(check)


def only(running, code, text="", **options):
    """Do as `raised` does, and also wait until no other finding is open."""
    found = raised(running, code, text, **options)
    eventually(lambda: [each["code"] for each in findings(running)] == [code], what="one finding")
    return found


@contextmanager
def repeatedly(action):
    """Act as another program, which keeps doing something in the cluster."""
    stop = threading.Event()

    def work():
        while not stop.wait(0.005):
            action()

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
