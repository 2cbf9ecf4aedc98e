"""The proxy, held open by a reconciler that runs no playbook, so that a test can be the client."""

import asyncio
import base64
import json
import queue
import ssl
import subprocess
import threading
from contextlib import closing

import pytest
import requests
import websocket

from pilothouse import Kind, generation_changed
from pilothouse.ansible.owner import Owner
from pilothouse.ansible.proxy import Proxy
from pilothouse.client.run_context import RunContext
from pilothouse.kube.selectors import Selector
from pilothouse.local.programs import program
from pilothouse.masking.masks import mask
from pilothouse.testing import eventually
from tests.support.ansible import ConfigMap, Probe, entry

ClusterRole = Kind("rbac.authorization.k8s.io/v1", "ClusterRole")
MERGE = {"Content-Type": "application/merge-patch+json"}
APPLY = {"Content-Type": "application/apply-patch+yaml"}


class HeldRun:
    def __init__(self, cluster, project, lines):
        self.cluster = cluster
        self.config_maps = f"/api/v1/namespaces/{cluster.namespace}/configmaps"
        self._entry = project.entry(entry(*lines))
        self._opened, self._ending = queue.Queue(), threading.Event()
        self.probe = cluster.client.create(Probe.new("blue"))
        cluster.run(self._setup, namespaces=[cluster.namespace, "default"])

        self.proxy, self.context = self._opened.get(timeout=30)
        self.cache = self.context.connection.cache
        config = self.proxy.kubeconfig
        server = config["clusters"][0]["cluster"]
        self.url = server["server"]
        self.kubeconfig = project.write("kubeconfig", json.dumps(config))
        self.ca = project.write("ca.crt", base64.b64decode(server["certificate-authority-data"]))
        self.authorization = {"Authorization": f"Bearer {config['users'][0]['user']['token']}"}

    def _setup(self, manager):
        manager.add_controller("probe", self._reconcile, kind=Probe, when=generation_changed)

    async def _reconcile(self, request, client):
        if not self._ending.is_set():
            async with Proxy(RunContext.current(), Owner(self._entry, self.probe)) as proxy:
                self._opened.put((proxy, RunContext.current()))
                await asyncio.to_thread(self._ending.wait)

    def request(self, method, path, body=None, headers=(), **options):
        with requests.Session() as session:
            session.trust_env, session.verify = False, self.ca
            headers = self.authorization | dict(headers)
            return session.request(
                method, self.url + path, json=body, headers=headers, timeout=30, **options
            )

    def create(self, obj, path=None):
        response = self.request("POST", path or self.config_maps, obj)
        assert response.status_code == 201, response.text
        return response.json()

    def release(self):
        self._ending.set()

    def end(self):
        """The run's record, once every watch that it started is listening."""
        self.release()
        eventually(lambda: self.cluster.reconciles)
        self.cluster.settle()
        return self.cluster.reconciles[0]

    def triggers_of(self, action):
        """What the later runs that `action` leads to were triggered by."""
        self.end()
        before = len(self.cluster.reconciles)
        action()
        self.cluster.settle()
        runs = self.cluster.reconciles[before:]
        return [(t["type"], t["kind"], t["name"]) for run in runs for t in run["triggers"]]


@pytest.fixture
def hold(probes, project):
    runs = []

    def start(*lines):
        runs.append(HeldRun(probes, project, lines))
        return runs[-1]

    yield start
    for run in runs:
        run.release()


def reference_to(probe):
    metadata = probe["metadata"]
    return {
        "apiVersion": Probe.api_version,
        "kind": "Probe",
        "name": "blue",
        "uid": metadata["uid"],
    }


def test_it_needs_the_runs_secret_and_closes_with_the_run(hold):
    run = hold()

    assert run.url.startswith("https://127.0.0.1:")
    assert run.request("GET", "/version").json()["major"] == "1"
    for wrong in (None, "Bearer wrong", "Bearer é"):
        assert run.request("GET", "/version", headers={"Authorization": wrong}).status_code == 401
    run.end()
    with pytest.raises(requests.ConnectionError):
        run.request("GET", "/version")


def test_an_api_server_that_does_not_answer_is_an_error_and_not_a_hang(hold, monkeypatch):
    run = hold()
    monkeypatch.setattr("pilothouse.kube.transport.REQUEST_TIMEOUT", 1e-6)
    # The API server waits three seconds for a version that it does not have yet.
    response = run.request("GET", f"{run.config_maps}?resourceVersion={10**12}")

    assert response.status_code == 503
    assert "no answer in time" in response.json()["message"]


def test_a_revoked_run_can_do_nothing(hold):
    run = hold()
    run.context.may_act = lambda: False

    response = run.request("POST", run.config_maps, ConfigMap.new("late"))
    assert response.status_code == 403
    assert "no longer the leader" in response.json()["message"]


