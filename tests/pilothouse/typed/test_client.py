"""Classes and the official models, through the client and a controller."""

from typing import Annotated

import pytest
from kubernetes.client import CoreV1Event, V1ConfigMap, V1Lease, V1ObjectMeta

from pilothouse import (
    Condition,
    DoesNotFit,
    Kind,
    ListMap,
    Model,
    Resource,
    Watch,
    generation_changed,
)
from pilothouse.testing import eventually
from tests.pilothouse.typed.kinds import Gadget, GadgetSpec, GadgetStatus, mentioning
from tests.support import things
from tests.support.findings import raised, resolved
from tests.support.things import CRD, ConfigMap, outcomes


class ThingSpec(Model):
    size: int
    source: str | None = None


class ThingStatus(Model):
    doubled: int | None = None
    others: int | None = None


class Thing(Resource, api_version=things.Thing.api_version, crd=False):
    """The cluster's Thing has no schema, so it stores objects that do not fit."""

    spec: ThingSpec
    status: ThingStatus = ThingStatus()


def test_an_object_that_does_not_fit_ends_its_own_run_and_no_other(cluster, client):
    async def reconcile(request, client):
        thing = await client.get(Thing, request.name, request.namespace)
        others = len(await client.list(Thing, request.namespace, skip_invalid=True)) - 1
        await client.patch_status(thing, ThingStatus(doubled=thing.spec.size * 2, others=others))

    bad = client.create(things.Thing.new("bad", spec={"size": "hunter2"}))
    client.create(Thing.new("good", spec=ThingSpec(size=2)))
    sources = Watch.named_by(ConfigMap, lambda thing: [thing.spec.source])
    cluster.run(
        lambda manager: manager.add_controller(
            "thing", reconcile, kind=Thing, when=generation_changed, watches=[sources]
        )
    )
    cluster.settle(allow_failures=True)

    assert (outcomes(cluster, "bad"), outcomes(cluster, "good")) == (["terminal"], ["success"])
    assert client.get(Thing, "good").status == ThingStatus(doubled=4, others=0)
    runs = {run["name"]: run for run in cluster.reconciles}
    assert "spec.size: Input should be a valid integer" in runs["bad"]["error"]
    assert "leaves out 1 of its objects" in runs["good"]["logs"][0]["message"]
    assert "hunter2" not in str(cluster.reconciles)

    client.patch(bad, {"spec": {"size": 3}})
    cluster.settle()
    assert client.get(Thing, "bad").status.doubled == 6


def test_a_list_raises_on_an_object_that_does_not_fit_and_the_run_is_retried(cluster, client):
    async def reconcile(request, client):
        await client.list(Thing, request.namespace)

    bad = client.create(things.Thing.new("bad", spec={"size": "large"}))
    client.create(Thing.new("good", spec=ThingSpec(size=2)))
    with pytest.raises(DoesNotFit, match=r"Thing \S+/bad does not fit"):
        client.list(Thing, cluster.namespace)
    (good,) = client.list(Thing, cluster.namespace, skip_invalid=True)
    assert good.metadata.name == "good"

    cluster.run(lambda manager: manager.add_controller("thing", reconcile, kind=Thing))
    assert eventually(lambda: outcomes(cluster, "good"))[0] == "error"
    assert eventually(lambda: outcomes(cluster, "bad")) == ["terminal"]
    client.patch(bad, {"spec": {"size": 3}})
    eventually(lambda: "success" in outcomes(cluster, "good"))


def test_fields_that_the_class_does_not_know_survive_an_update(client):
    client.create(things.Thing.new("blue", spec={"size": 1, "newer": {"a": [1]}}))
    thing = client.get(Thing, "blue")
    thing.spec.size = 2

    assert client.update(thing).spec.size == 2
    assert client.get(things.Thing, "blue")["spec"] == {"size": 2, "newer": {"a": [1]}}


def test_apply_sends_only_what_was_set_and_every_write_returns_an_instance(cluster, client):
    cluster.run(mentioning(Gadget))
    gadget = client.apply(Gadget.new("blue", spec=GadgetSpec(text="a")))
    (entry,) = gadget.to_object()["metadata"]["managedFields"]
    assert entry["fieldsV1"] == {"f:spec": {"f:text": {}}}

    gadget = client.add_finalizer(gadget, "example.com/a")
    gadget = client.patch(gadget, {"spec": {"replicas": 2}})
    gadget = client.patch_status(gadget, GadgetStatus(seen=1))
    gadget = client.set_condition(gadget, "Ready", True, "Done")
    assert (gadget.metadata.finalizers, gadget.spec.replicas) == (["example.com/a"], 2)
    assert (gadget.status.seen, type(gadget.status.conditions[0])) == (1, Condition)
    assert client.patch_status(gadget, GadgetStatus(seen=None)).status.seen is None

    child = client.apply(ConfigMap.new("blue", cluster.namespace), owner=gadget)
    assert client.list(ConfigMap, owner=gadget) == [child]
    client.event(gadget, "Seen", "Hello")
    client.delete(client.remove_finalizer(gadget, "example.com/a"))
    assert client.list(Gadget, cluster.namespace) == []


def test_the_official_models_can_be_written_whole_or_inside_a_dict(client):
    stored = client.apply(V1ConfigMap(metadata=V1ObjectMeta(name="a"), binary_data={"k": "AA=="}))
    assert (stored["kind"], stored["binaryData"]) == ("ConfigMap", {"k": "AA=="})

    inside = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": V1ObjectMeta(generate_name="b")}
    assert client.create(inside)["metadata"]["generateName"] == "b"
    assert client.create(V1Lease(metadata=V1ObjectMeta(name="a")))["kind"] == "Lease"
    with pytest.raises(ValueError, match="This CoreV1Event needs its api_version"):
        client.create(CoreV1Event(metadata=V1ObjectMeta(name="a"), involved_object={}))


class DialPort(Model):
    number: int
    protocol: str = "TCP"


class DialSpec(Model):
    size: int = 1
    tls_secret: str | None = None
    ports: Annotated[list[DialPort], ListMap("number")] = []


class Dial(Resource, api_version="drift.example.com/v1"):
    spec: DialSpec


def test_a_crd_that_lacks_a_field_or_a_list_key_of_its_class_is_a_finding(cluster, client, start):
    cluster.run(mentioning(Dial))
    cluster.stop()
    crd = client.get(CRD, "dials.drift.example.com")
    fields = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    del fields["properties"]["tlsSecret"]
    del fields["properties"]["ports"]["items"]["properties"]["protocol"]
    del fields["properties"]["ports"]["x-kubernetes-list-type"]
    del fields["properties"]["ports"]["x-kubernetes-list-map-keys"]
    client.update(crd)

    running = start(mentioning(Dial))

    found = raised(running, "crd-drift", "of the class Dial")
    assert found["paths"] == ["spec.tlsSecret", "spec.ports[*].protocol"]
    assert raised(running, "crd-drift", "does not merge")["paths"] == ["spec.ports"]
    cluster.run(mentioning(Dial), name="newer")
    resolved(running, "crd-drift")
    sent = Kind(Dial.api_version, "Dial").new("a", spec={"tlsSecret": "b"})
    eventually(lambda: "tlsSecret" in client.apply(sent)["spec"])
