"""Children that two objects write, or that come and go for ever; and their healthy neighbours."""

import itertools
from contextlib import suppress

import pytest

from pilothouse import AlreadyExists, Kind, NotFound, Request, Requeue, Watch
from tests.support.findings import only, repeatedly, resolved
from tests.support.things import ConfigMap, Thing, get_thing, wait_for_runs

Job = Kind("batch/v1", "Job")
SOON = Requeue(after=0.1)


def to_all_things(obj, cache):
    return [
        Request(each["metadata"]["name"], each["metadata"]["namespace"])
        for each in cache.list(Thing)
    ]


WATCHED = {"watches": [Watch(ConfigMap, to_all_things)]}


def job(request, **spec):
    pod = {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}
    return Job.new(
        "child", request.namespace, spec={"suspend": True, "template": {"spec": pod}, **spec}
    )


@pytest.mark.parametrize(
    ("options", "key"),
    [(WATCHED, "value"), (WATCHED, None), ({"period": 0.1}, "value")],
    ids=["watched", "a key each", "not watched"],
)
def test_two_objects_that_write_one_child(cluster, client, faulty, options, key):
    async def reconcile(request, client):
        await get_thing(request, client)
        data = {key or request.name: f"MARKER-{request.name}"}
        await client.apply(ConfigMap.new("target", request.namespace, data=data))

    running = faulty(reconcile, **options)
    _, two = (client.create(Thing.new(name)) for name in ("one", "two"))
    found = only(running, "shared-child", f"ConfigMap {cluster.namespace}/target")
    assert found["objects"] == [(cluster.namespace, "one"), (cluster.namespace, "two")]
    assert found["paths"] == (["data.value"] if key else ["data.one", "data.two"])
    assert [each["name"] for each in found["related"]] == ["target"]
    assert "MARKER" not in str(found)
    client.delete(two)
    resolved(running, "shared-child")


def test_two_objects_that_take_a_child_from_each_other(client, faulty):
    async def reconcile(request, client):
        thing = await get_thing(request, client)
        await client.apply(ConfigMap.new("target", request.namespace), owner=thing, adopt=True)

    running = faulty(reconcile, owns=[ConfigMap])
    for name in ("one", "two"):
        client.create(Thing.new(name))
    assert "ownerReferences" in only(running, "shared-child")["paths"][0]


def test_objects_that_each_keep_their_own_key_in_one_child_are_healthy(cluster, client, healthy):
    ticks = itertools.count()

    async def reconcile(request, client):
        await client.patch(
            ConfigMap.new("all", request.namespace), {"data": {request.name: str(next(ticks) % 3)}}
        )
        return SOON

    client.create(ConfigMap.new("all"))
    healthy(reconcile)
    for name in ("one", "two"):
        client.create(Thing.new(name))
    wait_for_runs(cluster, 20)


