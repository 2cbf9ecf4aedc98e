"""The record of children: those that go missing, are changed, or only grow in number."""

import itertools
import threading
import uuid

import pytest

from pilothouse import Kind, NotFound, Requeue
from pilothouse.client.blocking import connect
from pilothouse.testing import eventually
from tests.support.findings import findings, only, resolved
from tests.support.health import Deployment, Job, becomes, deployment, health_of, pod_spec
from tests.support.things import ConfigMap, Thing

Namespace = Kind("v1", "Namespace")


def settings(thing, name="settings", **fields):
    return ConfigMap.new(name, thing["metadata"]["namespace"], data={"mode": "fast"}, **fields)


def once(make):
    async def work(thing, client):
        if not thing.get("status"):
            await client.create(make(thing), owner=thing)
            await client.patch_status(thing, {"made": True})

    return work


async def apply_settings(thing, client):
    if thing["spec"]["wanted"]:
        await client.apply(settings(thing), owner=thing)


def generated(thing):
    return settings(thing, "", metadata={"generateName": "copy-"}, labels={"copy": "yes"})


def test_an_unwatched_child_is_missed_without_anyone_asking(cluster, client, operate):
    running = operate(apply_settings)
    client.create(Thing.new("a", spec={"wanted": True}))
    cluster.settle()
    client.delete(client.get(ConfigMap, "settings"))
    finding = only(running, "degraded", "ConfigMap is not watched, as it is not in `owns`", step=5)
    assert [each["name"] for each in finding["related"]] == ["settings"]
    answer = becomes(running, "degraded", "child-missing", text="/settings, which its runs made")
    assert [(each["name"], each["health"]) for each in answer["children"]] == [("settings", None)]
    running.thread.reconcile_now("thing")
    becomes(running, "healthy")
    resolved(running, "degraded")


@pytest.mark.parametrize("owns", [[], [Deployment]], ids=["unwatched", "watched"])
def test_a_change_to_a_field_that_a_run_set_names_its_writer(cluster, client, operate, owns):
    work = once(lambda thing: deployment("web", thing["metadata"]["namespace"], replicas=2))
    running = operate(work, owns=owns)
    client.create(Thing.new("a"))
    cluster.settle()
    child = client.get(Deployment, "web")
    client.patch(child, {"spec": {"revisionHistoryLimit": 1}, "metadata": {"labels": {"a": "b"}}})
    containers = [*pod_spec("sidecar")["containers"], *pod_spec()["containers"]]
    client.patch(child, {"spec": {"template": {"spec": {"containers": containers}}}})
    with connect(cluster._config, "kube-controller-manager") as autoscaler:
        autoscaler.patch(child, {"spec": {"replicas": 3}})
    cluster.settle()
    becomes(running, "healthy")

    edited = [containers[0], containers[1] | {"image": "app:2"}]
    client.patch(child, {"spec": {"replicas": 0, "template": {"spec": {"containers": edited}}}})
    answer = becomes(running, "degraded", "child-changed", text="were changed by test")
    paths = ["spec.replicas", "spec.template.spec.containers[1].image"]
    assert sorted(answer["reasons"][0]["paths"]) == paths
    client.patch(child, {"spec": {"replicas": 2, "template": {"spec": {"containers": containers}}}})
    becomes(running, "healthy")
    client.delete(child)
    message = becomes(running, "degraded", "child-missing")["reasons"][0]["message"]
    assert ("not watched" in message) == (not owns)


async def keep_one(thing, client):
    if not await client.list(ConfigMap, thing["metadata"]["namespace"], labels="copy"):
        await client.create(generated(thing), owner=thing)


def job(thing):
    template = {"spec": pod_spec(restartPolicy="Never")}
    return Job.new("once", thing["metadata"]["namespace"], spec={"template": template})


@pytest.mark.parametrize("is_watched", [False, True], ids=["unwatched", "watched"])
@pytest.mark.parametrize(
    ("work", "kind"),
    [(apply_settings, ConfigMap), (keep_one, ConfigMap), (once(job), Job)],
    ids=["no longer wanted", "replaced", "a Job"],
)
def test_a_child_that_is_not_missed(cluster, client, operate, work, kind, is_watched):
    running = operate(work, owns=[kind] * is_watched)
    thing = client.create(Thing.new("a", spec={"wanted": True}))
    cluster.settle()
    client.patch(thing, {"spec": {"wanted": False}})
    cluster.settle()
    (child,) = client.list(kind, cluster.namespace)
    client.delete(child)
    running.thread.reconcile_now("thing")
    cluster.settle()
    assert health_of(running)["reasons"] == []


