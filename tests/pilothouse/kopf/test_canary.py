"""The canary stops a kopf handler before its write, and kopf calls that handler again later."""

import json
from contextlib import suppress

import kopf
import kubernetes
import pytest

from pilothouse.reports.pauses import PauseScope
from pilothouse.testing import eventually
from tests.support.canaries import let_through, resume
from tests.support.kopf import THINGS, explained, pause, runs_of
from tests.support.things import ConfigMap, Thing

LAST_HANDLED = "kopf.zalando.org/last-handled-configuration"


@pytest.fixture(autouse=True)
def _patient_canary(monkeypatch):
    monkeypatch.setattr("pilothouse.controller.canary._ANSWER_TIMEOUT", 60)


@pytest.fixture
def api(cluster):
    config = kubernetes.config.new_client_from_config(str(cluster.kubeconfig))
    return kubernetes.client.CoreV1Api(config)


@pytest.mark.parametrize("handler_type", ["resume", "timer"])
def test_a_stopped_handler_has_not_failed_and_runs_after_the_resume(
    run, cluster, client, api, handler_type
):
    for name in ("a", "b", "same"):
        client.create(Thing.new(name, annotations={LAST_HANDLED: "{}\n"}))
        client.create(ConfigMap.new(name, data={"tier": "new" if name == "same" else "old"}))

    def relabel(name, namespace, **_):
        try:
            api.patch_namespaced_config_map(name, namespace, {"data": {"tier": "new"}})
        except Exception:
            return  # Even so, kopf must not take the work as done.

    if handler_type == "resume":
        kopf.on.resume(THINGS)(relabel)
    else:
        kopf.timer(THINGS, interval=3600)(relabel)

    def tiers():
        return [client.get(ConfigMap, name)["data"]["tier"] for name in "ab"]

    def outcomes(name):
        return [each["outcome"] for each in list(cluster.reconciles) if each["name"] == name]

    running = run(canary=1)
    controller = let_through(running, "a", waiting=2)
    eventually(lambda: "requeue" in outcomes("b") and tiers()[0] == "new")
    assert tiers() == ["new", "old"]
    assert running.controller()["failing_count"] == 0

    resume(running, controller)
    eventually(lambda: tiers() == ["new", "new"])
    assert {each["outcome"] for each in cluster.reconciles} == {"success", "requeue"}


@pytest.mark.parametrize(
    ("fields", "origin"),
    [({"spec": {"size": 2}}, "edit"), ({"labels": {"chart": "2"}}, "start")],
)
def test_of_the_changes_while_no_manager_ran_only_that_of_a_spec_is_an_edit(
    run, cluster, client, fields, origin
):
    client.create(Thing.new("a", annotations={LAST_HANDLED: "{}\n"}, **fields))

    @kopf.on.update(THINGS)
    def updated(**_):
        pass

    run()
    assert runs_of(cluster, "updated")[0]["origin"] == origin


def test_a_counted_object_gets_all_its_handlers_and_a_rollback_gives_every_object_all(
    cluster, run, client, api
):
    calls, release = [], ["bad"]
    for name in "ab":
        client.create(Thing.new(name, annotations={LAST_HANDLED: "{}\n"}))
        client.create(ConfigMap.new(name, data={"release": "good"}))

    @kopf.on.resume(THINGS)
    def first(name, **_):
        calls.append((release[0], name, "first"))

    @kopf.on.resume(THINGS)
    def second(name, namespace, **_):
        api.patch_namespaced_config_map(name, namespace, {"data": {"release": release[0]}})

    @kopf.on.resume(THINGS)
    def third(name, **_):
        calls.append((release[0], name, "third"))

    running = run(canary=1)
    let_through(running, "a", waiting=2)
    pause(running, PauseScope(1, "things", is_canary=True))
    assert sorted(calls) == [("bad", "a", "first"), ("bad", "a", "third"), ("bad", "b", "first")]
    assert "roll back before you resume" in explained(running, cluster, "b", "paused")["fix"]

    running.stop()
    calls.clear()
    release[0] = "good"
    run()
    eventually(lambda: len(calls) == 4)
    assert set(calls) == {("good", name, each) for name in "ab" for each in ("first", "third")}


def test_a_daemon_that_the_canary_stopped_starts_again(run, client, api, monkeypatch):
    monkeypatch.setattr("pilothouse.controller.canary._ANSWER_TIMEOUT", 0.01)
    monkeypatch.setattr("pilothouse.controller.late_writes.RECORD_EVERY", 0.05)
    client.create(Thing.new("a", annotations={LAST_HANDLED: "{}\n"}))
    client.create(ConfigMap.new("a", data={"tier": "old"}))
    starts = []

    @kopf.daemon(THINGS)
    def relabel(name, namespace, stopped, **_):
        starts.append(name)
        while not stopped:
            with suppress(Exception):
                api.patch_namespaced_config_map(name, namespace, {"data": {"tier": "new"}})
            stopped.wait(0.05)

    running = run(canary=1)
    eventually(lambda: len(starts) > 1)  # Nobody answers the canary, so it stops each write.
    assert client.get(ConfigMap, "a")["data"] == {"tier": "old"}
    resume(running, "things")
    eventually(lambda: client.get(ConfigMap, "a")["data"] == {"tier": "new"})


def test_a_handler_fails_if_the_server_fails_on_its_dry_run(run, cluster, client, api):
    client.create(Thing.new("a", annotations={LAST_HANDLED: "{}\n"}))
    client.create(ConfigMap.new("a"))

    @kopf.on.resume(THINGS)
    def relabel(name, namespace, **_):
        # Older versions of the official client have no method for a server-side apply.
        path = f"/api/v1/namespaces/{namespace}/configmaps/{name}?fieldManager=shop"
        api.api_client.rest_client.pool_manager.request(
            "PATCH",
            api.api_client.configuration.host + path,
            body=json.dumps(ConfigMap.new(name, namespace, dataa={})),
            headers={"Content-Type": "application/apply-patch+yaml"},
        )

    run(canary=1)
    record = runs_of(cluster, "relabel")[0]
    assert (record["outcome"], "field not declared" in record["error"]) == ("error", True)
