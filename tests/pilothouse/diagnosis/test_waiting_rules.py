"""The rules for failures, slow runs and full queues."""

from types import SimpleNamespace

import pytest

from pilothouse.controller.causes import Cause
from pilothouse.controller.run import ObjectRef
from pilothouse.controller.streaks import FailureStreak, extend
from pilothouse.diagnosis.failing import Failing
from pilothouse.diagnosis.saturated_queue import SaturatedQueues
from pilothouse.diagnosis.slow_reconcile import SlowRuns
from tests.support.scripts import KEY, Script
from tests.support.things import ConfigMap

POLL, CHATTER = Cause("requeue"), Cause("updated", ConfigMap, KEY, ("data.at",))


@pytest.mark.parametrize(
    ("outcome", "attempts", "seconds", "is_found"),
    [
        ("error", 3, 10, True),
        ("error", 2, 59, False),
        ("error", 2, 60, True),
        ("error", 1, 119, False),
        ("error", 1, 120, True),
        ("error", 20, 9, False),
        ("stale", 9, 600, False),
        ("stale", 10, 10, True),
        ("terminal", 1, 0, True),
    ],
)
def test_failing(outcome, attempts, seconds, is_found):
    script = Script(Failing)
    script.controller.streaks[KEY] = FailureStreak(
        attempts, script.clock.now(), outcome, "Oops", "a.py:1", script.clock.now()
    )
    script.clock.advance(seconds)
    assert bool(script.findings()) == is_found


def attempts(script, steps):
    """Play runs such as `fail:5`, each with the seconds until the next.

    Return a mark for each run, which is `x` if there is a finding just before the next one.
    """
    marks = ""
    for step in steps.split():
        how, seconds = step.split(":")
        now, streaks = script.clock.now(), script.controller.streaks
        outcome = how if how in ("stale", "terminal") else "error"
        latest = FailureStreak(1, now, outcome, how, "a.py:1", now, is_waiting=how == "wait")
        streaks[KEY] = extend(streaks.get(KEY), latest)
        script.clock.advance(float(seconds))
        marks += "x" if script.findings() else "."
    return marks


@pytest.mark.parametrize(
    ("steps", "marks"),
    [
        ("wait:20 " * 4, "...."),
        ("wait:20 wait:20 wait:20 fail:20 fail:20 fail:1", ".....x"),
        ("fail:1 fail:1 fail:1 wait:60 fail:1", "....."),
        ("fail:5 fail:5 fail:5 wait:1", "..x."),
        ("terminal:1 wait:1", "x."),
        ("fail:4 wait:9 " * 4 + "wait:9 wait:9", "....xxxxx."),
        ("fail:0 wait:9 " * 11, "." * 18 + "xxxx"),
        ("stale:0 wait:9 " * 11, "." * 22),
        ("terminal:1 fail:1", "xx"),
    ],
    ids=[
        *("only waits", "waits and then fails", "slips around a wait", "mended and then waits"),
        *("edited and then waits", "alternates", "alternates briefly", "conflicts between waits"),
        "gets milder",
    ],
)
def test_waits_do_not_count_as_failing(steps, marks):
    assert attempts(Script(Failing), steps) == marks


@pytest.mark.parametrize(
    ("steps", "first"),
    [("wait:1 stale:1 refused:5 wait:1 exists:5", ["refused"]), ("exists:5 " * 3, [])],
)
def test_failing_gives_the_first_real_error_if_it_differs(steps, first):
    script = Script(Failing)
    attempts(script, steps)
    assert script.findings()[0]["message"].split("The first error was: ")[1:] == first


@pytest.mark.parametrize(
    ("earlier", "timeout", "has_timed_out", "limit"),
    [
        ([0.1] * 3, None, False, 10),
        ([5] * 3, None, False, 25),
        ([0.1, 0.1, 60], None, False, 300),
        ([], 600, False, 30),
        ([], None, False, 1800),
        ([60] * 3, 5, True, 10),
    ],
)
def test_slow_reconcile(earlier, timeout, has_timed_out, limit):
    script = Script(SlowRuns)
    script.controller.durations.extend(earlier)
    script.controller.registration.timeout = timeout
    script.controller.runs[KEY] = SimpleNamespace(
        ref=ObjectRef("thing", KEY),
        started_at=script.clock.now(),
        is_revoked=has_timed_out,
        position=lambda: None,
        stack=lambda: None,
        journal=SimpleNamespace(tasks=[]),
    )
    script.clock.advance(limit - 1)
    assert not script.findings()
    script.clock.advance(1)
    assert script.findings()


def set_depth(script, depth):
    script.controller.queue.ready = dict.fromkeys(range(depth))


@pytest.mark.parametrize(
    ("cause", "status", "waited", "rounds"),
    [
        (POLL, None, 20, 5),
        (POLL, lambda n, now: {"at": now}, 20, 7),
        (POLL, lambda n, now: {"load": n % 2 * 100 + n}, 20, 13),
        (CHATTER, None, 20, 5),
        (POLL, None, 2, None),
        (POLL, lambda n, now: {"done": n}, 20, None),
    ],
    ids=["poll", "heartbeat", "gauge", "chatty watch", "short waits", "long jobs"],
)
def test_a_queue_whose_objects_keep_coming_back(cause, status, waited, rounds):
    script, found_in = Script(SaturatedQueues), None
    set_depth(script, 20)
    for n in range(1, 41):
        for name in map(str, range(20)):
            writes = (
                [script.write({"status": status(n, script.clock.now())}, name=name)]
                if status
                else []
            )
            key = "default", name
            script.run(*writes, causes=[cause], delay=1, takes=1, waited=waited, key=key)
        if found_in is None and script.findings():
            found_in = n
    assert found_in == rounds


def test_a_queue_that_is_full_of_retries_gets_no_advice_to_add_workers():
    script = Script(SaturatedQueues)
    set_depth(script, 20)
    for n in range(300):
        key = "default", str(n % 20)
        script.controller.streaks[key] = FailureStreak(1, 0, "error", "down", "a.py:1", 0)
        script.run(causes=[Cause("retry")], delay=1, timer="retry", takes=1, waited=17, key=key)
        script.findings()
    assert script.codes == set()


def test_a_saturated_queue_says_how_many_workers_would_do_and_resolves_as_it_drains():
    script = Script(SaturatedQueues)
    set_depth(script, 20)
    for n in range(100):
        script.run(causes=[POLL], delay=3, takes=1, waited=17, key=("default", str(n % 20)))
    assert "About 5 workers would do" in script.findings()[0]["message"]
    script.controller.registration.rate = 0.5
    assert script.findings()[0]["fix"].startswith("Raise `rate`.")
    script.controller.will_run = lambda key: False
    set_depth(script, 10)
    assert script.findings() == []


@pytest.mark.parametrize(
    ("depth", "codes"),
    [(lambda n: 10 + n, {"saturated-queue"}), (lambda n: 2000 - n, set()), (lambda n: 50, set())],
    ids=["grows", "drains", "keeps up"],
)
def test_a_queue_of_objects_that_each_run_once(depth, codes):
    script = Script(SaturatedQueues)
    for n in range(300):
        set_depth(script, depth(n))
        script.run(causes=[Cause("startup")], takes=1, waited=10, key=("default", str(n)))
        script.findings()
    assert script.codes == codes
