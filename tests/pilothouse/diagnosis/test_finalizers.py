"""Finalizers that nobody will remove, and objects that leave a selector."""

import pytest

from pilothouse import NotFound, Requeue, is_terminating
from pilothouse.testing import eventually
from tests.support.findings import findings, only, resolved
from tests.support.things import ConfigMap, Thing, get_thing, trigger_types

HOLD = "example.com/hold"
MANAGED = {"managed": "yes"}
UNLABEL = {"metadata": {"labels": None}}


async def holding(request, client):
    thing = await get_thing(request, client)
    await (client.remove_finalizer if is_terminating(thing) else client.add_finalizer)(thing, HOLD)


def test_leaving_the_selector_is_not_a_deletion(cluster, client, faulty):
    faulty(lambda request, client: None, labels=MANAGED)
    leaves, goes = (client.create(Thing.new(name, labels=MANAGED)) for name in ("leaves", "goes"))
    cluster.settle()
    client.patch(leaves, {"metadata": {"labels": {"managed": "no"}}})
    client.delete(goes)
    cluster.settle()

    last = {run["name"]: run for run in cluster.reconciles}
    assert [trigger_types(last[name]) for name in ("leaves", "goes")] == [
        ["deselected"],
        ["deleted"],
    ]
    assert last["leaves"]["triggers"][0]["paths"] == ["metadata.labels.managed"]


@pytest.mark.parametrize("while_stopped", [False, True])
def test_an_object_that_lost_its_label_and_was_deleted(cluster, client, faulty, while_stopped):
    running = faulty(holding, labels=MANAGED)
    thing = client.create(Thing.new("a", labels=MANAGED))
    cluster.settle()
    if while_stopped:
        running.stop()
    client.patch(thing, UNLABEL)
    if while_stopped:
        running = faulty(holding, labels=MANAGED)
    cluster.settle()

    def has_listed():
        running.clock.advance(5)
        return "orphaned-finalizer" not in running.thread.snapshot()["unchecked"]

    eventually(has_listed)
    assert findings(running) == []

    client.delete(thing)
    found = only(
        running, "orphaned-finalizer", f"on the finalizer {HOLD}, which thing added", step=5
    )
    assert "the selector managed=yes" in found["message"]
    assert found["objects"] == [(cluster.namespace, "a")]
    assert "deleted" not in [each for run in cluster.reconciles for each in trigger_types(run)]

    client.patch(thing, {"metadata": {"labels": MANAGED}})
    resolved(running, "orphaned-finalizer")
    eventually(lambda: client.list(Thing, cluster.namespace) == [])


def test_a_reconciler_that_returns_early_and_leaves_its_finalizer(cluster, client, faulty):
    async def reconcile(request, client):
        await client.add_finalizer(await get_thing(request, client), HOLD)

    running = faulty(reconcile)
    thing = client.create(Thing.new("a", spec={"size": 1}))
    cluster.settle()
    client.delete(thing)
    assert HOLD in only(running, "stuck-deletion", "thing has left it in place", step=5)["message"]


def test_a_finalizer_on_a_child_whose_owner_has_gone(cluster, client, faulty):
    async def reconcile(request, client):
        child = ConfigMap.new("child", request.namespace, metadata={"finalizers": [HOLD]})
        await client.apply(child, owner=await get_thing(request, client))

    running = faulty(reconcile, owns=[ConfigMap])
    thing = client.create(Thing.new("a"))
    cluster.settle()
    client.delete(thing)
    assert (
        only(running, "stuck-deletion", "thing has left it in place", step=5)["kind"] == "ConfigMap"
    )


def test_a_reconciler_that_lets_go_of_what_leaves_its_selector_is_healthy(cluster, client, healthy):
    async def reconcile(request, client):
        thing = await get_thing(request, client)
        is_ours = thing["metadata"].get("labels") and not is_terminating(thing)
        await (client.add_finalizer if is_ours else client.remove_finalizer)(thing, HOLD)

    running = healthy(reconcile, labels=MANAGED)
    thing = client.create(Thing.new("a", labels=MANAGED))
    cluster.settle()
    client.patch(thing, UNLABEL)
    cluster.settle()
    client.delete(thing)
    with pytest.raises(NotFound):
        client.get(Thing, "a")
    assert findings(running) == []


def test_a_long_clean_up_that_counts_its_progress_is_healthy(cluster, client, healthy):
    async def reconcile(request, client):
        thing = await get_thing(request, client)
        removed = thing.get("status", {}).get("removed", 0)
        if is_terminating(thing) and removed < 15:
            await client.patch_status(thing, {"removed": removed + 1})
            return Requeue(after=1)
        return await holding(request, client)

    healthy(reconcile, step=20)
    thing = client.create(Thing.new("a"))
    cluster.settle()
    client.delete(thing)
    eventually(lambda: client.list(Thing, cluster.namespace) == [])
