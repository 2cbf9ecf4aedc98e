"""Caches that hold only some objects, or only metadata, and indexes."""

import random

import pytest

from pilothouse import (
    Cache,
    Kind,
    Manager,
    NotFound,
    Owned,
    Request,
    Watch,
    generation_changed,
    labels_changed,
)
from pilothouse.client.blocking import BlockingClient
from pilothouse.client.client import Client
from pilothouse.client.connection import Caller
from tests.support.findings import raised, resolved
from tests.support.things import ConfigMap, Secret, Thing, Zone, do_nothing, trigger_types

OURS = {"ours": "yes"}


def controller(kind=Thing, **options):
    return lambda manager: manager.add_controller("thing", do_nothing, kind=kind, **options)


def client_of(running, name="test"):
    """A client on the manager's own cache."""
    runtime, loop = running.thread._running
    return BlockingClient(Client(runtime.connection, Caller(name)), loop)


def secrets(running):
    return next(each for each in running.thread.snapshot()["watches"] if each["kind"] == "Secret")


def runs_after(cluster, act):
    cluster.settle()
    cluster.reconciles.clear()
    act()
    cluster.settle()
    return [(run["name"], *trigger_types(run)) for run in cluster.reconciles]


def ask(running, kind, namespace, name):
    question = {"type": "explain", "kinds": [(kind.api_version, kind.kind)], "own_only": False}
    reply = running.thread.ask(question | {"namespace": namespace, "name": name}).result(10)
    return reply["answers"][0]


def test_owned_with_labels_holds_and_follows_only_those(cluster, client, start):
    thing = client.create(Thing.new("a"))
    child = client.create(Secret.new("child", cluster.namespace, labels=OURS), owner=thing)
    client.create(Secret.new("unrelated", stringData={"big": "x" * 100_000}))
    running = start(controller(owns=[Owned(Secret, labels=OURS, when=labels_changed)]))

    def patch(**metadata):
        return runs_after(cluster, lambda: client.patch(child, {"metadata": metadata}))

    assert patch(labels={"b": "c"}) == [("a", "updated")]
    source = secrets(running)
    assert (source["objects"], 0 < source["bytes"] < 2000) == (1, True)
    assert patch(annotations={"b": "c"}) == []
    assert patch(labels={"ours": None}) == [("a", "deselected")]
    assert secrets(running)["bytes"] == 0
    assert ask(running, Secret, cluster.namespace, "child")["state"] == "not-selected"


def test_metadata_only_keeps_no_content_and_still_sees_each_change(cluster, client, start):
    thing = client.create(Thing.new("a"))
    copy = {"kubectl.kubernetes.io/last-applied-configuration": "x" * 100_000}
    child = Secret.new(
        "child", cluster.namespace, annotations=copy, stringData={"k": "x" * 100_000}
    )
    child = client.create(child, owner=thing)
    running = start(controller(owns=[Owned(Secret, metadata_only=True)])).wait_running()

    def edit():
        client_of(running).patch(child, {"stringData": {"k": "y" * 100_000}})

    assert runs_after(cluster, edit) == [("a", "updated")]
    (trigger,) = cluster.reconciles[0]["triggers"]
    assert (trigger["paths"], trigger["metadata_only"]) == ([], True)
    assert 0 < secrets(running)["bytes"] < 2000


@pytest.mark.parametrize(
    "narrowing",
    [{"labels": OURS}, {"metadata_only": True}, {"fields": "metadata.name!=n0"}, {}],
    ids=str,
)
def test_a_read_through_any_cache_gives_what_the_server_has(cluster, client, start, narrowing):
    def setup(manager):
        manager.add_index(ConfigMap, "colour", lambda obj: [obj["data"]["colour"]])
        controller(watches=[Watch(ConfigMap, lambda obj, cache: [], **narrowing)])(manager)

    ours, namespace = client_of(start(setup).wait_running()), cluster.namespace
    choose = random.Random(3)
    for _ in range(40):
        name, colour = f"n{choose.randrange(4)}", choose.choice(["red", "blue"])
        obj = ConfigMap.new(
            name, namespace, labels=choose.choice([OURS, {}]), data={"colour": colour}
        )
        if choose.random() < 0.25:
            for each in client.list(ConfigMap, namespace):
                if each["metadata"]["name"] == name:
                    ours.delete(each)
            with pytest.raises(NotFound):
                ours.get(ConfigMap, name, namespace)
        else:
            stored = ours.apply(obj)
            assert ours.get(ConfigMap, name, namespace) == stored
        for labels in (None, OURS):
            truth = client.list(ConfigMap, namespace, labels=labels)
            assert ours.list(ConfigMap, namespace, labels=labels) == truth
            assert ours.list(ConfigMap, namespace, labels=labels, index=("colour", colour)) == [
                each for each in truth if each["data"]["colour"] == colour
            ]


def test_fields_select_a_controller_s_objects(cluster, client, start):
    pod = Kind("v1", "Pod").new("a", spec={"containers": [{"name": "a", "image": "a"}]})
    pod = client.create(pod)
    running = start(controller(Kind.of(pod), fields={"status.phase": "Running"})).wait_running()
    assert "status.phase=Running" in ask(running, Kind.of(pod), cluster.namespace, "a")["message"]

    def phase(name):
        return runs_after(cluster, lambda: client.patch_status(pod, {"phase": name}))

    assert phase("Running") == [("a", "updated")]
    assert phase("Failed") == [("a", "deselected")]


def is_large(thing):
    return thing["spec"]["size"] > 5


