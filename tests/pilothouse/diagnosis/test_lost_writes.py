"""Writes that the API server accepts and does not store, and their healthy neighbours."""

import pytest

from pilothouse import Kind, NotFound, Requeue
from tests.support.findings import only, resolved
from tests.support.things import ConfigMap, Secret, Strict, Thing, get_thing, wait_for_runs

Deployment, Service = Kind("apps/v1", "Deployment"), Kind("v1", "Service")
SOON = Requeue(after=0.1)


def deployment(request, cpu="0.5", **pod):
    container = {"name": "app", "image": "app", "resources": {"requests": {"cpu": cpu}}}
    template = {"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [container], **pod}}
    spec = {"selector": {"matchLabels": {"a": "b"}}, "template": template}
    return Deployment.new(request.name, request.namespace, spec=spec)


def test_a_pruned_field_is_named_with_the_servers_warning_and_resolves(cluster, client, faulty):
    field = ["appliedRevision"]

    async def reconcile(request, client):
        strict = await client.get(Strict, request.name, request.namespace)
        if field[0] not in strict.get("status", {}):
            await client.patch_status(strict, {field[0]: "MARKER"})
            return SOON
        return None

    running = faulty(reconcile, kind=Strict)
    client.create(Strict.new("a"))
    found = only(running, "lost-write", "the API server prunes it")
    assert (found["paths"], found["objects"]) == (
        ["status.appliedRevision"],
        [(cluster.namespace, "a")],
    )
    assert cluster.reconciles[0]["writes"][0]["warnings"] == [
        'unknown field "status.appliedRevision"'
    ]
    assert "MARKER" not in str([found, cluster.reconciles])
    field[0] = "mode"
    resolved(running, "lost-write")


async def replaces_a_defaulted_spec(request, client):
    strict = await client.get(Strict, request.name, request.namespace)
    if strict["spec"] != {"size": 1}:
        await client.update(strict | {"spec": {"size": 1}})
    return SOON


async def removes_a_defaulted_field(request, client):
    await client.patch(
        await client.get(Strict, request.name, request.namespace), {"spec": {"mode": None}}
    )
    return SOON


async def updates_its_status_with_the_rest(request, client):
    strict = await client.get(Strict, request.name, request.namespace)
    await client.update(strict | {"status": {"size": 1}})
    return SOON


async def compares_a_quantity(request, client):
    await client.list(Deployment, request.namespace)
    await client.apply(deployment(request))
    return SOON


async def compares_a_list_with_defaults(request, client):
    ports = {"spec": {"ports": [{"port": 80}]}}
    try:
        await client.patch(await client.get(Service, request.name, request.namespace), ports)
    except NotFound:
        await client.create(Service.new(request.name, request.namespace, **ports))
    return SOON


async def compares_string_data(request, client):
    await client.list(Secret, request.namespace)
    await client.apply(Secret.new(request.name, request.namespace, stringData={"key": "MARKER"}))
    return SOON


async def misspells_a_field_in_a_raw_request(request, client):
    await client.apply(ConfigMap.new(request.name, request.namespace))
    path = f"/api/v1/namespaces/{request.namespace}/configmaps/{request.name}"
    await client.request("PATCH", path, {"dta": {"key": "MARKER"}})
    return SOON


@pytest.mark.parametrize(
    ("reconcile", "path", "why"),
    [
        (replaces_a_defaulted_spec, "spec.mode", "with a default"),
        (removes_a_defaulted_field, "spec.mode", "with a default"),
        (updates_its_status_with_the_rest, "status.size", "written apart"),
        (
            compares_a_quantity,
            "spec.template.spec.containers[0].resources.requests.cpu",
            "another form",
        ),
        (compares_a_list_with_defaults, "spec.ports[0].protocol", "with a default"),
        (compares_string_data, "stringData.key", "another form"),
        (misspells_a_field_in_a_raw_request, "dta.key", "prunes it"),
    ],
)
def test_each_way_of_not_sticking_is_told_apart(client, faulty, reconcile, path, why):
    running = faulty(reconcile, kind=Strict)
    client.create(Strict.new("a", spec={"size": 1}))
    found = only(running, "lost-write", why)
    assert path in found["paths"]
    assert "MARKER" not in str(found)


@pytest.mark.parametrize("whose", ["own", "another's"])
def test_a_value_that_a_webhook_rewrites(client, start, whose):
    async def reconcile(request, client):
        await client.patch(await get_thing(request, client), {"spec": {"size": 20}})
        return SOON

    async def cap(request, client):
        request.object["spec"]["size"] = min(request.object["spec"]["size"], 10)

    def setup(manager):
        manager.add_controller("thing", reconcile, kind=Thing)
        if whose == "own":
            manager.add_defaulter(Thing, cap, path="/cap")

    if whose != "own":
        start(lambda manager: manager.add_defaulter(Thing, cap), name="other").thread.wait_ready(60)
    running = start(setup).wait_running()
    client.create(Thing.new("a", spec={"size": 1}))
    why = (
        "this operator's webhook /cap" if whose == "own" else "or a mutating webhook stores another"
    )
    assert only(running, "lost-write", why)["paths"] == ["spec.size"]


def test_a_poll_that_sends_the_same_things_without_comparing_is_healthy(cluster, client, healthy):
    async def reconcile(request, client):
        thing = await get_thing(request, client)
        await client.apply(deployment(request, hostNetwork=False, volumes=[]), owner=thing)
        await client.apply(Secret.new("a", request.namespace, stringData={"a": "b"}), owner=thing)
        await client.apply(Service.new("a", request.namespace, spec={"ports": [{"port": 80}]}))
        await client.update(await client.get(Deployment, "a", request.namespace, live=True))
        await client.patch_status(thing, {"ready": False, "error": None, "parts": []})
        await client.set_condition(thing, "Ready", True, "Applied")
        return SOON

    healthy(reconcile)
    client.create(Thing.new("a"))
    wait_for_runs(cluster, 12)
