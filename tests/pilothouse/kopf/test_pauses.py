"""A pause, or the loss of the Lease, holds all of kopf's work."""

import asyncio
import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import kopf
import kubernetes
import psutil
import pytest

from pilothouse import Kind
from pilothouse.reports.pauses import PauseScope
from pilothouse.runtime.election import LeaseTimings
from pilothouse.testing import eventually
from tests.support.kopf import THINGS, called, explained, pause, runs_of
from tests.support.things import GROUP, ConfigMap, Statusless, Thing, crd
from tests.support.witness import assert_still, wait_for_writes

Event = Kind("v1", "Event")


def test_the_api_server_counts_no_write_until_the_resume(cluster, client, run, no_batching):
    kind, numbers, tasks = f"statuslesses.v1.{GROUP}", itertools.count(), []

    def write(name, namespace):
        body = {"status": {"n": next(numbers)}}
        api = kubernetes.client.CustomObjectsApi()
        api.patch_namespaced_custom_object(GROUP, "v1", namespace, "statuslesses", name, body)

    @kopf.timer(kind, interval=0.02)
    def tick(**_):
        return next(numbers)

    @kopf.daemon(kind)
    def attend(stopped, name, namespace, **_):
        while not stopped.wait(0.02):
            write(name, namespace)

    @kopf.on.create(kind)
    async def leave_a_task(name, namespace, **_):
        async def go_on():
            while not done:
                await asyncio.to_thread(write, name, namespace)

        tasks.append(asyncio.create_task(go_on()))

    @kopf.on.create(kind)
    def retry(**_):
        raise kopf.TemporaryError("again", delay=0.02)

    done = False
    client.create(Statusless.new("a"))
    running = run()
    runs_of(cluster, "retry")
    for scope in (
        PauseScope(1, "statuslesses"),
        PauseScope(2, "statuslesses", cluster.namespace, "a"),
    ):
        pause(running, scope)
        assert_still(client)
        before = {name: len(called(cluster, name)) for name in ("tick", "retry")}
        running.thread.set_pauses([])
        wait_for_writes(client)
        for name, count in before.items():
            runs_of(cluster, name, count + 2)
        eventually(lambda: running.controller()["daemon_count"] == 1)
    done = True
    eventually(tasks[0].done)
    assert tasks[0].exception() is None


def test_held_edits_and_deletions_are_caught_up_with_and_others_go_on(cluster, client, run):
    seen, events = [], []

    @kopf.on.field(THINGS, field="spec.size")
    def resize(name, old, new, **_):
        seen.append((name, old, new))

    @kopf.on.delete(THINGS, labels={"guarded": "yes"})
    def leave(**_):
        pass

    @kopf.on.event(THINGS)
    def note(name, type, **_):  # noqa: A002
        events.append((name, type))

    things = {
        name: client.create(Thing.new(name, labels={"guarded": guarded}, spec={"size": 1}))
        for name, guarded in (("edited", "no"), ("held", "yes"), ("gone", "no"), ("free", "no"))
    }
    running = run()
    eventually(lambda: len(seen) == 4)
    scopes = [
        PauseScope(n, "things", cluster.namespace, name) for n, name in enumerate(list(things)[:3])
    ]
    eventually(lambda: not any(running.thread.set_pauses(scopes).values()))
    for size in (2, 3):
        client.patch(things["edited"], {"spec": {"size": size}})
    client.delete(things["held"])
    client.delete(things["gone"])
    client.patch(things["free"], {"spec": {"size": 5}})
    eventually(lambda: seen[4:] == [("free", 1, 5)] and running.controller()["paused_count"] == 3)
    eventually(
        lambda: [each["name"] for each in running.controller()["held_deletions"]] == ["held"]
    )
    assert "queued behind it" in explained(running, cluster, "edited", "paused")["message"]
    assert (called(cluster, "leave"), ("gone", "DELETED") in events) == ([], False)

    running.thread.set_pauses([])
    eventually(lambda: {("gone", "DELETED"), ("held", "DELETED")} <= set(events))
    eventually(lambda: ("edited", 1, 3) in seen)
    assert [each for each in seen if each[0] == "edited"] == [("edited", None, 1), ("edited", 1, 3)]
    assert len(called(cluster, "leave")) == 1


