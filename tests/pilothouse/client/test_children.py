"""`apply_all` with pruning, `get_or_create` and `checksum`."""

import itertools
import secrets
from base64 import b64encode

import pytest
from kubernetes.client import V1ConfigMap, V1ObjectMeta

from pilothouse import (
    AlreadyOwned,
    ApiError,
    Owned,
    Resource,
    StaleObject,
    checksum,
    set_controller_reference,
)
from pilothouse.client.blocking import connect
from pilothouse.reports.pauses import PauseScope
from pilothouse.testing import eventually
from tests.support.things import GROUP, ConfigMap, Secret, Thing, Zone, get_thing, outcomes

OURS = {"app": "things"}


def pages(owner, names):
    return [ConfigMap.new(name, owner["metadata"].get("namespace"), labels=OURS) for name in names]


def names(cluster, kind=ConfigMap):
    found = {each["metadata"]["name"] for each in cluster.client.list(kind, cluster.namespace)}
    return found - {"kube-root-ca.crt"}


async def publish(request, client):
    thing = await get_thing(request, client)
    await client.apply_all(pages(thing, thing["spec"]["pages"]), owner=thing, prune=[ConfigMap])


def publish_blocking(request, client):
    thing = client.get(Thing, request.name, request.namespace)
    client.apply_all(iter(pages(thing, thing["spec"]["pages"])), owner=thing, prune=[ConfigMap])


def publishing(reconcile=publish, owns=(ConfigMap,)):
    def setup(manager):
        manager.add_controller("thing", reconcile, kind=Thing, owns=owns, backoff=(60, 60))
        if not owns:
            manager.allow(ConfigMap, "get", "list", "create", "patch", "delete")

    return setup


@pytest.mark.parametrize(
    ("reconcile", "owns"),
    [
        (publish, [ConfigMap]),
        (publish_blocking, [Owned(ConfigMap, labels=OURS)]),
        (publish, [Owned(ConfigMap, metadata_only=True)]),
        (publish, []),
    ],
)
def test_a_child_that_is_left_out_is_deleted(cluster, client, reconcile, owns):
    cluster.run(publishing(reconcile, owns), restricted=True)
    thing = client.create(Thing.new("a", spec={"pages": ["home", "about"]}))
    cluster.settle()
    cluster.stop()  # Nothing in memory may be needed.
    cluster.run(publishing(reconcile, owns), restricted=True)

    for wanted in (["home", "news"], []):
        client.patch(thing, {"spec": {"pages": wanted}})
        cluster.settle()
        assert names(cluster) == set(wanted)


def test_only_what_this_controller_alone_applied_for_this_owner_is_pruned(cluster, client):
    owner, neighbour = (client.create(Thing.new(name)) for name in "ab")
    with connect(cluster._config, "operator/other") as other:
        other.apply_all(pages(owner, ["of-other-controller", "shared"]), owner=owner)
        other.create(ConfigMap.new("created-by-other"), owner=owner)
    client.apply_all(pages(owner, ["mine", "shared", "created-by-other"]), owner=owner)
    client.apply(ConfigMap.new("of-other-controller", data={"added": "by us"}))
    client.apply(ConfigMap.new("of-other-owner"), owner=neighbour)
    client.apply(ConfigMap.new("of-no-owner"))
    client.apply(Secret.new("of-other-kind"), owner=owner)
    client.get_or_create(ConfigMap.new("generated-once"), owner=owner)
    referring = ConfigMap.new("not-controlled", cluster.namespace)
    set_controller_reference(owner, referring)
    referring["metadata"]["ownerReferences"][0]["controller"] = False
    client.apply(referring)
    before = names(cluster)

    client.apply_all([], owner=owner, prune=[ConfigMap])

    assert before - names(cluster) == {"mine"}
    assert names(cluster, Secret) == {"of-other-kind"}


def broken_generator(owner):
    yield from pages(owner, ["new"])
    raise KeyError("size")


@pytest.mark.parametrize(
    ("objects", "error"),
    [
        (lambda owner: pages(owner, ["new", "Not_Valid"]), ApiError),
        (lambda owner: pages(owner, ["new", "taken"]), AlreadyOwned),
        (lambda owner: pages(owner, ["new", "new"]), ValueError),
        (lambda owner: pages(owner, ["new"])[0], TypeError),
        (broken_generator, KeyError),
    ],
)
def test_nothing_is_pruned_after_a_failure(cluster, client, objects, error):
    owner = client.create(Thing.new("a"))
    client.create(ConfigMap.new("taken"))
    client.apply_all(pages(owner, ["old"]), owner=owner)

    with pytest.raises(error):
        client.apply_all(objects(owner), owner=owner, prune=[ConfigMap])

    assert "old" in names(cluster)


@pytest.mark.parametrize("kind", [Thing, Secret])
def test_an_outdated_copy_of_the_owner_prunes_nothing(cluster, client, kind):
    outdated = client.create(kind.new("a"))
    current = client.patch(outdated, {"data": {"page": "eWVz"}})
    client.apply_all(pages(current, ["wanted"]), owner=current)

    with pytest.raises(StaleObject, match="Nothing was pruned"):
        client.apply_all([], owner=outdated, prune=[ConfigMap])

    assert names(cluster) == {"wanted"}


