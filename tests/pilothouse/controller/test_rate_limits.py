"""`backoff=`, `rate=`, and the default limit on a controller's retries."""

from collections import Counter
from datetime import timedelta

import pytest

from pilothouse import RetryError
from pilothouse.controller.causes import Cause
from pilothouse.controller.queue import Queue, Timer
from pilothouse.testing import eventually
from tests.support.things import Thing, do_nothing


class Simulation:
    """Drives a queue on a clock that jumps to each time at which the queue asks to wake."""

    def __init__(self, objects, *, rate=None, backoff=None):
        self.now, self.starts, self.backoff = 0, [], backoff
        self.queue = Queue(lambda: self.now, rate)
        for number in range(objects):
            self.edit(str(number))

    def edit(self, name):
        self.queue.add(("", name), Cause("updated", Thing, ("", name)))

    def run_until(self, end):
        while True:
            while work := self.queue.pop():
                self.starts.append((self.now, work.key[1], work.causes[0].type))
                wait = self.backoff
                retry = wait and Timer(self.now + wait, "retry", wait, follows_failure=True)
                self.queue.done(work.key, retry)
            wake = self.queue.next_wake()
            self.now = min(end if wake is None else wake, end)
            if self.now == end:
                return

    def times_of(self, trigger):
        return [at for at, _, cause in self.starts if cause == trigger]


@pytest.mark.parametrize("backoff", [0.005, 20])
def test_retries_together_keep_to_ten_a_second_after_a_burst_and_take_turns(backoff):
    failing = Simulation(300, backoff=backoff)
    failing.run_until(backoff + 29.95)

    assert failing.times_of("updated") == [0] * 300
    assert sum(at < backoff + 0.05 for at in failing.times_of("retry")) == 100
    assert len(failing.times_of("retry")) == 100 + 299
    assert len({name for _, name, cause in failing.starts if cause == "retry"}) == 300


def test_edits_go_at_once_and_push_no_other_retry_back():
    failing = Simulation(200, backoff=0.005)
    for step in range(1, 3001):
        failing.run_until(step / 100)
        failing.edit("busy")

    assert failing.times_of("updated")[200:] == [step / 100 for step in range(1, 3000)]
    assert max(timer.at for timer in failing.queue.timers.values()) < 30 + 201 / 10 + 0.1


@pytest.mark.parametrize(("rate", "most"), [(0.5, 1), (4, 4), (50, 54)])
def test_rate_limits_every_run(rate, most):
    limited = Simulation(1000, rate=rate)
    limited.run_until(9.999)

    assert max(Counter(int(at) for at, *_ in limited.starts).values()) == most
    assert 10 * rate <= len(limited.starts) <= 10.1 * rate


def test_rate_replaces_the_limit_on_retries():
    failing = Simulation(300, rate=100, backoff=0.005)
    failing.run_until(20)

    assert len(failing.times_of("retry")) == pytest.approx(2000 - 300, abs=15)


def test_backoff_doubles_from_the_first_wait_to_the_longest(cluster, client):
    options = {"kind": Thing, "backoff": (100, timedelta(minutes=5))}
    cluster.run(lambda manager: manager.add_controller("thing", lambda r, c: 1 / 0, **options))
    client.create(Thing.new("a"))
    for _ in range(3):
        cluster.advance(300, allow_failures=True)

    ends = [run["started_at"] + run["duration_ms"] / 1000 for run in cluster.reconciles]
    waits = [run["next_at"] - end for run, end in zip(cluster.reconciles, ends, strict=True)]
    assert waits == pytest.approx([100, 200, 300, 300], abs=5)


def test_a_held_retry_is_explained_and_a_wait_is_never_held(cluster, client, monkeypatch):
    async def reconcile(request, client):
        if request.name == "failing":
            raise ConnectionError("The service is down")
        if len(waits := [run for run in cluster.reconciles if run["waiting"]]) < 5:
            raise RetryError(f"Step {len(waits)}", after=0)

    monkeypatch.setattr("pilothouse.controller.rate_limits.RETRY_BURST", 2)
    monkeypatch.setattr("pilothouse.controller.rate_limits.RETRY_RATE", 0.001)
    cluster.run(lambda manager: manager.add_controller("thing", reconcile, kind=Thing))
    failing = client.create(Thing.new("failing"))
    cluster.settle(allow_failures=True)
    client.create(Thing.new("waiting"))
    cluster.settle(allow_failures=True)

    assert Counter(run["name"] for run in cluster.reconciles) == {"failing": 3, "waiting": 6}
    assert "retries are limited to" in cluster.explain(failing)["results"][0]["message"]


def test_a_controller_wakes_for_its_rate(cluster, client):
    for name in "abc":
        client.create(Thing.new(name))
    cluster.run(lambda manager: manager.add_controller("thing", do_nothing, kind=Thing, rate=10))
    cluster.settle()

    assert sorted(run["name"] for run in cluster.reconciles) == ["a", "b", "c"]


def test_an_object_that_waits_for_the_rate_says_so(cluster, client):
    cluster.run(lambda manager: manager.add_controller("thing", do_nothing, kind=Thing, rate=0.001))
    _, second = (client.create(Thing.new(name)) for name in "ab")

    eventually(lambda: "rate=0.001" in cluster.explain(second)["results"][0]["message"])
    assert len(cluster.reconciles) <= 1
