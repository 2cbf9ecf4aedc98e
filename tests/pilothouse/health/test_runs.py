"""What an object's runs say about its health: failures, waits, refused writes and edits."""

import itertools
from contextlib import suppress

import pytest

from pilothouse import ApiError, Kind, Request, Requeue, RetryError, Watch
from pilothouse.testing import eventually
from tests.support.findings import findings, only, resolved
from tests.support.health import (
    Deployment,
    Pod,
    becomes,
    deployment,
    health_answers,
    health_of,
    pod_spec,
)
from tests.support.things import ConfigMap, Secret, Thing, do_nothing


def namespace_of(thing):
    return thing["metadata"]["namespace"]


def test_a_swallowed_refusal_outlasts_the_runs_that_do_not_try_again(cluster, client, operate):
    async def work(thing, client):
        if thing.get("status", {}).get("container") != (container := thing["spec"]["container"]):
            with suppress(ApiError):
                await client.create(Pod.new("web", namespace_of(thing), spec=pod_spec(container)))
            await client.patch_status(thing, {"container": container})

    running = operate(work)
    thing = client.create(Thing.new("a", spec={"container": "Not_Valid"}))
    cluster.settle()
    running.thread.reconcile_now("thing")
    client.patch(thing, {"metadata": {"labels": {"team": "x"}}})
    cluster.settle()
    (reason,) = becomes(running, "degraded", "write-refused", text="RFC 1123")["reasons"]
    assert (reason["object"]["kind"], reason["object"]["name"]) == ("Pod", "web")
    assert "Not_Valid" not in reason["message"]
    assert reason["run_at"] == cluster.reconciles[0]["started_at"]
    assert only(running, "degraded", "refused the request to create Pod")["severity"] == "error"

    client.patch(thing, {"spec": {"container": "valid"}})
    becomes(running, "healthy")
    resolved(running, "degraded")


@pytest.mark.parametrize(
    ("container", "revision", "codes"),
    [(None, "1", ["write-refused"]), (None, "2", []), ("valid", "1", [])],
    ids=["restart", "deploy", "made since"],
)
def test_a_refusal_outlasts_a_restart_unless_it_may_be_over(
    cluster, client, operate, container, revision, codes
):
    def creating(container):
        async def work(thing, client):
            with suppress(ApiError):
                if container:
                    await client.create(Pod.new("web", cluster.namespace, spec=pod_spec(container)))

        return work

    running = operate(creating("Not_Valid"), options={"revision": "1"})
    client.create(Thing.new("a"))
    becomes(running, "degraded", "write-refused")
    records = [each for each in running.thread.take_health(10) if each["name"]]
    running.stop()
    running = operate(creating(container), options={"revision": revision})
    cluster.settle()
    running.thread.recall_health(records)
    assert [each["code"] for each in health_of(running)["reasons"]] == codes


def test_a_user_with_grants_learns_nothing_of_an_object_that_is_only_mapped(
    cluster, client, operate
):
    async def work(thing, client):
        await client.apply(ConfigMap.new("ours", cluster.namespace), owner=thing)

    watch = Watch(ConfigMap, lambda obj, cache: [Request("a", cluster.namespace)])
    running = operate(work, watches=[watch])
    client.create(Thing.new("a"))
    client.create(ConfigMap.new("theirs"))
    cluster.settle()
    assert health_answers(running, "theirs", ConfigMap)
    assert health_answers(running, "ours", ConfigMap, own_only=True)
    assert health_answers(running, "theirs", ConfigMap, own_only=True) == []


