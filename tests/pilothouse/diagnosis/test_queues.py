"""Queues that never drain, on a real cluster."""

import asyncio

from pilothouse import Requeue
from pilothouse.controller.activity import Blocker, BlockReason
from tests.support.findings import raised, resolved
from tests.support.things import Thing, do_nothing, get_thing, wait_for_runs


def make_things(client, count):
    return [client.create(Thing.new(f"thing-{number}")) for number in range(count)]


def test_a_queue_that_never_drains_says_how_many_workers_would_do(client, faulty):
    async def reconcile(request, client):
        await asyncio.sleep(0.05)

    things = make_things(client, 12)
    running = faulty(reconcile, workers=1, period=0.1)
    found = raised(running, "saturated-queue", "Its 1 worker cannot keep up with 12 objects")
    assert "the controller's period" in found["message"]

    for thing in things:
        client.delete(thing)
    resolved(running, "saturated-queue")


def test_a_backlog_that_drains_is_healthy(cluster, client, healthy):
    async def reconcile(request, client):
        thing = await get_thing(request, client)
        step = thing.get("status", {}).get("step", 0)
        await client.patch_status(thing, {"step": min(step + 1, 3)})
        return Requeue(after=0.1 if step < 3 else 600)

    make_things(client, 15)
    healthy(reconcile, workers=1)
    wait_for_runs(cluster, 60)


def test_a_stop_does_not_pass_for_a_queue_that_has_drained(faulty):
    running = faulty(do_nothing)
    assert "saturated-queue" not in running.thread.snapshot()["unchecked"]
    stopping = Blocker(BlockReason.STOPPING)
    running.thread.call(lambda runtime: runtime.controllers["thing"].set_blocker(stopping))
    assert "saturated-queue" in running.thread.snapshot()["unchecked"]
