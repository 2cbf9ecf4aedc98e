"""What a record keeps when it cannot keep everything, and what a controller says of itself."""

import asyncio
import json
import logging

import pytest

from pilothouse import RetryError, TerminalError
from pilothouse.controller import late_writes
from pilothouse.handlers.tracebacks import user_traceback
from pilothouse.reports.records import MAX_LOGS, MAX_TRACEBACK_CHARS, MAX_WRITES
from pilothouse.runtime.election import LEASE, LeaseTimings
from pilothouse.testing import eventually
from tests.support.findings import findings, raised
from tests.support.things import ConfigMap, Thing, do_nothing, outcomes


def controller(reconcile=do_nothing, **options):
    return lambda manager: manager.add_controller("thing", reconcile, kind=Thing, **options)


@pytest.mark.parametrize(("name", "failure"), [("a", "TerminalError: no use"), ("waits", "")])
def test_a_task_that_outlives_its_run_has_its_writes_recorded(
    cluster, client, monkeypatch, name, failure
):
    monkeypatch.setattr(late_writes, "RECORD_EVERY", 0.05)
    tasks = []

    async def reconcile(request, client):
        await client.create(ConfigMap.new("early", request.namespace))
        tasks.append(asyncio.create_task(client.create(ConfigMap.new("late", request.namespace))))
        raise TerminalError("no use") if request.name == "a" else RetryError("not yet", after=600)

    cluster.run(controller(reconcile))
    client.create(Thing.new(name))
    eventually(lambda: len(cluster.reconciles) == 2)

    run, late = cluster.reconciles
    assert [[write["name"] for write in each["writes"]] for each in (run, late)] == [
        ["early"],
        ["late"],
    ]
    assert (late["triggers"][0]["type"], late["still_failing"]) == ("daemon", failure)
    assert late["next_at"] == pytest.approx(run["next_at"], abs=1)


def test_real_and_failed_writes_and_errors_in_the_log_are_kept_first(cluster, client):
    async def reconcile(request, client):
        thing = await client.get(Thing, request.name, request.namespace)
        for number in range(MAX_LOGS):
            logging.getLogger("thing").info("line %d", number)
        for _ in range(MAX_WRITES + 5):
            await client.patch(thing, {})
        await client.patch_status(thing, {"done": True})
        logging.getLogger("thing").error("at last")
        await client.create(Thing.new("Not A Name", request.namespace))

    client.create(Thing.new("a"))
    cluster.run(controller(reconcile))
    run = eventually(lambda: cluster.reconciles)[0]
    assert (len(run["writes"]), run["writes_omitted"]) == (MAX_WRITES, 7)
    assert [(w["status"], w["changed"]) for w in run["writes"][-3:]] == [
        (200, False),
        (200, True),
        (422, False),
    ]
    assert (run["logs"][0]["message"], run["logs"][-1]["message"]) == ("line 0", "at last")


def test_a_long_traceback_keeps_the_error_and_the_operators_frames():
    def innermost(value):
        raise ValueError("the real cause " + "x" * 50_000)

    def outermost(depth):
        try:
            if depth:
                outermost(depth - 1)
            json.dumps([[[[[[object()]]]]]], default=innermost, indent=1)
        except ValueError as error:
            raise ValueError(f"level {depth}") from error

    try:
        outermost(20)
    except ValueError as error:
        text = user_traceback(error)
    assert len(text) <= MAX_TRACEBACK_CHARS
    assert text.endswith("ValueError: level 20\n")
    assert all(part in text for part in ("the real cause", "in innermost", "in outermost"))


def test_only_an_unexpected_exception_is_a_panic(cluster, client):
    async def reconcile(request, client):
        raise {"bug": KeyError(), "wait": RetryError("", after=60)}[request.name]

    cluster.run(controller(reconcile))
    for name in ("wait", "bug"):
        client.create(Thing.new(name))
        eventually(lambda name=name: outcomes(cluster, name))
    assert {run["name"] for run in cluster.reconciles if run.get("panicked")} == {"bug"}


def test_an_owned_kind_counts_only_the_controllers_children(cluster, client, start):
    thing = client.create(Thing.new("a"))
    for name in ("one", "two"):
        child = client.create(ConfigMap.new(name), owner=thing)
    client.create(ConfigMap.new("unrelated"))
    running = start(controller(owns=[ConfigMap])).wait_running()

    def seen():
        return [
            (s["relation"], s["namespaces"], s["objects"]) for s in running.controller()["sources"]
        ]

    assert seen() == [("kind", [cluster.namespace], 1), ("owns", [cluster.namespace], 2)]
    client.delete(child)
    eventually(lambda: seen()[1][2] == 1)


def test_an_object_deleted_while_the_lease_was_lost_is_no_longer_failing(cluster, client, start):
    async def reconcile(request, client):
        raise TerminalError("never")

    thing = client.create(Thing.new("a"))
    timings = LeaseTimings(duration=60, renew_deadline=50, retry_period=0.05)
    running = start(controller(reconcile), leader_elect=True, lease_timings=timings)
    raised(running, "failing")
    client.patch(LEASE.new("operator"), {"spec": {"holderIdentity": "another"}})
    eventually(lambda: not running.thread.leader)
    client.delete(thing)
    eventually(lambda: running.controller()["sources"][0]["objects"] == 0)
    client.patch(LEASE.new("operator"), {"spec": {"holderIdentity": ""}})
    running.wait_running()
    assert findings(running) == []
