"""Guarding subresources, Namespaces, and kinds that arrive late."""

from contextlib import suppress

import pytest

from pilothouse import ApiError, Denied, Kind, Manager
from pilothouse.testing import eventually
from tests.support.things import GROUP, Thing, crd

Pod, Deployment = Kind("v1", "Pod"), Kind("apps/v1", "Deployment")
Namespace = Kind("v1", "Namespace")
POD = {"containers": [{"name": "app", "image": "app"}]}


async def refuse(request, client):
    raise Denied(f"no {request.operation} of {request.subresource} ({request.object['kind']})")


async def allow(request, client):
    pass


def test_exec_scale_and_status_are_each_guarded_apart_from_their_objects(cluster, client):
    def setup(manager):
        manager.add_validator(Pod, refuse, subresource="exec")
        manager.add_validator(Deployment, refuse, subresource="scale")
        manager.add_validator(Thing, refuse, subresource="status", path="/thing")
        manager.add_validator(Thing, allow, path="/thing")

    cluster.run(setup)
    client.create(Pod.new("a", spec=POD))
    template = {"metadata": {"labels": {"a": "b"}}, "spec": POD}
    spec = {"selector": {"matchLabels": {"a": "b"}}, "template": template}
    client.create(Deployment.new("a", spec=spec))
    thing = client.create(Thing.new("a"))

    assert "no CONNECT of exec (PodExecOptions)" in cluster.kubectl("exec", "a", "--", "ls").stderr
    assert (
        "no UPDATE of scale (Scale)" in cluster.kubectl("scale", "deploy/a", "--replicas=2").stderr
    )
    with pytest.raises(ApiError, match=r"no UPDATE of status \(Thing\)"):
        client.patch_status(thing, {"a": 1})
    refused = {
        (r["kind"], r["name"], r["subresource"]) for r in cluster.admissions if not r["allowed"]
    }
    assert refused == {("Pod", "a", "exec"), ("Deployment", "a", "scale"), ("Thing", "a", "status")}


def test_a_namespace_is_in_no_namespace(cluster, client):
    seen = []

    async def note(request, client):
        seen.append((request.name, request.namespace))

    cluster.run(lambda manager: manager.add_validator(Namespace, note))
    client.patch(Namespace.new(cluster.namespace), {"metadata": {"labels": {"a": "b"}}})
    assert (cluster.namespace, None) in seen


def test_a_validator_is_called_once_its_irregular_crd_arrives(cluster, client):
    Octopus = Kind(f"{GROUP}/v1", "Octopus")
    cluster.run(lambda manager: manager.add_validator(Octopus, allow))
    client.apply(crd(Kind(f"{GROUP}/v1", "Octopus", plural="octopodes")))
    path = f"/apis/{GROUP}/v1/namespaces/{cluster.namespace}/octopodes?dryRun=All"

    def is_called():
        with suppress(ApiError):
            client.request("POST", path, Octopus.new("a"))
        return cluster.admissions

    assert eventually(is_called)[0]["kind"] == "Octopus"


def codes(*registrations):
    manager = Manager()
    for options in registrations:
        manager.add_validator(Pod, allow, **options)
    return [(c["code"], "different" in c["message"]) for c in manager.registry.conflicts()]


def test_one_function_for_two_operations_is_no_conflict_unless_it_runs_twice():
    assert codes({"operations": ["CREATE"]}, {"operations": ["UPDATE"]}) == []
    assert codes({"operations": ["CREATE"]}, {}) == [("shared-webhook-path", False)]


def test_connect_needs_a_subresource_that_can_be_connected_to():
    assert codes({"operations": ["CONNECT"]}) == [("connect-without-subresource", False)]
    assert codes({"operations": "*"}, {"subresource": "exec"}) == []
    with pytest.raises(ValueError, match="CONNECT is the operation of"):
        codes({"operations": ["CREATE"], "subresource": "exec"})