def test_refusals_that_a_run_expects_and_handles_are_normal(cluster, client, operate):
    async def work(thing, client):
        namespace = namespace_of(thing)
        settings = ConfigMap.new("settings", namespace, data={"a": "1"})
        with suppress(ApiError):
            await client.patch(settings, {"data": {"a": "1"}})
        for _ in range(2):
            with suppress(ApiError):
                made = await client.create(settings)
        await client.delete(ConfigMap.new("never-made", namespace))
        await client.patch(made, {"data": {"b": "2"}})
        with suppress(ApiError):
            await client.update(made | {"data": {"b": "2", "c": "3"}})
        await client.get(ConfigMap, "settings", namespace)
        old = await client.create(deployment("web", namespace))
        wanted = deployment("web", namespace, {"app": "web", "tier": "new"})
        with suppress(ApiError):
            await client.apply(wanted)
        await client.delete(old)
        await client.create(wanted)

    running = operate(work)
    client.create(Thing.new("a"))
    cluster.settle()
    assert {404, 409, 422} <= {each["status"] for each in cluster.reconciles[0]["writes"]}
    becomes(running, "healthy")


def test_a_failed_run_gives_the_servers_reason_and_the_first_error(client, operate):
    attempts = itertools.count()

    async def work(thing, client):
        if thing["spec"]["labels"] != {"app": "web"} and not next(attempts):
            raise OSError("The registry is down")
        wanted = deployment("web", namespace_of(thing), thing["spec"]["labels"])
        await client.apply(wanted, owner=thing)

    running = operate(work, owns=[Deployment])
    thing = client.create(Thing.new("a", spec={"labels": {"app": "web"}}))
    becomes(running, "healthy")
    client.patch(thing, {"spec": {"labels": {"tier": "new"}}})
    answer = becomes(running, "degraded", "run-failed", text="field is immutable")
    assert "The first error was: OSError: The registry is down" in answer["reasons"][0]["message"]
    only(running, "failing")


@pytest.mark.parametrize("style", ["requeue", "retry"])
def test_a_wait_is_progressing_until_it_shows_no_progress_for_too_long(client, operate, style):
    said = {"text": "Copied 1 of 9"}

    async def work(thing, client):
        if not said["text"]:
            return None
        if style == "retry":
            raise RetryError(said["text"], after=0.2)
        return Requeue(0.2, reason=said["text"])

    running = operate(work, progress_deadline=100)
    client.create(Thing.new("a"))
    for count in (1, 2, 3):
        said["text"] = f"Copied {count} of 9"
        becomes(running, "progressing", "waiting", text=said["text"])
        running.clock.advance(60)
        assert (health_of(running)["health"], findings(running)) == ("progressing", [])
    running.clock.advance(60)
    becomes(running, "degraded", "waiting", text="no progress for over 100 s")
    only(running, "degraded", "Copied 3 of 9")
    assert {each["waiting"] for each in running.cluster.reconciles} == {style == "retry"}
    said["text"] = ""
    becomes(running, "healthy")


def test_the_last_edit_says_what_the_runs_that_followed_wrote(cluster, client, operate):
    async def work(thing, client):
        data = {"image": thing["spec"]["image"]}
        await client.apply(ConfigMap.new("web", namespace_of(thing), data=data), owner=thing)
        await client.patch_status(thing, {"seen": thing["metadata"]["generation"]})
        await client.patch(thing, {"metadata": {"annotations": {"ours": "yes"}}})

    running = operate(work, owns=[ConfigMap])
    thing = client.create(Thing.new("a", spec={"image": "1", "catalog": "1"}))
    cluster.settle()
    assert becomes(running, "healthy")["last_edit"] is None

    def edit(field):
        client.patch(thing, {"spec": {field: "2"}})
        cluster.settle()
        return becomes(running, "healthy")["last_edit"]

    ignored = edit("catalog")
    assert (ignored["paths"], ignored["writer"], ignored["wrote"]) == (["spec.catalog"], "test", [])
    assert ignored["runs"] >= 1
    applied = edit("image")
    assert [(each["name"], each["paths"]) for each in applied["wrote"]] == [("web", ["data.image"])]

    client.delete(client.get(ConfigMap, "web"))
    cluster.settle()
    answer = becomes(running, "healthy")
    assert (answer["last_edit"], answer["unasked"]) == (applied, [])