def test_a_stale_cache_prunes_an_edited_child_and_not_one_that_changed_hands(
    cluster, client, start, proxy
):
    running = start(publishing(), via=proxy.config)
    thing = client.create(Thing.new("a", spec={"pages": ["edited", "handed-on", "deleted"]}))
    heir = client.create(Secret.new("heir"))
    cluster.settle()
    running.thread.set_pauses([PauseScope(1, "thing")])
    client.patch(thing, {"spec": {"pages": []}})
    cluster.settle()
    cluster.reconciles.clear()
    proxy.hold_events()
    client.patch(ConfigMap.new("edited"), {"data": {"by": "hand"}})
    client.apply(ConfigMap.new("handed-on"), owner=heir, adopt=True)
    client.delete(ConfigMap.new("deleted"))

    running.thread.set_pauses([])
    eventually(lambda: cluster.reconciles)

    assert (outcomes(cluster), names(cluster)) == (["success"], {"handed-on"})
    proxy.release_events()


def test_a_cluster_scoped_owner_is_pruned_in_the_watched_namespaces(cluster, client):
    async def reconcile(request, client):
        zone = await client.get(Zone, request.name)
        children = [ConfigMap.new(name, cluster.namespace) for name in zone["spec"]["pages"]]
        await client.apply_all(children, owner=zone, prune=[ConfigMap])

    options = {"kind": Zone, "owns": [ConfigMap], "fields": f"metadata.name={cluster.namespace}"}
    cluster.run(
        lambda manager: manager.add_controller("zone", reconcile, **options),
        namespaces=[cluster.namespace],
        restricted=True,
    )
    zone = client.create(Zone.new(cluster.namespace, spec={"pages": ["home", "about"]}))
    cluster.settle()
    client.patch(zone, {"spec": {"pages": ["home"]}})
    cluster.settle()

    assert names(cluster) == {"home"}


class TypedThing(Resource, api_version=f"{GROUP}/v1", kind="Thing", crd=False):
    pass


def test_classes_and_official_models_work_as_dicts_do(cluster, client):
    owner = client.create(TypedThing.new("owner"))
    official = V1ConfigMap(metadata=V1ObjectMeta(name="official"))
    client.apply_all([TypedThing.new("old")], owner=owner)

    stored = client.apply_all([TypedThing.new("new"), official], owner=owner, prune=[TypedThing])
    generated = [client.get_or_create(TypedThing.new("once"), owner=owner) for _ in range(2)]

    assert [type(each) for each in stored] == [TypedThing, dict]
    assert generated[0].metadata.uid == generated[1].metadata.uid
    assert names(cluster, Thing) == {"owner", "new", "once"}


def password(name="password", namespace=None):
    return Secret.new(name, namespace, stringData={"password": secrets.token_hex()})


def test_a_manager_that_takes_over_with_a_stale_cache_keeps_the_first_value(
    cluster, client, start, proxy
):
    def reconcile(request, client):
        thing = client.get(Thing, request.name, request.namespace)
        values.append(
            client.get_or_create(password(namespace=request.namespace), owner=thing)["data"]
        )

    def setup(manager):
        manager.add_controller("thing", reconcile, kind=Thing, owns=[Secret])

    values = []
    client.create(Thing.new("a"))
    successor = start(setup, via=proxy.config, leader_elect=True, await_pauses=True)
    eventually(lambda: {w["state"] for w in successor.thread.snapshot()["watches"]} == {"watching"})
    proxy.hold_events()
    first = start(setup)
    eventually(lambda: values)
    first.stop()
    stored = client.get(Secret, "password")
    cluster.reconciles.clear()

    successor.thread.set_pauses([])
    (run,) = eventually(lambda: cluster.reconciles)

    assert (run["outcome"], [each["status"] for each in run["writes"]]) == ("success", [409])
    assert values == [stored["data"]] * len(values)
    assert client.get(Secret, "password") == stored
    proxy.release_events()


def test_what_someone_supplied_is_used_and_another_owners_object_is_refused(client):
    owner, neighbour = (client.create(Thing.new(name)) for name in "ab")
    supplied = client.create(password("supplied"))
    client.create(password("foreign"), owner=neighbour)

    assert client.get_or_create(password("supplied"), owner=owner) == supplied
    with pytest.raises(AlreadyOwned, match="controlled by Thing b"):
        client.get_or_create(password("foreign"), owner=owner)
    with pytest.raises(ValueError, match="needs a name"):
        client.get_or_create(Secret.new("", metadata={"generateName": "password-"}))


