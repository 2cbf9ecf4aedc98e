"""What makes a controller run, and how history tells it."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from pilothouse import (
    Request,
    Requeue,
    Watch,
    annotations_changed,
    any_of,
    generation_changed,
    labels_changed,
)
from pilothouse.testing import eventually
from tests.support.things import ConfigMap, Secret, Thing, Zone, do_nothing, trigger_types


def controller(reconcile=do_nothing, kind=Thing, **options):
    return lambda manager: manager.add_controller("thing", reconcile, kind=kind, **options)


def runs_after(cluster, action):
    cluster.settle()
    cluster.reconciles.clear()
    action()
    cluster.settle()
    return cluster.reconciles


def test_a_trigger_names_the_fields_and_the_writer_and_a_write_its_fields(cluster, client):
    async def reconcile(request, client):
        thing = await client.get(Thing, request.name, request.namespace)
        data = {"size": str(thing["spec"]["size"]), "fixed": "yes"}
        await client.apply(ConfigMap.new(request.name, request.namespace, data=data), owner=thing)
        await client.patch_status(thing, {"size": thing["spec"]["size"]})

    thing = client.create(Thing.new("a", spec={"size": 1}))
    cluster.run(controller(reconcile, owns=[ConfigMap]))
    cluster.settle()
    assert trigger_types(cluster.reconciles[0]) == ["startup"]

    edit = {"spec": {"size": 2}, "metadata": {"labels": {"example.com/tier": "gold"}}}
    first, *echoes = runs_after(cluster, lambda: client.patch(thing, edit))

    (trigger,) = first["triggers"]
    assert trigger["paths"] == ["metadata.labels[example.com/tier]", "spec.size"]
    assert (trigger["type"], trigger["writer"], trigger["own_write"]) == ("updated", "test", False)
    assert [(w["verb"], w["kind"], w["paths"], w["status"]) for w in first["writes"]] == [
        ("apply", "ConfigMap", ["data.size"], 200),
        ("patch_status", "Thing", ["status.size"], 200),
    ]
    assert {
        (t["kind"], t["writer"], t["own_write"]) for run in echoes for t in run["triggers"]
    } == {
        ("ConfigMap", "operator/thing", True),
        ("Thing", "operator/thing", True),
    }
    assert [(w["verb"], w["paths"]) for w in echoes[-1]["writes"]] == [("patch_status", [])]


def test_edits_during_a_run_merge_into_one_more_run(cluster, client, start, gate):
    sizes = []

    def reconcile(request, client):
        sizes.append(client.get(Thing, request.name, request.namespace)["spec"]["size"])
        gate.wait()

    thing = client.create(Thing.new("a", spec={"size": 0}))
    running = start(controller(reconcile))
    eventually(lambda: sizes)
    for size in range(1, 26):
        client.patch(thing, {"spec": {"size": size}})
    key = cluster.namespace, "a"
    pending = lambda runtime: runtime.controllers["thing"].queue.pending(key)  # noqa: E731
    eventually(lambda: getattr(running.thread.call(pending), "omitted", 0) == 5)
    gate.set()
    cluster.settle()

    assert sizes == [0, 25]
    assert (len(cluster.reconciles[1]["triggers"]), cluster.reconciles[1]["triggers_omitted"]) == (
        20,
        5,
    )


def test_requeues_do_not_starve_existing_objects(cluster, client):
    async def reconcile(request, client):
        return Requeue(after=0)

    names = {client.create(Thing.new(f"old-{n}"))["metadata"]["name"] for n in range(30)}
    cluster.run(controller(reconcile, workers=1))
    eventually(lambda: len(cluster.reconciles) >= 30)
    assert {run["name"] for run in cluster.reconciles[:30]} == names


def test_no_more_than_workers_run_at_once(cluster, client):
    active, peaks = set(), []

    async def reconcile(request, client):
        active.add(request.name)
        peaks.append(len(active))
        await asyncio.sleep(0)
        active.remove(request.name)

    for number in range(9):
        client.create(Thing.new(f"thing-{number}"))
    cluster.run(controller(reconcile, workers=3))
    cluster.settle()
    assert (len(peaks), max(peaks)) == (9, 3)


def test_a_filter_is_counted_and_lets_a_deletion_and_children_through(cluster, client, start):
    thing = client.create(Thing.new("a", metadata={"finalizers": ["example.com/hold"]}))
    child = client.create(ConfigMap.new("child"), owner=thing)
    running = start(controller(owns=[ConfigMap], when=lambda old, new: False))

    assert not runs_after(cluster, lambda: client.patch(thing, {"spec": {"size": 2}}))
    assert running.controller()["filtered"] == 1
    assert runs_after(cluster, lambda: client.patch(child, {"data": {"a": "b"}}))
    (run,) = runs_after(cluster, lambda: client.delete(thing))
    assert "metadata.deletionTimestamp" in run["triggers"][0]["paths"]


def test_the_provided_filters(cluster, client):
    def setup(manager):
        manager.add_controller("spec", do_nothing, kind=Thing, when=generation_changed)
        manager.add_controller("secret", do_nothing, kind=Secret, when=generation_changed)
        either = any_of(labels_changed, annotations_changed)
        manager.add_controller("metadata", do_nothing, kind=Thing, when=either)

    def woken(write, obj, patch):
        return [run["controller"] for run in runs_after(cluster, lambda: write(obj, patch))]

    thing, secret = client.create(Thing.new("a")), client.create(Secret.new("a"))
    cluster.run(setup)
    assert woken(client.patch_status, thing, {"ready": True}) == []
    assert woken(client.patch, thing, {"spec": {"size": 2}}) == ["spec"]
    assert woken(client.patch, thing, {"metadata": {"labels": {"a": "b"}}}) == ["metadata"]
    assert woken(client.patch, thing, {"metadata": {"annotations": {"a": "b"}}}) == ["metadata"]
    assert woken(client.patch, secret, {"stringData": {"a": "b"}}) == ["secret"]


def test_a_watch_maps_the_old_and_the_new_object(cluster, client):
    def users_of(config_map, cache):
        namespace = config_map["metadata"]["namespace"]
        assert cache.get(Thing, "absent", namespace) is None
        things = cache.list(Thing, namespace, labels={"team": config_map["data"]["team"]})
        return [Request(thing["metadata"]["name"], namespace) for thing in things]

    for team in ("red", "blue", "green"):
        client.create(Thing.new(team, labels={"team": team}))
    shared = client.create(ConfigMap.new("shared", labels={"in": "use"}, data={"team": "red"}))
    cluster.run(controller(watches=[Watch(ConfigMap, users_of, labels="in=use")]))

    runs = runs_after(cluster, lambda: client.patch(shared, {"data": {"team": "blue"}}))
    assert sorted(run["name"] for run in runs) == ["blue", "red"]
    assert not runs_after(cluster, lambda: client.create(ConfigMap.new("x", data={"team": "red"})))


def test_labels_keep_a_controller_to_its_own_objects(cluster, client):
    async def reconcile(request, client):
        await client.get(Thing, request.name, request.namespace)
        return Requeue(after=600)

    ours = client.create(Thing.new("ours", labels={"shard": "1"}))
    theirs = client.create(Thing.new("theirs", labels={"shard": "2"}))
    cluster.run(controller(reconcile, labels={"shard": "1"}, owns=[ConfigMap]))
    assert not runs_after(cluster, lambda: client.create(ConfigMap.new("child"), owner=theirs))

    # It left the cache but still exists, so the last run finds it; then it is no longer ours.
    (last,) = runs_after(cluster, lambda: client.patch(ours, {"metadata": {"labels": None}}))
    assert (last["outcome"], last["next_at"]) == ("requeue", None)


def test_a_manager_keeps_to_its_namespaces_and_a_cluster_scoped_owner_gets_no_namespace(
    cluster, client
):
    requests = []

    async def reconcile(request, client):
        requests.append(request)

    zone = client.create(Zone.new("north"))
    cluster.run(
        controller(reconcile, kind=Zone, owns=[ConfigMap]),
        namespaces=[cluster.namespace, "kube-public"],
    )

    assert runs_after(cluster, lambda: client.create(ConfigMap.new("a"), owner=zone))
    assert runs_after(cluster, lambda: client.create(ConfigMap.new("a", "kube-public"), owner=zone))
    assert not runs_after(cluster, lambda: client.create(ConfigMap.new("a", "default"), owner=zone))
    assert set(requests) == {Request("north", None)}


def test_controllers_share_one_watch_of_a_kind(start, proxy):
    def setup(manager):
        manager.add_controller("first", do_nothing, kind=Thing)
        manager.add_controller("second", do_nothing, kind=Thing)

    running = start(setup, via=proxy.config).wait_running()
    assert len(proxy.seen(r"things\?watch=true")) == 1
    assert running.thread.snapshot()["watches"][0]["controllers"] == ["first", "second"]


def test_reconcile_now_runs_one_object_or_all(cluster, client, start):
    client.create(Thing.new("a"))
    client.create(Thing.new("b"))
    thread = start(controller()).thread

    (run,) = runs_after(cluster, lambda: thread.reconcile_now("thing", cluster.namespace, "b"))
    assert (run["name"], trigger_types(run)) == ("b", ["manual"])
    assert len(runs_after(cluster, lambda: thread.reconcile_now("thing"))) == 2
    assert not runs_after(cluster, lambda: thread.reconcile_now("thing", "elsewhere"))


@pytest.mark.parametrize("count", [60, pytest.param(2000, marks=pytest.mark.drill)])
def test_nothing_is_kept_of_objects_that_have_gone(cluster, client, start, proxy, count):
    async def reconcile(request, client):
        thing = await client.get(Thing, request.name, request.namespace)
        await client.patch_status(thing, {"seen": True})
        if int(request.name) % 2:
            raise ValueError("odd")
        return Requeue(after=600)

    def have_run(names, earlier):
        return names <= {run["name"] for run in cluster.reconciles[earlier:]}

    def leftovers(runtime):
        thing = runtime.controllers["thing"]
        (reflector,) = thing.sources.primary.reflectors.values()
        queue, store = thing.queue, reflector.store
        tables = queue.timers, queue._deferred, thing.streaks, thing._deleted_uids, thing.runs
        return sum(
            map(
                len, (*tables, queue.series._series, store.watched, store._written, store._by_owner)
            )
        )

    running = start(controller(reconcile), via=proxy.config).wait_running()
    with ThreadPoolExecutor(10) as pool:
        for batch in range(0, count, 20):
            names, earlier = set(map(str, range(batch, batch + 20))), len(cluster.reconciles)
            things = list(pool.map(client.create, map(Thing.new, names)))
            eventually(partial(have_run, names, earlier))
            assert running.thread.call(leftovers)
            proxy.cut_watches()
            list(pool.map(client.delete, things))
    cluster.settle()
    assert running.thread.call(leftovers) == 0