def test_what_is_created_in_the_owners_namespace_refers_to_it_once(hold):
    run = hold()
    plain = run.create(ConfigMap.new("plain"))
    own = [reference_to(run.probe) | {"controller": True}]
    claimed = run.create(ConfigMap.new("claimed", metadata={"ownerReferences": own}))

    assert plain["metadata"]["ownerReferences"] == [reference_to(run.probe)]
    assert claimed["metadata"]["ownerReferences"] == own


def test_what_is_created_elsewhere_is_annotated_and_watched(hold, cluster):
    run = hold()
    far = run.create(
        ConfigMap.new(cluster.namespace, annotations={"kept": "yes"}),
        "/api/v1/namespaces/default/configmaps",
    )

    assert "ownerReferences" not in far["metadata"]
    assert far["metadata"]["annotations"] == {
        "kept": "yes",
        "operator-sdk/primary-resource": f"{cluster.namespace}/blue",
        "operator-sdk/primary-resource-type": "Probe.ansible-tests.example.com",
    }
    assert run.triggers_of(lambda: cluster.client.delete(far)) == [
        ("deleted", "ConfigMap", cluster.namespace)
    ]


def test_applies_reviews_and_dry_runs_are_left_alone(hold):
    run = hold()
    path = f"{run.config_maps}/applied?fieldManager=role"
    applied = run.request("PATCH", path, ConfigMap.new("applied", data={"a": "1"}), APPLY).json()
    review = Kind("authentication.k8s.io/v1", "SelfSubjectReview").new("")
    answer = run.create(review, "/apis/authentication.k8s.io/v1/selfsubjectreviews")
    run.create(ConfigMap.new("trial"), f"{run.config_maps}?dryRun=All")

    assert "ownerReferences" not in applied["metadata"] | answer["metadata"]
    assert [each["manager"] for each in applied["metadata"]["managedFields"]] == ["role"]
    assert [(w["verb"], w["name"]) for w in run.end()["writes"]] == [("apply", "applied")]


def test_writes_are_recorded_with_the_paths_they_changed(hold, cluster):
    run = hold()
    path = f"{run.config_maps}/settings"
    created = run.create(ConfigMap.new("settings", data={"a": "1", "b": "1"}))
    run.request("PATCH", path, {"data": {"a": "1", "b": "hunter2"}}, MERGE)
    run.request("PATCH", path, {"data": {"a": "1"}}, MERGE)
    run.request("PUT", path, created)
    run.request("DELETE", path)
    probe = f"/apis/{Probe.api_version}/namespaces/{cluster.namespace}/probes/blue"
    run.request("PATCH", f"{probe}/status", {"status": {"ready": True}}, MERGE)
    record = run.end()

    assert created["metadata"]["managedFields"][0]["manager"] == "operator/probe"
    assert [(w["verb"], w["kind"], w["name"], w["status"]) for w in record["writes"]] == [
        ("create", "ConfigMap", "settings", 201),
        ("patch", "ConfigMap", "settings", 200),
        ("patch", "ConfigMap", "settings", 200),
        ("update", "ConfigMap", "settings", 409),
        ("delete", "ConfigMap", "settings", 200),
        ("patch_status", "Probe", "blue", 200),
    ]
    assert [w["paths"] for w in record["writes"][1:3]] == [["data.b"], []]
    assert record["writes"][5]["paths"] == ["status.ready"]
    assert "hunter2" not in json.dumps(record)


def test_a_runs_own_writes_are_known_for_its_own_under_any_field_manager(hold, cluster):
    run = hold()
    run.create(ConfigMap.new("settings"))
    eventually(lambda: run.cache.covering(ConfigMap, cluster.namespace, Selector()))
    path = f"{run.config_maps}/settings"
    run.request("PATCH", path, {"data": {"a": "1"}}, MERGE)
    run.request("PATCH", f"{path}?fieldManager=role", {"data": {"b": "1"}}, MERGE)
    run.end()

    triggers = [trigger for later in cluster.reconciles[1:] for trigger in later["triggers"]]
    assert [(t["paths"], t["writer"], t["own_write"]) for t in triggers] == [
        (["data.a"], "operator/probe", True),
        (["data.b"], "role", True),
    ]


def test_a_dependents_edit_starts_a_run_but_its_creation_and_status_do_not(hold, cluster):
    run, client = hold(), cluster.client
    Service = Kind("v1", "Service")
    spec = {"type": "ExternalName", "externalName": "example.com"}
    path = f"/api/v1/namespaces/{cluster.namespace}/services"
    service = run.create(Service.new("web", spec=spec), path)

    def quiet_changes():
        client.create(Service.new("another", spec=spec), owner=run.probe)
        client.set_condition(service, "Ready", True, "Tried")

    assert run.triggers_of(quiet_changes) == []
    assert run.triggers_of(lambda: client.patch(service, {"metadata": {"labels": {"a": "b"}}})) == [
        ("updated", "Service", "web")
    ]


