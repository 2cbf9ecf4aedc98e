"""The same writes get the same records, whichever client sends them to the API server."""

import asyncio
import base64
import json
import re
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import kopf
import kubernetes
import pytest
import requests

from pilothouse import ApiError, Kind
from pilothouse.ansible.proxy import Proxy
from pilothouse.client.api_request import APPLY_PATCH, JSON, JSON_PATCH, MERGE_PATCH
from pilothouse.client.run_context import RunContext
from pilothouse.kopf import internals
from pilothouse.kopf.registration import register
from pilothouse.kube.codec import object_in
from pilothouse.kube.diff import format_path
from pilothouse.testing import eventually
from tests.support.kopf import STRICTS
from tests.support.things import ConfigMap, Secret, Strict, Thing

Deployment = Kind("apps/v1", "Deployment")
Unserved = Kind("v1", "Absent")
Scale = Kind("autoscaling/v1", "Scale")
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
HOLD = {"finalizers": ["example.com/hold"]}
PODS = {
    "selector": {"matchLabels": {"a": "b"}},
    "template": {
        "metadata": {"labels": {"a": "b"}},
        "spec": {"containers": [{"name": "app", "image": "app"}]},
    },
}


class Step(NamedTuple):
    """One request. `record` is its verb, name, `changed` and paths, or None if it has no record."""

    method: str
    kind: Kind
    path: str  # The part of the URL after the resource's plural.
    body: object = None  # A function makes the body from the answer to the step before.
    record: tuple | None = None
    content_type: str = ""
    by_another: bool = False  # The test sends it, in the middle of the run.


def patch(kind, name, body, changed, paths, content_type=""):
    return Step("PATCH", kind, f"/{name}", body, ("patch", name, changed, paths), content_type)


def apply(name, data, changed, paths):
    record = "apply", name, changed, paths
    return Step("PATCH", ConfigMap, f"/{name}", ConfigMap.new(name, data=data), record, APPLY_PATCH)


def delete(name, changed):
    return Step("DELETE", ConfigMap, f"/{name}", None, ("delete", name, changed, []))


def create(obj, name, changed, paths):
    return Step("POST", Kind.of(obj), "", obj, ("create", name, changed, paths))


def read(kind, name):
    return Step("GET", kind, f"/{name}")


def other_writer(name, data):
    return Step("PATCH", ConfigMap, f"/{name}", {"data": data}, by_another=True)


def update(name, data, changed, paths):
    record = "update", name, changed, paths
    return Step("PUT", ConfigMap, f"/{name}", lambda last: {**last, "data": data}, record)


def scale(name, replicas, changed, paths):
    body, record = {"spec": {"replicas": replicas}}, ("patch_scale", name, changed, paths)
    return Step("PATCH", Deployment, f"/{name}/scale", body, record)


def status(changed, paths):
    body, record = {"status": {"ready": True}}, ("patch_status", "thing", changed, paths)
    return Step("PATCH", Thing, "/thing/status", body, record)


def delete_collection(changed):
    record = "deletecollection", "", changed, []
    return Step("DELETE", ConfigMap, "?labelSelector=batch", None, record)