def test_objects_that_report_one_changing_fact_are_healthy(cluster, client, healthy):
    async def reconcile(request, client):
        data = {"upstream": "up" if len(cluster.reconciles) // 7 % 2 else "down"}
        await client.apply(ConfigMap.new("health", request.namespace, data=data))
        return SOON

    for name in ("one", "two"):
        client.create(Thing.new(name))
    healthy(reconcile, workers=1)
    wait_for_runs(cluster, 40)


def test_an_index_that_every_object_rebuilds_is_healthy(cluster, client, healthy):
    async def reconcile(request, client):
        names = ",".join(each["metadata"]["name"] for each in await client.list(Thing))
        await client.apply(ConfigMap.new("index", request.namespace, data={"names": names}))

    healthy(reconcile, **WATCHED)
    client.create(Thing.new("stays"))
    for name in "ababab":
        visitor = client.create(Thing.new(name))
        cluster.settle()
        client.delete(visitor)
        cluster.settle()


@pytest.mark.parametrize(
    ("namespace", "wrong", "cause"),
    [
        ("kube-public", {}, "which is in another namespace"),
        (None, {"uid": "0"}, "with a uid that is not that object's"),
        (None, {"uid": "0", "name": "gone"}, "which does not exist"),
    ],
)
def test_a_child_that_the_garbage_collector_keeps_deleting(
    cluster, client, faulty, namespace, wrong, cause
):
    mended = []

    async def reconcile(request, client):
        thing = await get_thing(request, client)
        owner = {"apiVersion": Thing.api_version, "kind": "Thing", "name": "a"}
        references = [] if mended else [owner | {"uid": thing["metadata"]["uid"]} | wrong]
        child = ConfigMap.new(cluster.namespace, namespace or request.namespace)
        child["metadata"]["ownerReferences"] = references
        await client.apply(child)
        return SOON

    running = faulty(reconcile)
    client.create(Thing.new("a"))
    found = only(running, "recreate-loop", "The garbage collector most likely deletes it")
    assert cause in found["message"]
    assert [(each["kind"], each["name"]) for each in found["related"]] == [
        ("ConfigMap", cluster.namespace)
    ]
    mended.append(True)
    resolved(running, "recreate-loop")


@pytest.mark.parametrize(
    ("in_one_run", "options"), [(False, {"owns": [ConfigMap]}), (True, {"period": 0.1})]
)
def test_a_child_that_its_own_reconciler_keeps_replacing(client, faulty, in_one_run, options):
    async def reconcile(request, client):
        thing = await get_thing(request, client)
        for child in await client.list(ConfigMap, owner=thing):
            await client.delete(child)
            if not in_one_run:
                return
        await client.create(ConfigMap.new("child", request.namespace), owner=thing)

    running = faulty(reconcile, **options)
    client.create(Thing.new("a"))
    only(running, "recreate-loop", "thing deletes it, in its runs for Thing")


def test_a_child_that_another_objects_runs_prune(client, faulty):
    async def reconcile(request, client):
        child = ConfigMap.new("child", request.namespace)
        await (client.apply(child) if request.name == "maker" else client.delete(child))

    running = faulty(reconcile, period=0.1)
    for name in ("maker", "pruner"):
        client.create(Thing.new(name))
    assert only(running, "recreate-loop")["message"].endswith("/pruner.")


@pytest.mark.parametrize(
    "options", [{"owns": [ConfigMap]}, {"period": 0.1}], ids=["owned", "polled"]
)
def test_a_child_that_an_outsider_keeps_deleting(client, faulty, options):
    async def reconcile(request, client):
        thing = await get_thing(request, client)
        await client.apply(ConfigMap.new("child", request.namespace), owner=thing)

    running = faulty(reconcile, **options)
    client.create(Thing.new("a"))
    with repeatedly(lambda: client.delete(ConfigMap.new("child"))):
        only(running, "recreate-loop", "Who deletes it is unknown")
    resolved(running, "recreate-loop")


def test_a_job_that_is_made_again_whenever_its_time_to_live_ends(client, faulty):
    async def reconcile(request, client):
        await client.apply(
            job(request, ttlSecondsAfterFinished=0), owner=await get_thing(request, client)
        )

    running = faulty(reconcile, owns=[Job])
    client.create(Thing.new("a"))
    with repeatedly(lambda: client.delete(Job.new("child"))):  # as the TTL controller would
        only(running, "recreate-loop", "ttlSecondsAfterFinished")


def test_an_object_that_runs_keep_deleting_and_an_outsider_makes_again(client, faulty):
    async def reconcile(request, client):
        with suppress(NotFound):
            await client.delete(await client.get(ConfigMap, "theirs", request.namespace))

    def make():
        with suppress(AlreadyExists):
            client.create(ConfigMap.new("theirs", data={"a": "b"}))

    running = faulty(reconcile, **WATCHED)
    client.create(Thing.new("a"))
    with repeatedly(make):
        only(running, "recreate-loop", "Those runs delete it")


def test_a_child_that_is_replaced_for_each_edit_is_healthy(cluster, client, healthy):
    async def reconcile(request, client):
        thing = await get_thing(request, client)
        data = {"size": str(thing["spec"]["size"])}
        children = await client.list(ConfigMap, owner=thing)
        if not children:
            await client.create(ConfigMap.new("child", request.namespace, data=data), owner=thing)
        elif children[0]["data"] != data:
            await client.delete(children[0])

    healthy(reconcile, owns=[ConfigMap])
    thing = client.create(Thing.new("a", spec={"size": 0}))
    for number in range(7):
        cluster.settle()
        client.patch(thing, {"spec": {"size": 1 - number % 2}})
    cluster.settle()