def test_reading_a_dependent_watches_its_kind_as_after_a_restart(hold, cluster):
    run = hold()
    existing = cluster.client.create(ConfigMap.new("existing"), owner=run.probe)
    run.request("GET", f"{run.config_maps}/existing")

    assert run.triggers_of(lambda: cluster.client.delete(existing)) == [
        ("deleted", "ConfigMap", "existing")
    ]


@pytest.mark.parametrize(
    ("line", "watched"),
    [
        ("", {"ConfigMap"}),
        ("watchClusterScopedResources: true", {"ConfigMap", "ClusterRole"}),
        ("watchDependentResources: false", set()),
        ("blacklist: [{version: v1, kind: ConfigMap}]", set()),
    ],
)
def test_the_entry_chooses_which_dependents_are_watched(hold, cluster, line, watched):
    run = hold(line)
    made = [
        run.create(ConfigMap.new("settings")),
        run.create(
            ClusterRole.new(cluster.namespace), f"/apis/{ClusterRole.api_version}/clusterroles"
        ),
    ]

    triggers = run.triggers_of(lambda: [cluster.client.delete(obj) for obj in made])
    assert {kind for _, kind, _ in triggers} == watched


@pytest.mark.parametrize(
    "body", [b"", b"{", b"[]", b'{"metadata": 1}', b'{"metadata": {"ownerReferences": 1}}']
)
def test_a_malformed_object_is_the_api_servers_to_refuse(hold, body):
    run = hold()
    response = run.request(
        "POST", run.config_maps, None, {"Content-Type": "application/json"}, data=body
    )

    assert response.status_code in (400, 422)
    assert response.json()["kind"] == "Status"


def test_a_list_of_secrets_is_masked_even_if_it_spans_many_lines(hold, cluster):
    run = hold()
    cluster.client.create(Kind("v1", "Secret").new("db", stringData={"word": "swordfish"}))
    run.request("GET", f"/api/v1/namespaces/{cluster.namespace}/secrets?pretty=true")

    with run.context.masks.in_use():
        assert mask("swordfish") == "***"


@pytest.mark.parametrize("query", ["", "?dryRun=All"])
def test_a_refused_json_patch_loses_its_values(hold, cluster, query):
    run = hold()
    cluster.client.create(ConfigMap.new("settings"))
    patch = [{"op": "add", "path": "/metadata/creationTimestamp", "value": "hunter2"}]
    headers = {"Content-Type": "application/json-patch+json"}
    refusal = run.request("PATCH", f"{run.config_maps}/settings{query}", patch, headers).text

    assert "hunter2" in refusal
    with run.proxy._run.masks.in_use():
        assert "hunter2" not in mask(refusal)


def test_kubectl_works_through_it_and_its_refusals_lose_their_values(hold, cluster, tmp_path):
    run = hold()

    def kubectl(*arguments):
        options = f"--kubeconfig={run.kubeconfig}", f"--cache-dir={tmp_path}"
        command = [program("kubectl"), *options, *arguments]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    kubectl("create", "configmap", "settings", "--from-literal=a=1").check_returncode()
    refusal = kubectl("patch", "cm/settings", '-p={"metadata":{"labels":{"a":"hunter2!"}}}').stderr

    (owned,) = cluster.client.list(ConfigMap, owner=run.probe)
    assert owned["data"] == {"a": "1"}
    assert "hunter2" in refusal
    with run.proxy._run.masks.in_use():
        assert "metadata.labels: Invalid value: ***: a valid label must" in mask(refusal)
    created = run.end()["writes"][0]
    assert (created["verb"], created["name"], created["paths"]) == (
        "create",
        "settings",
        ["data.a"],
    )


def test_a_watch_streams_over_http_and_over_a_websocket(hold, cluster):
    run = hold()
    query = "watch=true&resourceVersion=0&fieldSelector=metadata.name%3Dlater"
    path = f"{run.config_maps}?{query}"
    tunnel = websocket.create_connection(
        run.url.replace("https", "wss") + path,
        header=run.authorization,
        sslopt={"context": ssl.create_default_context(cafile=run.ca)},
        http_no_proxy=["*"],
        timeout=30,
    )
    with closing(tunnel), run.request("GET", path, stream=True) as stream:
        cluster.client.create(ConfigMap.new("later"))
        events = [json.loads(next(stream.iter_lines())), json.loads(tunnel.recv())]

    assert [event["object"]["metadata"]["name"] for event in events] == ["later", "later"]
