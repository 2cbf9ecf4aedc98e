"""Healthy operators raise nothing, at any moment."""

import time
from datetime import UTC, datetime

import pytest

from pilothouse import Requeue, generation_changed, is_terminating
from pilothouse.testing import eventually
from tests.support.things import ConfigMap, Thing

HOLD = "example.com/hold"


def now():
    return datetime.now(UTC).isoformat()


async def ordinary(request, client):
    thing = await client.get(Thing, request.name, request.namespace)
    if is_terminating(thing):
        await client.remove_finalizer(thing, HOLD)
        return
    await client.add_finalizer(thing, HOLD)
    size = str(thing.get("spec", {}).get("size"))
    await client.apply(
        ConfigMap.new(request.name, request.namespace, data={"size": size}), owner=thing
    )
    await client.set_condition(thing, "Ready", True, "Applied")


@pytest.mark.parametrize(
    "count", [40, pytest.param(1000, marks=[pytest.mark.drill, pytest.mark.timeout(400)])]
)
def test_a_burst_of_creations_and_normal_deletions(cluster, client, healthy, count):
    healthy(ordinary, owns=[ConfigMap], workers=16, step=0)
    things = [client.create(Thing.new(f"thing-{number}")) for number in range(count)]
    cluster.settle(timeout=200)
    for thing in things:
        client.delete(thing)
    cluster.settle(timeout=200)
    assert client.list(Thing, cluster.namespace) == []


def test_a_user_who_keeps_switching_a_value_and_reverted_hand_edits(cluster, client, healthy):
    healthy(ordinary, owns=[ConfigMap])
    thing = client.create(Thing.new("a"))
    for number in range(15):
        client.patch(thing, {"spec": {"size": number % 2}})
    for _ in range(2):
        cluster.settle()
        client.patch(ConfigMap.new("a"), {"data": {"size": "by hand"}})
    cluster.settle()


@pytest.mark.parametrize("how", ["requeue", "period"])
def test_a_steady_heartbeat(cluster, client, healthy, how):
    async def reconcile(request, client):
        thing = await client.get(Thing, request.name, request.namespace)
        await client.patch_status(thing, {"working": True})
        await client.patch_status(thing, {"working": None, "checkedAt": now()})
        return Requeue(after=0.1) if how == "requeue" else None

    healthy(reconcile, when=generation_changed, period=0.1)
    client.create(Thing.new("a"))
    eventually(lambda: len(cluster.reconciles) > 12)


def test_a_long_job_that_counts_its_progress(cluster, client, healthy):
    async def reconcile(request, client):
        thing = await client.get(Thing, request.name, request.namespace)
        if (done := thing.get("status", {}).get("done", 0)) < 30:
            await client.patch_status(thing, {"done": done + 1, "at": now()})
            return Requeue(after=0)
        return None

    healthy(reconcile)
    client.create(Thing.new("a"))
    eventually(lambda: client.get(Thing, "a").get("status", {}).get("done") == 30)


def test_an_outside_writer_that_updates_status_often(cluster, client, healthy):
    async def mirror(request, client):
        thing = await client.get(Thing, request.name, request.namespace)
        await client.patch_status(thing, {"seen": thing.get("status", {}).get("heartbeat")})

    healthy(mirror)
    thing = client.create(Thing.new("a"))
    for _ in range(40):
        thing = client.patch_status(thing, {"heartbeat": time.time()})
    cluster.settle()


def test_two_controllers_that_write_different_fields(cluster, client, healthy):
    def reporting(name):
        async def reconcile(request, client):
            thing = await client.get(Thing, request.name, request.namespace)
            await client.set_condition(thing, name, thing["spec"]["on"], "Followed")

        return reconcile

    healthy(reporting("First"), reporting("Second"))
    thing = client.create(Thing.new("a", spec={"on": True}))
    for number in range(8):
        client.patch(thing, {"spec": {"on": bool(number % 2)}})
        cluster.settle()