def test_an_eviction_after_an_edit_is_not_listed_as_a_creation(cluster, client, operate):
    async def work(thing, client):
        if name := thing["spec"]["evict"]:
            path = f"/api/v1/namespaces/{namespace_of(thing)}/pods/{name}/eviction"
            await client.request("POST", path, Kind("policy/v1", "Eviction").new(name))

    client.create(Pod.new("old", spec=pod_spec()))
    running = operate(work)
    thing = client.create(Thing.new("a", spec={"evict": ""}))
    cluster.settle()
    client.patch(thing, {"spec": {"evict": "old"}})
    cluster.settle()
    (write,) = becomes(running, "healthy")["last_edit"]["wrote"]
    assert (write["verb"], write["kind"], write["name"]) == ("create_eviction", "Pod", "old")
    assert write["changed"] is None


def test_changes_that_no_edit_asked_for_are_listed(cluster, client, operate):
    code = {"version": "1"}

    async def work(thing, client):
        await client.apply(ConfigMap.new("web", namespace_of(thing), data=dict(code)), owner=thing)

    running = operate(work, owns=[ConfigMap], period=3600)
    client.create(Thing.new("a"))
    cluster.settle()
    assert health_of(running)["unasked"] == []
    code["version"] = "2"
    cluster.advance(3600)
    cluster.settle()
    (change,) = becomes(running, "healthy")["unasked"]
    assert (change["kind"], change["paths"]) == ("ConfigMap", ["data.version"])


def test_a_ready_condition_that_is_reset_in_each_run_is_flapping(cluster, client, operate):
    async def work(thing, client):
        for name in ("Running", "Ready") if thing["spec"]["resets"] else ("Running",):
            thing = await client.set_condition(thing, name, False, "Reconciling")
            thing = await client.set_condition(thing, name, True, "Done")

    running = operate(work, period=0.2, when=lambda old, new: old["spec"] != new["spec"])
    client.create(Thing.new("b", spec={"resets": False}))
    thing = client.create(Thing.new("a", spec={"resets": True}))
    assert only(running, "degraded", "Ready keeps changing")["count"] == 1
    becomes(running, "degraded", "flapping")
    client.patch(thing, {"spec": {"resets": False}})
    becomes(running, "healthy")


def test_a_cause_that_two_controllers_see_is_one_finding(client, start):
    def setup(manager):
        for name in ("first", "second"):
            manager.add_controller(name, do_nothing, kind=Thing)

    client.set_condition(client.create(Thing.new("a")), "Stalled", True, "NoLicence")
    running = start(setup)
    eventually(lambda: len(health_answers(running)) == 2)
    finding = only(running, "degraded", "NoLicence", step=10)
    assert (finding["controllers"], finding["count"]) == (["first", "second"], 1)


def test_a_deletion_says_what_holds_it(client, operate):
    async def work(thing, client):
        await client.add_finalizer(thing, "example.com/dns")

    running = operate(work)
    thing = client.create(Thing.new("a", spec={"size": 1}))
    eventually(lambda: client.get(Thing, "a")["metadata"].get("finalizers"))
    client.delete(thing)
    text = "example.com/dns (added by operator/thing). thing has no run to come"
    becomes(running, "terminating", "deletion-blocked", text=text)


def test_a_short_password_in_a_condition_is_masked(client, operate):
    async def work(thing, client):
        await client.get(Secret, "db", namespace_of(thing))
        await client.set_condition(thing, "Degraded", True, "Refused", "No login with hunter")

    client.create(Secret.new("db", stringData={"password": "hunter"}))
    running = operate(work)
    client.create(Thing.new("a"))
    answer = becomes(running, "degraded", "not-ready", text="No login with ***")
    assert "hunter" not in str([answer, running.thread.take_health(10), only(running, "degraded")])