@pytest.mark.parametrize("is_over_at_start", [False, True])
def test_a_pause_uses_up_neither_retries_nor_timeout(cluster, client, run, is_over_at_start):
    """The pause is dated back, as one that a restarted manager reads is."""
    calls = []

    @kopf.on.create(THINGS, id="slow", retries=2, timeout=3600)
    def slow(retry, runtime, **_):
        calls.append((retry, runtime.total_seconds()))

    began = time.time() - 7200
    stamp = time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(began))
    progress = f'{{"started": "{stamp}", "retries": 1, "purpose": "create"}}'
    client.create(Thing.new("a", annotations={"kopf.zalando.org/slow": progress}))
    running = run(await_pauses=True)
    scope = PauseScope(1, "things", since=began + 60)
    if is_over_at_start:
        pause(running, replace(scope, expires_at=time.time()))
    else:
        pause(running, scope)
        running.wait_running().thread.set_pauses([])
    assert runs_of(cluster, "slow")[0]["outcome"] == "success"
    ((retry, runtime),) = calls
    assert retry == 1
    assert 60 <= runtime < 120


def test_a_daemon_that_does_not_stop_keeps_it_pausing_by_name(cluster, client, run, gate):
    @kopf.daemon(THINGS)
    def stubborn(stopped, **_):
        gate.wait(60)
        stopped.wait()

    client.create(Thing.new("a"))
    running, scope = run(), PauseScope(1, "things")
    eventually(lambda: running.controller()["daemon_count"] == 1)
    eventually(lambda: len(running.thread.set_pauses([scope])[1]) == 1)  # The pass has ended.
    (waited_for,) = running.thread.set_pauses([scope])[1]
    assert (waited_for["name"], waited_for["daemon"]) == ("a", "stubborn")
    gate.set()
    pause(running, scope)


def test_a_standby_calls_no_handler_and_repeats_none_when_it_takes_over(cluster, client, run):
    calls = []
    for decorator in (kopf.on.create, kopf.on.update, kopf.on.resume):
        decorator(THINGS, id=decorator.__name__)(lambda reason, **_: calls.append(str(reason)))

    timings = LeaseTimings(duration=60, renew_deadline=50, retry_period=0.05)
    leader = run(leader_elect=True, lease_timings=timings).wait_running()
    standby = run(leader_elect=True, lease_timings=timings)
    thing = client.create(Thing.new("a", spec={"size": 1}))
    runs_of(cluster, "create")
    client.patch(thing, {"spec": {"size": 2}})
    runs_of(cluster, "update")
    assert standby.controller()["outcomes"] == {}
    leader.stop()
    runs_of(cluster, "resume")
    assert calls == ["create", "update", "resume"]


def test_a_resume_does_not_open_a_connection_for_each_object(cluster, client, run, monkeypatch):
    monkeypatch.setattr("pilothouse.kopf.events.PATCHES_AT_ONCE", 2)

    @kopf.on.create(THINGS)
    async def made(**_):
        return "done"

    def ports():
        return {each.laddr for each in psutil.Process().net_connections("tcp")}

    running = run()
    pause(running, PauseScope(1, "things"))
    names = [client.create(Thing.new(f"t{n}"))["metadata"]["name"] for n in range(60)]
    eventually(lambda: running.thread.call(lambda r: len(r.controllers["things"].queue.held)) >= 60)
    before = ports()
    running.thread.set_pauses([])
    runs_of(cluster, "made", len(names))
    assert all("made" in each["status"] for each in client.list(Thing, cluster.namespace))
    assert len(ports() - before) < 15


def kopfs_annotations(client):
    annotations = client.get(Thing, "a")["metadata"].get("annotations", {})
    return {name.removeprefix("kopf.zalando.org/") for name in annotations}


def test_an_event_handler_does_not_make_a_change_partly_handled(cluster, client, run):
    kopf.on.event(THINGS, id="seen")(lambda **_: None)

    @kopf.on.create(THINGS)
    def wait(**_):
        raise kopf.TemporaryError("later", delay=3600)

    client.create(Thing.new("a"))
    run()
    runs_of(cluster, "wait")
    assert kopfs_annotations(client) == {"wait"}


