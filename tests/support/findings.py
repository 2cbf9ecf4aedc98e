"""Findings at a test's pace: the same rules, with the waits cut short."""

import threading
from contextlib import contextmanager

from pilothouse.diagnosis.thresholds import Thresholds
from pilothouse.testing import eventually

# Counts are as shipped. With no time to outlast, a healthy case has a harder test than in life.
# So are the limits for a slow run, because how long a run takes is up to the machine.
QUICK = Thresholds(
    loop_repeats_for=0,
    loop_steps_for=0,
    fight_for=0,
    fight_quiet=0.5,
    lost_writes_for=0,
    recreations_for=0,
    finalizer_poll=0.05,
    failing_for=0,
    deletion_held_for=0,
    watch_failing_for=0,
    webhook_poll=0.05,
    service_poll=0,
)


def findings(running, code=None):
    return [each for each in running.thread.snapshot()["findings"] if code in (None, each["code"])]


def raised(running, code, text="", *, count=None, timeout=30):
    """Wait for exactly one finding of the code that has this text, and this many objects."""

    def check():
        found = findings(running, code)
        matching = [each for each in found if text in each["message"]]
        assert len(matching) == 1, found
        assert count in (None, matching[0]["count"])
        return matching[0]

    return eventually(check, timeout=timeout)


def resolved(running, code):
    def check():
        assert findings(running, code) == []
        return True

    eventually(check)


def only(running, code, text="", **options):
    """As `raised`, and no other finding is open."""
    found = raised(running, code, text, **options)
    eventually(lambda: [each["code"] for each in findings(running)] == [code], what="one finding")
    return found


@contextmanager
def repeatedly(action):
    """Another program, which keeps doing something in the cluster."""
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
