"""The queue's limit on an object that keeps triggering itself."""

from itertools import count, pairwise

import pytest

from pilothouse import Requeue
from pilothouse.controller.causes import Cause
from pilothouse.controller.queue import Queue, Timer
from pilothouse.controller.series import LIMIT_AFTER, LONG_SERIES, Series
from pilothouse.testing import eventually
from tests.support.kopf import explained
from tests.support.things import Thing, get_thing, trigger_types, wait_for_runs

KEY = "", "loop"
EDIT = Cause("updated", Thing, KEY)
OWN_WRITE = Cause("updated", Thing, KEY, own_write=True)


class Loop:
    """A queue with a clock that only the test moves, and an object that has just been edited."""

    def __init__(self, how):
        self.now, self.how = 0, how
        self.queue = Queue(lambda: self.now)
        self.queue.add(KEY, EDIT)

    def run(self, most):
        """Run the object for as long as it is ready, and return how many runs that made."""
        runs = 0
        while runs < most and self.queue.pop():
            runs += 1
            self.queue.done(KEY, Timer(self.now, self.how, 0) if self.how != "write" else None)
            if self.how == "write":
                self.queue.add(KEY, OWN_WRITE)
        return runs


@pytest.fixture(params=["write", "requeue", "retry", "period"])
def limited(request):
    loop = Loop(request.param)
    assert loop.run(5000) == 1 + LIMIT_AFTER  # The first run is for the edit.
    return loop


def test_past_the_limit_an_object_runs_ten_times_a_second(limited):
    runs = 0
    for tick in range(1, 1051):
        limited.now = tick / 1000
        runs += limited.run(5000)
    assert runs == 10


@pytest.mark.parametrize("cause", [EDIT, Cause("manual")])
def test_an_edit_or_reconcile_now_goes_straight_through_and_ends_the_series(limited, cause):
    limited.queue.add(KEY, cause)
    assert limited.run(5000) == 1 + LIMIT_AFTER


def test_a_run_that_waits_ends_the_series(limited):
    limited.now = 1
    limited.queue.done(limited.queue.pop().key, Timer(1.1, "requeue", 0.1))
    limited.now = 1.1
    assert limited.run(5000) == 1 + LIMIT_AFTER


def test_a_long_period_beside_the_writes_does_not_end_the_series():
    loop = Loop("write")
    while loop.queue.pop():
        loop.queue.add(KEY, OWN_WRITE)
        loop.queue.done(KEY, Timer(3600, "period", 3600))
    assert loop.queue.series.get(KEY).runs == LIMIT_AFTER


def test_a_series_ends_when_no_run_is_needed_but_not_while_one_waits_for_a_worker():
    loop = Loop("write")
    loop.run(20)
    loop.now = 60
    assert loop.queue.series.get(KEY).runs == 19
    loop.queue.done(loop.queue.pop().key)
    loop.now = 66
    assert loop.queue.series.get(KEY) is None


def test_an_object_that_is_gone_keeps_its_series_only_while_it_keeps_running():
    loop = Loop("requeue")
    loop.run(20)
    loop.queue.forget(KEY)
    assert loop.queue.series.get(KEY)
    loop.queue.done(loop.queue.pop().key)
    loop.queue.forget(KEY)
    assert loop.queue.series.get(KEY) is None


def test_a_loop_stops_going_ahead_of_routine_work():
    loop = Loop("write")
    loop.run(1 + LONG_SERIES)
    for name in "abc":
        loop.queue.add(("", name), Cause("startup"), is_routine=True)
    loop.run(1)
    assert [loop.queue.pop().key[1] for _ in range(4)] == ["a", "b", "c", "loop"]


def test_only_paths_that_still_keep_changing_are_named():
    def write(kind, *paths, verb="patch"):
        names = {"kind": kind, "namespace": "", "name": "loop"}
        return {**names, "verb": verb, "paths": paths, "changed": True}

    series = Series(0, 0)
    for series.runs in range(1, 300):
        early = ["status.early"] * (series.runs < 280)
        own = write("Thing", "status.at", f"status.new{series.runs}", *early)
        series.note_writes(
            [own, write("ConfigMap", "data.at"), write("Event", "count", verb="event")], Thing, KEY
        )
    assert series.changing_paths() == ["status.at", "data.at of a ConfigMap"]


def test_a_real_loop_is_limited_and_explained_until_an_edit(cluster, client, start):
    runs = count()

    async def reconcile(request, client):
        thing = await get_thing(request, client)
        if "spec" in thing:
            return None
        if (number := next(runs)) > LIMIT_AFTER - 5:
            await client.patch_status(thing, {"runs": number})
        return Requeue(after=0)

    running = start(lambda manager: manager.add_controller("thing", reconcile, kind=Thing))
    made = client.create(Thing.new("a"))
    wait_for_runs(cluster, LIMIT_AFTER + 8)
    starts = [run["started_at"] for run in cluster.reconciles[LIMIT_AFTER + 3 :]]
    assert sum(later - earlier for earlier, later in pairwise(starts)) > 0.05 * (len(starts) - 1)
    message = explained(running, cluster, "a")["message"]
    assert "runs were asked for only by the controller's own writes or immediate" in message
    assert "They keep changing status.runs. It is limited to 10 runs a second" in message

    client.patch(made, {"spec": {"done": True}})
    eventually(lambda: cluster.reconciles[-1]["outcome"] == "success")
    assert "updated" in trigger_types(cluster.reconciles[-1])
    eventually(lambda: "own writes" not in explained(running, cluster, "a", "idle")["message"])