def test_a_copy_that_went_with_its_namespace_is_not_missed(cluster, client, operate):
    kept, deleted = (client.create(Namespace.new(f"{cluster.namespace}-{n}")) for n in "ab")

    async def work(thing, client):
        for each in (kept, deleted):
            await client.create(ConfigMap.new("copy", each["metadata"]["name"]))

    running = operate(work)
    client.create(Thing.new("a"))
    cluster.settle()
    client.delete(deleted)
    for each in (deleted, kept):
        client.delete(ConfigMap.new("copy", each["metadata"]["name"]))
    becomes(running, "degraded", "child-missing", text=kept["metadata"]["name"])


def test_an_old_backup_that_someone_else_expires_is_not_missed(cluster, client, operate):
    numbers = itertools.count()

    async def work(thing, client):
        await client.create(settings(thing, f"backup-{next(numbers)}"))

    running = operate(work, period=3600)
    client.create(Thing.new("a"))
    for _ in range(2):
        cluster.settle()
        cluster.advance(3600)
    cluster.settle()
    assert len(health_of(running)["children"]) == 3
    client.delete(client.get(ConfigMap, "backup-1"))
    assert health_of(running)["reasons"] == []
    client.delete(client.get(ConfigMap, "backup-2"))
    becomes(running, "degraded", "child-missing", text="backup-2")


def test_the_next_leader_is_told_what_the_last_one_knew(cluster, client, operate):
    running = operate(once(lambda thing: settings(thing, thing["metadata"]["name"])))
    for name in "abc":
        client.patch(client.create(Thing.new(name)), {"spec": {"size": 2}})
    cluster.settle()
    client.delete(client.get(ConfigMap, "a"))
    before = {name: health_of(running, name) for name in "abc"}
    records = [each for each in running.thread.take_health(100) if each["name"]]
    running.stop()
    client.delete(client.get(ConfigMap, "c"))  # The last leader itself might have done this.

    running = operate(once(None))
    running.thread.recall_health(records)
    after = becomes(running, "degraded", "child-missing")
    assert after["reasons"] == before["a"]["reasons"]
    assert after["last_edit"]["paths"] == ["spec.size"]
    becomes(running, "healthy", name="b")
    becomes(running, "healthy", name="c")
    client.delete(client.get(ConfigMap, "b"))
    becomes(running, "degraded", "child-missing", name="b")


@pytest.mark.parametrize("style", ["period", "requeue"])
def test_one_more_child_in_each_scheduled_run_is_a_finding(cluster, client, operate, style):
    def work(thing):
        if not thing["spec"]["leaks"]:
            return None
        if style == "requeue":
            return settings(thing, f"copy-a1{uuid.uuid4().hex}")
        return generated(thing)

    async def reconcile(thing, client):
        if child := work(thing):
            await client.create(child, owner=thing)
        return Requeue(0.11) if style == "requeue" else None

    running = operate(reconcile, period=0.11)
    thing = client.create(Thing.new("a", spec={"leaks": True}))
    assert only(running, "growing-children", "one more ConfigMap")["count"] == 1
    unasked = eventually(lambda: becomes(running, "degraded", "growing-children")["unasked"])
    assert unasked[0]["verb"] == "create"
    client.patch(thing, {"spec": {"leaks": False}})
    resolved(running, "growing-children")
    becomes(running, "healthy")


def test_the_deployment_controllers_notes_do_not_hide_growth(cluster, client, operate):
    is_due = threading.Event()

    async def work(thing, client):
        if is_due.is_set():
            is_due.clear()
            await client.create(deployment(f"w-{uuid.uuid4()}", cluster.namespace), owner=thing)

    running = operate(work, period=3600, owns=[Deployment])
    client.create(Thing.new("a"))
    for _ in range(8):
        cluster.settle()
        is_due.set()
        cluster.advance(3600)
        cluster.settle()
        for each in client.list(Deployment, cluster.namespace):
            notes = {"deployment.kubernetes.io/revision": "1"}
            client.patch(each, {"metadata": {"annotations": notes}})
    only(running, "growing-children", "8 runs in a row")


def test_backups_that_are_pruned_and_numbered_shards_are_not_growth(cluster, client, operate):
    numbers = {"backups": itertools.count(), "shards": itertools.count()}

    async def work(thing, client):
        name = thing["metadata"]["name"]
        await client.create(settings(thing, f"{name}-{(number := next(numbers[name]))}"))
        if name == "backups":
            await client.delete(settings(thing, f"{name}-{number - 7}"))
        return Requeue(0.11) if name == "shards" else None

    running, seen = operate(work, period=0.11), []
    for name in numbers:
        client.create(Thing.new(name))

    def is_done():
        running.clock.advance(5)
        seen.extend(findings(running, "growing-children"))
        return len(cluster.reconciles) > 30

    eventually(is_done)
    assert seen == []
    with pytest.raises(NotFound):
        client.get(ConfigMap, "backups-0")
