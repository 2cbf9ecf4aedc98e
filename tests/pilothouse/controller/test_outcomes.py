"""What each way of ending leads to."""

import asyncio
import logging
import sys
import time
from datetime import timedelta

import pytest

from pilothouse import ClientRevoked, Requeue, RetryError, StaleObject, TerminalError
from pilothouse.handlers.tracebacks import PACKAGE
from pilothouse.testing import eventually
from tests.support.things import ConfigMap, Secret, Thing, outcomes, trigger_types


@pytest.fixture
def run(cluster):
    """Run a reconciler on one new Thing, and return its first `count` records."""

    def run(reconcile, count=1, **options):
        cluster.run(
            lambda manager: manager.add_controller("thing", reconcile, kind=Thing, **options)
        )
        cluster.client.create(Thing.new("a", spec={"size": 1}))
        eventually(lambda: len(cluster.reconciles) >= count)
        return cluster.reconciles[:count]

    return run


def script(*steps):
    """A reconciler that returns or raises each step in turn, and then succeeds."""
    steps = list(steps)

    async def reconcile(request, client):
        step = steps.pop(0) if steps else None
        if isinstance(step, BaseException):
            raise step
        return step

    return reconcile


def wait_of(record):
    return record["next_at"] - record["started_at"] - record["duration_ms"] / 1000


def test_success_waits_for_a_change(cluster, run):
    (record,) = run(script())
    cluster.settle()
    assert (record["outcome"], record["next_at"], record["attempt"]) == ("success", None, 1)
    assert cluster.reconciles == [record]


def test_a_period_repeats_until_the_object_is_gone(cluster, client, run):
    records = run(script(), 3, period=timedelta(milliseconds=20))
    assert [trigger_types(record) for record in records] == [["created"], ["period"], ["period"]]

    client.delete(Thing.new("a"))
    eventually(lambda: cluster.reconciles[-1]["next_at"] is None)


def test_a_requeue_runs_again_then(run):
    first, second = run(script(Requeue(after=0.05), Requeue(after=timedelta(hours=1))), 2)
    assert (first["outcome"], trigger_types(second)) == ("requeue", ["requeue"])
    assert second["started_at"] >= first["next_at"] - 0.01
    assert wait_of(second) == pytest.approx(3600, abs=1)


def test_a_timer_that_falls_due_just_after_the_queue_was_found_empty_still_runs(
    cluster, client, start
):
    def slip_time_after_each_pop(runtime):
        queue = runtime.controllers["thing"].queue
        pop = queue.pop

        def slipping_pop():
            work = pop()
            if queue.timers:
                queue._clock = lambda: time.monotonic() + 1
            return work

        queue.pop = slipping_pop

    running = start(lambda m: m.add_controller("thing", script(Requeue(after=0.05)), kind=Thing))
    running.wait_running().thread.call(slip_time_after_each_pop)
    client.create(Thing.new("a"))
    eventually(lambda: outcomes(cluster) == ["requeue", "success"])


def test_errors_back_off_and_a_success_starts_the_count_again(cluster, client, run):
    records = run(script(*[ValueError("no")] * 6, None, ValueError("again")), 7)
    assert [record["attempt"] for record in records] == [1, 2, 3, 4, 5, 6, 7]
    assert records[6]["started_at"] - records[0]["started_at"] >= 0.005 * 63
    assert trigger_types(records[1]) == ["retry"]

    client.patch(Thing.new("a"), {"spec": {"size": 2}})
    cluster.settle()
    assert (cluster.reconciles[7]["error"], cluster.reconciles[7]["attempt"]) == (
        "ValueError: again",
        1,
    )


def test_a_retry_error_names_its_own_wait(run):
    (record,) = run(script(RetryError("quota used up", after=600)))
    assert (record["outcome"], record["error"]) == ("error", "RetryError: quota used up")
    assert wait_of(record) == pytest.approx(600, abs=1)


def test_waits_do_not_lengthen_the_backoff_of_a_failure_that_follows(run):
    records = run(script(*[RetryError("not yet", after=0)] * 20, ValueError()), 22)
    assert [(each["attempt"], each["outcome"]) for each in records[20:]] == [
        (21, "error"),
        (22, "success"),
    ]


def test_the_reason_of_a_requeue_is_logged_masked_and_cut_to_length(client, run):
    def reconcile(request, client):
        client.get(Secret, "login", request.namespace)
        return Requeue(600, reason="a login with hunter2-hunter2 " * 1000)

    client.create(Secret.new("login", stringData={"password": "hunter2-hunter2"}))
    (record,) = run(reconcile)
    (line,) = record["logs"]
    assert line["message"].startswith("Waiting: a login with *** a login")
    assert len(line["message"]) < 600
    with pytest.raises(TypeError, match="reason must be a string, not a NoneType"):
        Requeue(1, reason=None)


def test_a_stale_object_is_retried(run):
    assert [record["outcome"] for record in run(script(StaleObject("old")), 2)] == [
        "stale",
        "success",
    ]


def test_a_terminal_error_waits_for_someone_elses_change(cluster, client, run):
    async def reconcile(request, client):
        thing = await client.get(Thing, request.name, request.namespace)
        await client.patch_status(thing, {"failedAt": time.time()})
        raise TerminalError("no such size")

    (record,) = run(reconcile)
    cluster.settle(allow_failures=True)
    assert (outcomes(cluster), record["next_at"]) == (["terminal"], None)

    client.patch(Thing.new("a"), {"spec": {"size": 2}})
    cluster.settle(allow_failures=True)
    assert outcomes(cluster) == ["terminal", "terminal"]