@pytest.mark.parametrize(
    ("held_at", "edited_to", "restarts"),
    [(1, 3, False), (2, 3, True), (2, 1, False)],
    ids=["creation", "update and restart", "update undone"],
)
def test_an_edit_during_a_pause_between_two_handlers_reaches_both(
    client, run, gate, held_at, edited_to, restarts
):
    seen = {"first": [], "second": []}

    @kopf.on.create(THINGS)
    @kopf.on.update(THINGS)
    def first(reason, new, **_):
        seen["first"].append((str(reason), new["spec"]["size"]))
        if new["spec"]["size"] == held_at:
            gate.wait(60)

    @kopf.on.create(THINGS)
    @kopf.on.update(THINGS)
    def second(new, **_):
        seen["second"].append(new["spec"]["size"])

    running, scope = run(), PauseScope(1, "things", since=time.time())
    thing = client.create(Thing.new("a", spec={"size": 1}))
    if held_at == 2:
        eventually(lambda: "last-handled-configuration" in kopfs_annotations(client))
        client.patch(thing, {"spec": {"size": 2}})
    eventually(lambda: len(seen["first"]) == held_at)
    running.thread.set_pauses([scope])
    gate.set()
    pause(running, scope)
    client.patch(thing, {"spec": {"size": edited_to}})
    eventually(
        lambda: running.thread.call(
            lambda runtime: any(
                cause.paths == ("spec.size",)
                for work in runtime.controllers["things"].queue.held.values()
                for cause in work.causes
            )
        )
    )
    if restarts:
        running.stop()
        running = run(await_pauses=True)
    running.thread.set_pauses([replace(scope, expires_at=time.time())])

    eventually(lambda: seen["first"][held_at:] == [("update", edited_to)])
    eventually(lambda: kopfs_annotations(client) == {"last-handled-configuration"})
    assert seen["second"][-1] == edited_to


def test_with_no_pause_a_handlers_own_edit_starts_no_second_change(client, run):
    """Under `kopf run`, only the edit of the last handler does."""
    updates = []

    @kopf.on.create(THINGS)
    def first(patch, **_):
        patch.spec["color"] = "red"

    @kopf.on.create(THINGS)
    def second(**_):
        pass

    @kopf.on.update(THINGS)
    def update(diff, **_):
        updates.append([each.field for each in diff])

    run()
    thing = client.create(Thing.new("a", spec={"size": 1}))
    eventually(lambda: kopfs_annotations(client) == {"last-handled-configuration"})
    client.patch(thing, {"spec": {"size": 2}})
    assert eventually(lambda: updates) == [[("spec", "size")]]


def test_a_pause_in_a_backlog_waits_only_for_the_few_handlers_that_have_begun(
    cluster, client, run, gate, monkeypatch
):
    monkeypatch.setattr("pilothouse.kopf.slots.SLOTS", 2)
    begun = []

    @kopf.on.startup()
    def configure(settings, **_):
        settings.execution.executor = ThreadPoolExecutor(2)

    @kopf.on.create(THINGS)
    def made(name, **_):
        begun.append(name)
        gate.wait(60)
        return "done"

    names = [client.create(Thing.new(f"t{n}"))["metadata"]["name"] for n in range(8)]
    running, scope = run(), PauseScope(1, "things")
    # Two handlers have a thread, and two more runs wait for one.
    eventually(lambda: len(begun) == 2 and running.controller()["queue_depth"] == 4)
    queued = running.controller()["waiting"][0]["name"]
    # The advice comes once the object has waited for a second.
    eventually(lambda: "max_workers" in explained(running, cluster, queued, "queued")["fix"])
    running.thread.set_pauses([scope])
    gate.set()
    pause(running, scope)
    eventually(lambda: running.controller()["paused_count"] == 8)
    assert len(begun) == 2

    running.thread.set_pauses([])
    eventually(lambda: all("made" in client.get(Thing, n).get("status", {}) for n in names))
    assert sorted(begun) == names


def test_handlers_that_wait_for_each_other_are_not_limited_in_number(
    cluster, client, run, monkeypatch
):
    monkeypatch.setattr("pilothouse.kopf.slots.SLOTS", 2)
    together = asyncio.Barrier(7)

    @kopf.on.create(THINGS)
    async def made(**_):
        await together.wait()

    for number in range(7):
        client.create(Thing.new(f"t{number}"))
    run()
    runs_of(cluster, "made", 7)