def test_where_selects_in_python(cluster, client, start, crashes):
    crashes.expect("The selector is_large failed")
    small, _ = (client.create(Thing.new(n, spec={"size": s})) for n, s in (("a", 1), ("b", 9)))
    child = client.create(ConfigMap.new("child", cluster.namespace), owner=small)
    running = start(controller(where=is_large, owns=[ConfigMap], period=3600)).wait_running()
    cluster.settle()
    assert [run["name"] for run in cluster.reconciles] == ["b"]
    answer = ask(running, Thing, cluster.namespace, "a")
    assert (answer["state"], "`is_large`" in answer["message"]) == ("not-selected", True)
    assert running.thread.reconcile_now("thing").objects == 1

    def resize(size):
        return runs_after(cluster, lambda: client.patch(small, {"spec": {"size": size}}))

    assert resize(2) == runs_after(cluster, lambda: client.delete(child)) == []
    assert resize(6) == [("a", "updated")]
    assert resize(3) == [("a", "deselected")]
    assert cluster.reconciles[0]["next_at"] is None
    assert resize(None) == []
    raised(running, "mapper-failing", "its `where` function is_large raises")
    assert runs_after(cluster, lambda: client.delete(small)) == []
    resolved(running, "mapper-failing")


def test_named_by_runs_the_objects_that_name_another(cluster, client, start):
    calls = []

    def names(thing):
        calls.append(thing["metadata"]["name"])
        return thing["spec"]["uses"]

    one, _ = (client.create(Thing.new(n, spec={"uses": [n, "both", None]})) for n in "ab")
    watches = [Watch.named_by(Secret, names, metadata_only=True), Watch.named_by(Zone, names)]
    running = start(controller(watches=watches), namespaces=[]).wait_running()

    def create(obj):
        return sorted(name for name, *_ in runs_after(cluster, lambda: client.create(obj)))

    assert create(Secret.new("a")) == ["a"]
    assert create(Secret.new("both")) == ["a", "b"]
    assert create(Secret.new("b", "default")) == []
    assert create(Zone.new("b")) == ["b"]
    assert sorted(calls) == ["a", "a", "b", "b"]  # once for each index, and never for a change
    assert ask(running, Secret, cluster.namespace, "a")["owner"]["name"] == "a"

    client.patch(one, {"spec": {"uses": ["later"]}})
    assert create(Secret.new("later")) == ["a"]
    assert create(Zone.new("a")) == []


def test_a_mapper_can_read_an_index_and_one_that_raises_is_a_finding(
    cluster, client, start, crashes
):
    crashes.expect("The index secret failed")

    def users(secret, cache):
        found = cache.list(Thing, index=("secret", secret["metadata"]["name"]))
        return [Request(each["metadata"]["name"], cluster.namespace) for each in found]

    def setup(manager):
        controller(watches=[Watch(Secret, users)])(manager)
        manager.add_index(Thing, "secret", lambda thing: thing["spec"]["secret"])

    client.create(Thing.new("a", spec={"secret": "key"}))
    bare = client.create(Thing.new("bare"))
    running = start(setup).wait_running()

    assert runs_after(cluster, lambda: client.create(Secret.new("key"))) == [("a", "created")]
    with pytest.raises(LookupError, match=r"has no index 'secrets'.* has added: secret"):
        client_of(running).list(Thing, index=("secrets", "key"))
    with pytest.raises(ValueError, match="no namespace was given for 'a'"):
        running.thread.call(lambda runtime: Cache(runtime.connection.cache).get(Thing, "a"))
    for live in (False, True):
        query = {"namespace": cluster.namespace, "index": ("secret", "key"), "live": live}
        with pytest.raises(ValueError, match=r"The index secret raises on Thing \S+/bare"):
            client_of(running).list(Thing, **query)
        (found,) = client_of(running).list(Thing, **query, skip_invalid=True)
        assert found["metadata"]["name"] == "a"
    raised(running, "mapper-failing", "The index secret raises on Thing")
    client.delete(bare)
    resolved(running, "mapper-failing")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"fields": "status.phase"}, "not a field selector"),
        ({"fields": {"spec.paused": True}}, "are text"),
        ({"where": do_nothing}, r"where must be a function of \(obj\)"),
        ({"owns": [Secret, Owned(Secret, labels=OURS)]}, "twice, with different options"),
        ({"owns": Owned(Secret)}, "are lists"),
    ],
)
def test_a_wrong_option_is_refused_in_setup(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        controller(**options)(Manager())


@pytest.mark.parametrize(
    ("selector", "outside", "change"),
    [("ours", {"a": "b"}, {"ours": "yes"}), ("!skip", {"a": "b", "skip": "yes"}, {"skip": None})],
)
def test_an_object_that_enters_the_selector_is_updated_and_not_created(
    cluster, client, start, selector, outside, change
):
    running = start(controller(labels=selector, when=generation_changed)).wait_running()
    thing = client.create(Thing.new("old", labels=outside))
    assert runs_after(cluster, lambda: client.create(Thing.new("new", labels=OURS))) == [
        ("new", "created")
    ]
    someone = client_of(running, "someone")
    patch = {"metadata": {"labels": change}}
    assert runs_after(cluster, lambda: someone.patch(thing, patch)) == [("old", "updated")]
    (trigger,) = cluster.reconciles[0]["triggers"]
    assert trigger["paths"] == [f"metadata.labels.{key}" for key in change]
    assert trigger["writer"] == ("someone" if selector == "ours" else None)