STEPS = [
    create(ConfigMap.new("a", data={"x": "1", "y": "1"}), "a", True, ["data.x", "data.y"]),
    patch(ConfigMap, "a", {"data": {"x": "1", "y": "2"}}, True, ["data.y"]),
    patch(ConfigMap, "a", {"data": {"x": "1"}}, False, []),
    patch(ConfigMap, "a", [{"op": "remove", "path": "/data/y"}], True, ["data.y"]),
    patch(ConfigMap, "a", [{"op": "add", "path": "/data/x", "value": "1"}], False, []),
    patch(
        ConfigMap,
        "a",
        {"data": {"$patch": "replace", "z": "1"}},
        True,
        ["data.x", "data.z"],
        STRATEGIC_PATCH,
    ),
    read(ConfigMap, "old"),
    update("old", {"x": "2"}, True, ["data.x"]),
    update("old", {"x": "2"}, False, []),
    apply("b", {"x": "1", "y": "1"}, True, ["data.x", "data.y"]),
    apply("b", {"x": "1"}, True, ["data.y"]),
    apply("b", {"x": "1"}, False, []),
    create(
        ConfigMap.new("", metadata={"generateName": "gen-"}),
        "gen-*",
        True,
        ["metadata.generateName"],
    ),
    delete("a", True),
    # Subresources, and deletions.
    read(Thing, "thing"),
    status(True, ["status.ready"]),
    status(False, []),
    read(Deployment, "web"),
    Step(
        "PUT",
        Deployment,
        "/web/scale",
        lambda web: {**Scale.new("web", spec={"replicas": 2}), "metadata": web["metadata"]},
        ("update_scale", "web", True, ["spec.replicas"]),
    ),
    scale("web", 3, True, ["spec.replicas"]),
    scale("web", 3, False, []),
    scale("web", 0, True, ["spec.replicas"]),
    read(Deployment, "api/scale"),
    scale("api", 2, True, ["spec.replicas"]),
    read(Secret, "login"),
    patch(Secret, "login", {"stringData": {"word": "new"}}, True, ["data.word"]),
    read(ConfigMap, "held"),
    delete("held", True),
    delete("held", False),
    patch(ConfigMap, "held", {"metadata": {"finalizers": None}}, True, ["metadata.finalizers"]),
    delete_collection(True),
    delete_collection(False),
    # Refused writes, and dry runs.
    create(ConfigMap.new("b", data={"x": "1"}), "b", False, ["data.x"]),
    patch(ConfigMap, "absent", {"data": {"x": "1"}}, False, ["data.x"]),
    patch(ConfigMap, "b", [{"op": "remove", "path": "/no/field"}], False, ["no.field"]),
    delete("absent", False),
    Step("DELETE", Unserved, "/a?gracePeriodSeconds=0", None, ("delete", "a", False, [])),
    Step("POST", ConfigMap, "?dryRun=All", ConfigMap.new("trial")),
    Step("PATCH", ConfigMap, "/old?dryRun=All", {"data": {"x": "2"}}),
    Step("DELETE", ConfigMap, "/old", {"dryRun": ["All"]}),
    # The API server ignores this query, because the body has the options.
    Step(
        "DELETE",
        ConfigMap,
        "/old?dryRun=All",
        {"propagationPolicy": "Background"},
        ("delete", "old", True, []),
    ),
    # Objects that the run has not read.
    patch(ConfigMap, "never-read", {"data": {"x": "1"}}, None, ["data.x"]),
    apply("not-applied", {"x": "1"}, None, ["data.x"]),
    scale("idle", 2, None, ["spec.replicas"]),
    delete("held-too", None),
    # Another writer's change is not credited to the run.
    other_writer("never-read", {"theirs": "1"}),
    patch(ConfigMap, "never-read", {"data": {"x": "2"}}, True, ["data.x"]),
    # The run undoes a change that it never saw, so no field differs.
    other_writer("never-read", {"x": "3"}),
    patch(ConfigMap, "never-read", {"data": {"x": "2"}}, None, ["data.x"]),
    # The field differs, but another writer changed it.
    other_writer("never-read", {"x": "4"}),
    patch(ConfigMap, "never-read", {"data": {"x": "4"}}, None, ["data.x"]),
]


class Run:
    """Sends a series from inside a run. `send` returns the answer, and ignores a refusal."""

    def __init__(self, cluster, steps):
        self.cluster, self.steps = cluster, steps
        self.stamps, self.written = set(), []

    def url(self, step):
        root = f"/apis/{step.kind.api_version}" if step.kind.group else "/api/v1"
        return f"{root}/namespaces/{self.cluster.namespace}/{step.kind.kind.lower()}s{step.path}"

    def play(self, send):
        answer, context = None, RunContext.current()
        context.on_write = self.written.append
        context.origin = "edit"  # A start-up run would read each object before it updates it.
        for step in self.steps:
            if step.by_another:
                self.cluster.client.request(step.method, self.url(step), step.body)
            else:
                body = step.body(answer) if callable(step.body) else step.body
                answer = send(step._replace(body=body))
        self.stamps = set(context.journal.changes)

    def send_http(self, step, request):
        url, content_type = self.url(step), step.content_type or JSON
        if step.method == "PATCH" and not step.content_type:
            content_type = JSON_PATCH if isinstance(step.body, list) else MERGE_PATCH
        if content_type == APPLY_PATCH:
            url += "?fieldManager=mine&force=true"
        body = None if step.body is None else json.dumps(step.body)
        return object_in(request(step.method, url, body, {"Content-Type": content_type}))


def through_client(run, client, step):
    """Use the method of `Client` for the step, or `request` if there is none."""
    name, _, subresource = step.path.removeprefix("/").partition("/")
    namespace, is_merge = run.cluster.namespace, isinstance(step.body, dict)
    obj = step.kind.new(name, namespace)
    if "?" in step.path or subresource == "scale":
        return through_request(run, client, step)
    if step.method == "GET":
        return client.get(step.kind, name, namespace)
    if step.method in ("POST", "PUT") or step.content_type == APPLY_PATCH:
        write = {"POST": client.create, "PUT": client.update, "PATCH": client.apply}[step.method]
        return write({**step.body, "metadata": {**step.body["metadata"], "namespace": namespace}})
    if step.method == "DELETE" and not step.body:
        return client.delete(obj)
    if subresource == "status":
        return client.patch_status(obj, step.body["status"])
    if step.method == "PATCH" and is_merge:
        return client.patch(obj, step.body)
    return through_request(run, client, step)