@pytest.mark.parametrize("write", ["status", "removal", "deletion"])
def test_an_edit_skips_the_backoff_and_our_own_write_does_not(cluster, client, run, write):
    async def reconcile(request, client):
        thing = await client.get(Thing, request.name, request.namespace)
        if write == "deletion":
            await client.delete(
                await client.create(ConfigMap.new("child", request.namespace), owner=thing)
            )
        else:
            await client.patch_status(thing, {"error": time.time()})
        if write == "removal":
            await client.patch_status(thing, {"error": None})
        raise RetryError("no", after=600)

    run(reconcile, owns=[ConfigMap])
    cluster.settle()
    assert len(cluster.reconciles) == 1

    client.patch(Thing.new("a"), {"spec": {"size": 2}})
    cluster.settle()
    _, second = cluster.reconciles
    assert second["attempt"] == 2
    assert [t["writer"] for t in second["triggers"] if not t["own_write"]] == ["test"]


def test_its_own_objects_absence_is_gone_and_anothers_is_an_error(cluster, client, run):
    async def reconcile(request, client):
        await client.get(Thing, request.name, request.namespace)
        await client.get(Thing, "other", request.namespace)

    (record,) = run(reconcile)
    assert record["error"] == f"NotFound: Thing {cluster.namespace}/other was not found"

    client.delete(Thing.new("a"))
    eventually(lambda: "gone" in outcomes(cluster))
    cluster.settle()
    last = cluster.reconciles[-1]
    assert (last["outcome"], last["next_at"], last["error"]) == ("gone", None, "")


def test_deletion_in_the_middle_of_a_run_is_no_failure(cluster, run):
    def reconcile(request, client):
        thing = client.get(Thing, request.name, request.namespace)
        cluster.client.delete(thing)
        client.patch_status(thing, {"ready": True})

    assert [record["outcome"] for record in run(reconcile, 2)] == ["gone", "gone"]


def test_a_new_object_does_not_inherit_its_namesakes_backoff(cluster, client, run):
    run(script(ValueError(), ValueError(), RetryError("no", after=600)), 3)
    client.delete(Thing.new("a"))
    client.create(Thing.new("a"))
    cluster.settle()
    assert cluster.reconciles[3]["attempt"] == 1


@pytest.mark.parametrize("step", [30, SystemExit(1), asyncio.CancelledError(), KeyboardInterrupt()])
def test_nothing_a_reconciler_does_ends_the_manager(run, step):
    assert [record["outcome"] for record in run(script(step), 2)] == ["error", "success"]


def test_a_run_that_returns_with_a_cancellation_pending_is_recorded(run):
    async def reconcile(request, client):
        asyncio.current_task().cancel()

    assert [record["attempt"] for record in run(reconcile, 2)] == [1, 2]


def test_a_plain_reconciler_cannot_end_the_manager_either(run):
    (record,) = run(lambda request, client: sys.exit(3))
    assert record["error"] == "SystemExit: 3"


def test_a_single_error_from_a_task_group_keeps_its_meaning(run):
    (record,) = run(script(ExceptionGroup("tasks", [TerminalError("no")])))
    assert record["outcome"] == "terminal"


def test_a_coroutine_is_cancelled_at_its_timeout_and_shows_where_it_stood(run):
    async def reconcile(request, client):
        await asyncio.Event().wait()  # nobody sets it

    first, second = run(reconcile, 2, timeout=0.05)
    assert (first["outcome"], second["attempt"]) == ("timeout", 2)
    assert "timeout of 0.05 s" in first["error"]
    assert "# nobody sets it" in first["traceback"]


def test_a_hung_thread_keeps_its_key_loses_its_client_and_frees_its_worker(
    cluster, client, run, gate
):
    calls, refusals = [], []

    def reconcile(request, client):
        calls.append(request.name)
        if calls == ["a"]:
            gate.wait()
            try:
                client.create(ConfigMap.new("late", request.namespace))
            except ClientRevoked as error:
                refusals.append(str(error))

    (record,) = run(reconcile, workers=1, timeout=0.5)
    assert record["outcome"] == "timeout"
    assert "gate.wait()" in record["traceback"]

    client.patch(Thing.new("a"), {"spec": {"size": 2}})
    client.create(Thing.new("b"))
    eventually(lambda: outcomes(cluster, "b"))
    assert calls == ["a", "b"]

    gate.set()
    cluster.settle()
    assert calls == ["a", "b", "a"]
    assert "outlasted its timeout" in refusals[0]
    assert client.list(ConfigMap, cluster.namespace) == []


@pytest.mark.parametrize("plain", [False, True])
def test_a_record_holds_the_runs_logs_and_the_users_frames(run, plain):
    def work(request, client):
        for number in range(103):
            logging.getLogger("mine").info("step %d of %s", number, request.name)
        raise ValueError("nul \0 surrogate \ud800 " + "x" * 10_000)

    async def reconcile(request, client):
        work(request, client)

    (record,) = run(work if plain else reconcile)
    assert [line["message"] for line in record["logs"]] == [f"step {n} of a" for n in range(100)]
    assert record["logs_omitted"] == 3
    assert record["error"].startswith("ValueError: nul \\x00 surrogate \\ud800 x")
    assert len(record["error"]) < 2100
    assert __file__ in record["traceback"]
    assert PACKAGE not in record["traceback"]