def test_a_resume_gives_event_handlers_only_what_they_have_not_had(cluster, client, run):
    sizes, starts = [], []

    @kopf.on.event(THINGS)
    def seen(meta, spec, **_):
        sizes.append((spec["size"], meta["resourceVersion"]))
        raise ValueError("It always fails")

    @kopf.daemon(THINGS)
    async def attend(stopped, **_):
        starts.append(1)
        await stopped.wait()

    thing = client.create(Thing.new("a", spec={"size": 1}))
    running, scope = run(), PauseScope(1, "things")
    eventually(lambda: client.get(Thing, "a")["metadata"].get("finalizers") and starts)
    version = client.get(Thing, "a")["metadata"]["resourceVersion"]
    eventually(lambda: (1, version) in sizes)
    pause(running, scope)
    running.thread.set_pauses([])  # The daemon is started again by a replayed event.
    eventually(lambda: len(starts) == 2)
    pause(running, scope)
    assert running.controller()["failing_count"] == 1
    client.patch(thing, {"spec": {"size": 2}})
    eventually(lambda: running.controller()["paused_count"] == 1)
    running.thread.set_pauses([])
    eventually(lambda: sizes[-1][0] == 2 and len(starts) == 3)
    assert len(sizes) == len(set(sizes))


@pytest.mark.parametrize("blocks_the_loop", [False, True])
def test_a_task_left_behind_has_its_writes_recorded_and_is_named_by_a_pause(
    cluster, client, run, monkeypatch, blocks_the_loop
):
    monkeypatch.setattr("pilothouse.controller.late_writes.RECORD_EVERY", 0.05)
    wanted, tasks = [], []

    def write(name):
        page = ConfigMap.new(name, cluster.namespace)
        kubernetes.client.CoreV1Api().create_namespaced_config_map(cluster.namespace, page)

    async def go_on():
        for name in ("before", "during"):
            while name not in wanted:  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            if blocks_the_loop:
                write(name)
            else:
                await asyncio.get_running_loop().run_in_executor(None, write, name)

    @kopf.on.create(THINGS)
    async def leave(**_):
        tasks.append(asyncio.create_task(go_on()))

    running, task = run(), "leave (background task)"
    client.create(Thing.new("a"))
    runs_of(cluster, "leave")
    wanted.append("before")
    (record,) = runs_of(cluster, task)
    assert [(each["verb"], each["name"]) for each in record["writes"]] == [("create", "before")]

    pause(running, PauseScope(1, "things"))
    wanted.append("during")
    (held,) = eventually(lambda: running.controller()["held_tasks"])
    assert (held["name"], held["handler"]) == ("a", "leave")
    if blocks_the_loop:
        assert "ClientRevoked" in runs_of(cluster, task, 2)[1]["error"]
        assert "ClientRevoked" in repr(eventually(lambda: tasks[0].done() and tasks[0].exception()))
    assert running.controller()["held_tasks"][0]["refused"] is blocks_the_loop
    assert "during" not in [each["metadata"]["name"] for each in client.list(ConfigMap)]

    running.thread.set_pauses([])
    eventually(lambda: running.controller()["held_tasks"] == [])
    if not blocks_the_loop:
        assert runs_of(cluster, task, 2)[1]["writes"][0]["name"] == "during"


def test_a_pause_holds_the_events_of_its_own_kind_and_not_a_namesakes(cluster, client, run):
    other = Kind("other.example.com/v1", "Thing")
    definition = client.create(crd(other))
    post = []

    @kopf.on.event(THINGS)
    @kopf.on.event("things.v1.other.example.com")
    def ignore(**_):
        pass

    @kopf.timer(f"statuslesses.v1.{GROUP}", interval=0.02)
    def announce(**_):
        while post:
            metadata = {"name": "a", "namespace": cluster.namespace}
            about = {"apiVersion": post.pop(0).api_version, "kind": "Thing", "metadata": metadata}
            kopf.info(about, reason="Greeted")

    def posted():
        events = client.list(Event, cluster.namespace)
        return sorted(e["involvedObject"]["apiVersion"] for e in events if e["reason"] == "Greeted")

    @kopf.on.startup()
    def configure(settings, **_):
        settings.posting.enabled = True

    client.create(Statusless.new("a"))
    running = run()
    names = {}

    def have_started():
        listed = running.thread.snapshot()["controllers"]
        names.update(
            {each["api_version"]: each["name"] for each in listed if each["kind"] == "Thing"}
        )
        return [each["state"] for each in listed] == ["running"] * 3

    try:
        eventually(have_started)
        expected = []
        for paused, free in ((Thing, other), (other, Thing)):
            pause(running, PauseScope(1, names[paused.api_version]))
            post.extend([paused, free])
            expected = sorted([*expected, free.api_version])
            eventually(lambda expected=expected: posted() == expected)
            running.thread.set_pauses([])
            expected = sorted([*expected, paused.api_version])
            eventually(lambda expected=expected: posted() == expected)
    finally:
        running.stop()
        client.delete(definition)
        eventually(lambda: other.group not in str(client.request("GET", "/apis")))
