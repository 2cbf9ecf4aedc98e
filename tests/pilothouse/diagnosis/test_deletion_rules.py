"""The rule for a stuck deletion: what counts as progress, and how long each case may take."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from pilothouse.controller.streaks import FailureStreak
from pilothouse.diagnosis.stuck_deletion import StuckDeletions
from tests.support.scripts import KEY, Script


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


class Deletion(Script):
    """The deletion of the Thing `a`, which belongs to the controller `thing` unless observed."""

    def __init__(self, *, is_observed=False):
        super().__init__(StuckDeletions)
        self.began = self.clock.now()
        self.controller.sources.own = lambda key: not is_observed and key == KEY
        self.terminating = {"deletionTimestamp": stamp(self.began), "finalizers": ["example.com/x"]}
        self.report()

    def report(self, **status):
        self.change({"metadata": self.terminating, "status": status})

    def start_run(self):
        self.controller.runs[KEY] = SimpleNamespace(started_at=self.clock.now())

    def raise_error(self, *, is_waiting=False):
        now = self.clock.now()
        streak = FailureStreak(1, now, "error", "it is locked", "a.py:1", now, is_waiting)
        self.controller.streaks[KEY] = streak
        self.run(uid="a", takes=0)

    def found_after(self, step=lambda n: None):
        """Take a step every 10 s, and return the seconds until there is a finding, if any."""
        for n in range(1, 71):
            self.clock.advance(10)
            step(n)
            if self.findings():
                return n * 10
        return None


@pytest.mark.parametrize("is_observed", [False, True])
@pytest.mark.parametrize(
    ("status", "seconds"),
    [
        (lambda n, now: {}, 120),
        (lambda n, now: {"done": n}, None),
        (lambda n, now: {"done": min(n, 15)}, 270),
        (lambda n, now: {"checkedAt": stamp(now)}, 130),
    ],
    ids=["silent", "counts", "counts and stops", "heartbeat"],
)
def test_the_wait_is_counted_from_the_last_progress(is_observed, status, seconds):
    script = Deletion(is_observed=is_observed)
    assert script.found_after(lambda n: script.report(**status(n, script.clock.now()))) == seconds


def test_progress_resolves_the_finding_and_a_mere_run_does_not():
    script = Deletion()
    script.found_after()
    script.start_run()
    assert script.findings()
    script.report(done=1)
    assert not script.findings()


@pytest.mark.parametrize(
    ("act", "seconds", "said"),
    [
        (Deletion.start_run, 300, ""),
        (lambda s: s.run(uid="a", waiting_for="a backup"), 300, "thing is waiting: a backup."),
        (lambda s: s.raise_error(is_waiting=True), 300, "thing is waiting: it is locked."),
        (lambda s: s.run(uid="a", delay=5), 120, ""),
        (Deletion.raise_error, 30, "The last error of thing: it is locked"),
    ],
    ids=["running", "requeue with a reason", "wait", "plain requeue", "error"],
)
def test_a_clean_up_that_runs_or_waits_has_until_its_progress_deadline(act, seconds, said):
    script = Deletion()
    script.controller.registration.progress_deadline = 300
    act(script)
    assert script.found_after() == seconds
    assert said in script.findings()[0]["message"]


def test_a_reason_that_counts_down_is_progress():
    script = Deletion()
    assert not script.found_after(lambda n: script.run(uid="a", waiting_for=f"{99 - n} volumes"))


def test_a_failing_clean_up_that_counts_its_attempts_is_stuck():
    script = Deletion()
    script.raise_error()
    assert script.found_after(lambda n: script.report(attempts=n)) == 30


def test_a_long_retry_that_counts_its_work_is_not_stuck():
    script = Deletion()
    script.raise_error()
    script.start_run()
    assert script.found_after(lambda n: script.report(done=n)) is None


@pytest.mark.parametrize(("age", "seconds"), [(60, None), (-5, 120)], ids=["old", "made since"])
def test_a_child_that_goes_is_progress(age, seconds):
    script = Deletion()
    metadata = {"ownerReferences": [{"uid": "a"}], "creationTimestamp": stamp(script.began - age)}

    def delete_a_child(n):
        script.change({"metadata": metadata}, name=f"child-{n}", event="deleted")

    assert script.found_after(delete_a_child) == seconds


def test_an_owner_shares_the_progress_of_a_childs_clean_up():
    script = Deletion()
    metadata = script.terminating | {"ownerReferences": [{"uid": "a"}]}

    def count(n):
        script.change({"metadata": metadata, "status": {"done": n}}, name="child")

    assert script.found_after(count) is None


@pytest.mark.parametrize(("written_ago", "is_found"), [(5, False), (200, True)])
def test_after_a_restart_the_latest_write_may_have_been_progress(written_ago, is_found):
    script = Script(StuckDeletions)
    now = script.clock.now()
    entry = {"manager": "other", "time": stamp(now - written_ago)}
    metadata = {"deletionTimestamp": stamp(now - 900), "managedFields": [entry]}
    script.change({"metadata": metadata}, event="created")
    assert bool(script.findings()) == is_found