def through_request(run, client, step):
    if step.content_type == APPLY_PATCH:  # `request` cannot send an apply.
        return through_client(run, client, step)
    return client.request(step.method, run.url(step), step.body)


def native(send):
    def setup(run, manager, tmp_path):
        def reconcile(request, client):
            def send_one(step):
                with suppress(ApiError):
                    return send(run, client, step)

            run.play(send_one)

        manager.add_controller("writer", reconcile, kind=Strict)

    return setup


class NoOwner:
    """Keeps the proxy from adding owner references, which only it would send."""

    namespace = ""

    def owner_metadata(self, metadata, namespace):
        return {}

    def watch_for(self, resource, obj):
        return None


def ansible_proxy(run, manager, tmp_path):
    async def reconcile(request, client):
        async with Proxy(RunContext.current(), NoOwner()) as proxy:
            server = proxy.kubeconfig["clusters"][0]["cluster"]
            token = proxy.kubeconfig["users"][0]["user"]["token"]
            (ca := tmp_path / "ca").write_bytes(
                base64.b64decode(server["certificate-authority-data"])
            )
            with requests.Session() as session:
                session.trust_env, session.verify = False, ca
                session.headers["Authorization"] = f"Bearer {token}"

                def http(method, url, body, headers):
                    address = server["server"] + url
                    return session.request(method, address, data=body, headers=headers).content

                await asyncio.to_thread(run.play, partial(run.send_http, request=http))

    manager.add_controller("writer", reconcile, kind=Strict)


def kopf_handler(run, manager, tmp_path):
    registry = internals.new_registry()

    @kopf.on.event(STRICTS, registry=registry)
    def handle(**_):
        api = kubernetes.config.new_client_from_config(str(run.cluster.kubeconfig))
        credentials = api.configuration.auth_settings().values()

        def http(method, url, body, headers):
            headers |= {"User-Agent": "mine/1.0"} | {c["key"]: c["value"] for c in credentials}
            pool, address = api.rest_client.pool_manager, api.configuration.host + url
            return pool.request(method, address, body=body, headers=headers).data

        run.play(partial(run.send_http, request=http))

    register(manager, registry)


CLIENTS = {
    "Client": native(through_client),
    "Client.request": native(through_request),
    "Ansible proxy": ansible_proxy,
    "kopf handler": kopf_handler,
}


@pytest.mark.parametrize("client_name", CLIENTS)
def test_every_client_gets_the_same_records(
    cluster, client, start, client_name, tmp_path, monkeypatch
):
    monkeypatch.setenv("KUBECONFIG", "none")  # Hosting kopf changes it.
    for obj in (
        *(ConfigMap.new(name, data={"x": "1"}) for name in ("old", "never-read", "not-applied")),
        *(ConfigMap.new(name, metadata=HOLD) for name in ("held", "held-too")),
        *(Deployment.new(name, spec=PODS) for name in ("web", "api", "idle")),
        ConfigMap.new("batch", labels={"batch": "yes"}),
        Secret.new("login", stringData={"word": "old"}),
        Thing.new("thing"),
        Strict.new("subject"),
    ):
        client.create(obj)
    # `Client` has no way to send a strategic merge patch.
    is_native = client_name.startswith("Client")
    steps = [each for each in STEPS if not (is_native and each.content_type == STRATEGIC_PATCH)]
    run = Run(cluster, steps)

    start(lambda manager: CLIENTS[client_name](run, manager, tmp_path))
    record = eventually(lambda: cluster.reconciles, timeout=60)[0]

    assert record["error"] == ""
    # The cluster cannot say which kind an unserved resource is, so the record shows the plural.
    kinds = {step.kind: step.kind.kind for step in steps} | {Unserved: "absents"}
    expected = [(kinds[step.kind], *step.record) for step in steps if step.record]
    assert [
        (
            w["kind"],
            w["verb"],
            re.sub("^gen-.{5}$", "gen-*", w["name"]),
            w["changed"],
            sorted(w["paths"]),
        )
        for w in record["writes"]
    ] == expected
    # Each known change has one stamp, and no other write has any.
    assert len(run.stamps) == sum(write["changed"] is True for write in record["writes"])
    # The detectors are told of the same updates as history.
    assert [
        (each.key[1], each.changed and sorted(map(format_path, each.changed)))
        for each in run.written
        if not (each.is_creation or each.is_deletion)
    ] == [
        (w["name"], None if w["changed"] is None else sorted(w["paths"]))
        for w in record["writes"]
        if w["status"] == 200 and w["verb"] in ("patch", "patch_status", "update", "apply")
    ]
    assert [each.key[1] for each in run.written if each.is_deletion] == [
        *("a", "held", "held", "batch", "old", "held-too")
    ]
