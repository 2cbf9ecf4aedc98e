"""`assert_idempotent` fails if running the objects again changes anything."""

import time

import pytest

from pilothouse import Kind, TerminalError, generation_changed, now
from pilothouse.reports.pauses import PauseScope
from pilothouse.reports.records import MAX_WRITES
from tests.support.things import ConfigMap, Thing, do_nothing, get_thing

Review = Kind("authorization.k8s.io/v1", "SelfSubjectAccessReview")


def config_map(request, name, **data):
    return ConfigMap.new(name, request.namespace, data=data)


def last_writes(cluster):
    return {write["name"]: write["changed"] for write in cluster.reconciles[-1]["writes"]}


def test_events_reviews_and_writes_that_change_nothing_pass(cluster, operate):
    async def reconcile(request, client):
        thing = await get_thing(request, client)
        await client.patch_status(thing, {"ready": True})
        await client.apply(config_map(request, "unwatched", text="same"))
        await client.event(thing, "Ran", f"It ran at {time.time()}")
        review = {"spec": {"nonResourceAttributes": {"path": "/", "verb": "get"}}}
        await client.request("POST", f"/apis/{Review.api_version}/selfsubjectaccessreviews", review)

    operate(reconcile)

    cluster.assert_idempotent()
    assert last_writes(cluster)["unwatched"] is None
    assert cluster.reconciles[-1]["triggers"][0]["type"] == "manual"


def test_it_names_each_object_and_path_that_changes(cluster, operate):
    async def reconcile(request, client):
        thing = await get_thing(request, client)
        await client.patch_status(thing, {"checkedAt": now().isoformat(timespec="seconds")})
        await client.apply(config_map(request, "unwatched", same="1", at=str(int(time.time()))))
        child = ConfigMap.new("", request.namespace, metadata={"generateName": "child-"})
        await client.create(child, owner=thing)

    operate(reconcile, when=generation_changed)

    with pytest.raises(AssertionError) as caught:
        cluster.assert_idempotent()
    _, status, unwatched, child = str(caught.value).replace(f"{cluster.namespace}/", "").split("\n")
    assert status == "  things, for Thing a: patch_status Thing a (status.checkedAt)"
    assert unwatched == "  things, for Thing a: apply ConfigMap unwatched (data.at)"
    assert child.startswith("  things, for Thing a: create ConfigMap child-")
    assert last_writes(cluster)["unwatched"] is None


def test_a_change_that_a_full_record_omits_is_found(cluster, operate):
    async def reconcile(request, client):
        for number in range(MAX_WRITES):
            await client.apply(config_map(request, f"same-{number}", text="same"))
        await client.apply(config_map(request, "last", at=str(time.time())))

    operate(reconcile)

    with pytest.raises(AssertionError, match=r"update ConfigMap \S+/last \(data.at\)$"):
        cluster.assert_idempotent()
    assert "last" not in last_writes(cluster)


def test_a_second_run_that_fails_is_a_failure(cluster, operate):
    async def reconcile(request, client):
        if cluster.reconciles:
            raise TerminalError("The bucket already exists")

    operate(reconcile)

    with pytest.raises(AssertionError, match="The bucket already exists"):
        cluster.assert_idempotent()


def test_it_never_passes_without_running_every_object(cluster, client, operate):
    with pytest.raises(AssertionError, match="No manager is running"):
        cluster.assert_idempotent()

    operate(do_nothing, names=())
    with pytest.raises(AssertionError, match=r"named thing\. The controllers are: things"):
        cluster.assert_idempotent("thing")
    with pytest.raises(AssertionError, match="There is no object to run again"):
        cluster.assert_idempotent()

    client.create(Thing.new("a"))
    cluster.settle()
    cluster._threads[0].set_pauses([PauseScope(1, "things")])
    with pytest.raises(AssertionError, match=r"did not run again: \S+/a of things"):
        cluster.assert_idempotent()