@pytest.mark.parametrize("write", ["get_or_create", "apply"])
def test_a_child_goes_to_a_recreated_owner_and_never_back_to_the_deleted_one(client, write):
    def owner_of(child):
        return [each["uid"] for each in child["metadata"]["ownerReferences"]]

    deleted = client.create(Thing.new("a"))
    # The finalizer keeps the child, however quick the garbage collector is.
    child = Secret.new("child", metadata={"finalizers": ["example.com/keep"]})
    client.apply(child, owner=deleted)
    client.delete(deleted)
    recreated = client.create(Thing.new("a"))

    getattr(client, write)(child, owner=recreated)
    with pytest.raises(StaleObject, match="another object now has its name"):
        getattr(client, write)(child, owner=deleted)

    assert owner_of(client.get(Secret, "child")) == [recreated["metadata"]["uid"]]


def test_a_child_that_was_just_orphaned_is_not_adopted(cluster, client, start, proxy):
    def reconcile(request, client):
        owner = client.get(Thing, request.name, request.namespace, live=True)
        client.get_or_create(password("child", request.namespace), owner=owner)

    def setup(manager):
        manager.add_controller("thing", reconcile, kind=Thing, owns=[Secret])

    deleted = client.create(Thing.new("a"))
    child = Secret.new("child", metadata={"finalizers": ["example.com/keep"]})
    child = client.create(child, owner=deleted)
    client.delete(deleted)
    client.create(Thing.new("a"))
    running = start(setup, via=proxy.config, await_pauses=True)
    eventually(lambda: {w["state"] for w in running.thread.snapshot()["watches"]} == {"watching"})
    proxy.hold_events()
    client.patch(child, {"metadata": {"ownerReferences": None}})

    running.thread.set_pauses([])
    eventually(lambda: cluster.reconciles)

    assert cluster.reconciles[0]["outcome"] == "success"
    assert "ownerReferences" not in client.get(Secret, "child")["metadata"]
    proxy.release_events()


def test_a_generated_value_is_not_pruned_even_if_it_was_applied_too(cluster, client):
    owner = client.create(Thing.new("a"))
    client.apply(password("from-an-old-release"), owner=owner)
    client.get_or_create(password("from-an-old-release"), owner=owner)
    client.get_or_create(password("labelled"), owner=owner)
    client.apply(Secret.new("labelled", labels=OURS), owner=owner)

    client.apply_all([], owner=owner, prune=[Secret])

    assert names(cluster, Secret) == {"from-an-old-release", "labelled"}


def test_a_generated_value_that_is_listed_in_apply_all_is_pruned_once_it_is_left_out(
    cluster, client
):
    async def reconcile(request, client):
        thing = await get_thing(request, client)
        listed = []
        for name in thing["spec"]["members"]:
            await client.get_or_create(password(name, request.namespace), owner=thing)
            listed.append(Secret.new(name, request.namespace))
        await client.apply_all(listed, owner=thing, prune=[Secret])

    cluster.run(publishing(reconcile, owns=[Secret]), restricted=True)
    thing = client.create(Thing.new("a", spec={"members": ["ann", "bob"]}))
    cluster.settle()
    token = client.get(Secret, "ann")["data"]

    client.patch(thing, {"spec": {"members": ["ann"]}})
    cluster.assert_idempotent()

    assert names(cluster, Secret) == {"ann"}
    assert client.get(Secret, "ann")["data"] == token


def test_a_checksum_is_the_same_before_and_after_storing(client):
    secret = Secret.new("a", data={"a": "b2xk", "b": "Yg=="}, stringData={"a": "né", "c": ""})
    config = ConfigMap.new(
        "a", data={"z": "1", "y": "2"}, binaryData={"x": b64encode(b"\xff").decode()}
    )
    stored = [
        client.patch(client.create(each), {"metadata": {"labels": OURS}})
        for each in (secret, config)
    ]

    assert checksum(secret, config) == checksum(*reversed(stored))
    official = V1ConfigMap(metadata=V1ObjectMeta(name="a"), data={"y": "2"})
    assert checksum(official) == checksum(ConfigMap.new("a", data={"y": "2"}))


def test_a_checksum_is_the_same_in_every_release():
    """A new value would restart every Pod whose template has one."""
    assert checksum(ConfigMap.new("a", data={"key": "value"})) == "6b46228e7579c31a2cf3ca6c9f6629a2"


def test_different_data_has_different_checksums():
    datas = [{}, {"a": ""}, {"a": "bc"}, {"ab": "c"}, {"a": "b", "c": ""}]
    pairs = itertools.product(datas, repeat=2)
    sums = {checksum(ConfigMap.new("a", data=x), ConfigMap.new("b", data=y)) for x, y in pairs}

    assert len(sums) == len(datas) ** 2


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (Thing.new("a"), "ConfigMaps and Secrets, not a Thing"),
        ([Secret.new("a")], "not a list"),
        (ConfigMap.new("a", data={"port": 80}), "data.port of ConfigMap a is not text"),
        (Secret.new("a", data={"key": "hunter2"}), "data.key of Secret a is not base64$"),
    ],
)
def test_a_checksum_names_what_it_cannot_read(given, text):
    with pytest.raises((TypeError, ValueError), match=text):
        checksum(given)
