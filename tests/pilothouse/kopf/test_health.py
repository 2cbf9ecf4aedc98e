"""The health of objects whose handlers use the official client."""

import threading
from contextlib import suppress

import kopf
from kubernetes.client import ApiException, AppsV1Api, CoreV1Api, CustomObjectsApi

from pilothouse.kopf import writes
from pilothouse.testing import eventually
from tests.support.health import Pod, becomes, deployment, health_answers, health_of, pod_spec
from tests.support.kopf import THINGS, runs_of
from tests.support.things import ConfigMap, Thing


def test_a_lost_child_and_a_refusal_outlast_other_handlers_and_edits(cluster, client, run):
    @kopf.on.create(THINGS, labels={"ours": "yes"})
    def make(namespace, **_):
        CoreV1Api().create_namespaced_config_map(namespace, ConfigMap.new("settings"))
        with suppress(ApiException):
            CoreV1Api().create_namespaced_pod(namespace, Pod.new("web", spec=pod_spec("Bad_")))

    @kopf.on.create(THINGS, labels={"ours": "yes"})
    def make_more(namespace, **_):
        CoreV1Api().create_namespaced_pod(namespace, Pod.new("other", spec=pod_spec()))

    @kopf.on.update(THINGS, labels={"ours": "yes"})
    def ignore(**_):
        pass

    running = run()
    client.create(Thing.new("theirs"))
    thing = client.create(Thing.new("a", labels={"ours": "yes"}, spec={"catalog": 1}))
    runs_of(cluster, "make_more")
    client.delete(ConfigMap.new("settings"))
    client.patch(thing, {"spec": {"catalog": 2}})
    runs_of(cluster, "ignore")
    answer = becomes(running, "degraded", "write-refused", "child-missing", text="RFC 1123")
    assert "kopf follows no children" in answer["reasons"][1]["message"]
    assert (answer["last_edit"]["paths"], answer["last_edit"]["wrote"]) == (["spec.catalog"], [])
    eventually(lambda: health_answers(running, "theirs") == [])


def test_a_read_after_a_conflict_counts_even_if_the_manager_is_behind(
    cluster, client, run, monkeypatch
):
    shared = client.create(ConfigMap.new("shared", data={"a": "1"}))
    client.patch(shared, {"data": {"a": "2"}})
    has_read, finish = threading.Event(), writes._Write._finish

    def finish_after_the_read(write):
        assert has_read.wait(30)
        finish(write)

    monkeypatch.setattr(writes._Write, "_finish", finish_after_the_read)

    @kopf.on.create(THINGS)
    def make(namespace, **_):
        with suppress(ApiException):
            CoreV1Api().replace_namespaced_config_map("shared", namespace, shared)
        CoreV1Api().read_namespaced_config_map("shared", namespace)
        has_read.set()

    running = run()
    client.create(Thing.new("a"))
    (record,) = runs_of(cluster, "make")
    assert record["writes"][0]["status"] == 409
    becomes(running, "healthy")


def test_ordinary_handlers_leave_the_object_healthy(cluster, client, run):
    shared = client.create(ConfigMap.new("shared", data={"a": "1"}))
    client.patch(shared, {"data": {"a": "2"}})

    @kopf.on.create(THINGS)
    def make(namespace, logger, **_):
        core, apps = CoreV1Api(), AppsV1Api()
        logger.warning("This field is deprecated")
        apps.create_namespaced_deployment(namespace, deployment("web", namespace, replicas=1))
        apps.patch_namespaced_deployment_scale("web", namespace, {"spec": {"replicas": 3}})
        core.create_namespaced_pod(namespace, Pod.new("old", spec=pod_spec()))
        core.create_namespaced_pod_eviction("old", namespace, {"metadata": {"name": "old"}})
        with suppress(ApiException):
            core.replace_namespaced_config_map("shared", namespace, shared)
        core.read_namespaced_config_map("shared", namespace)
        with suppress(ApiException):
            where = "monitoring.example.com", "v1", namespace, "monitors"
            CustomObjectsApi().create_namespaced_custom_object(*where, {"metadata": {"name": "a"}})

    running = run()
    client.create(Thing.new("a"))
    (record,) = runs_of(cluster, "make")
    assert (record["outcome"], {404, 409} <= {w["status"] for w in record["writes"]}) == (
        "success",
        True,
    )
    assert [each["name"] for each in becomes(running, "healthy")["children"]] == ["web"]


def test_a_handler_that_gave_up_is_remembered_after_a_restart(cluster, client, run):
    @kopf.on.create(THINGS)
    def make(**_):
        raise kopf.PermanentError("No such version")

    running = run()
    client.create(Thing.new("a"))
    before = becomes(running, "degraded", "run-failed", text="No such version")["reasons"]
    records = [each for each in running.thread.take_health(10) if each["name"]]
    running.stop()
    running = run()
    becomes(running, "healthy")
    running.thread.recall_health(records)
    assert health_of(running)["reasons"] == before
