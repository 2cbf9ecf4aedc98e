"""A pause, or the loss of the Lease, holds all of kopf's work."""

import asyncio
import itertools
import time

import kopf
import kubernetes
import psutil

from pilothouse.reports.pauses import PauseScope
from pilothouse.runtime.election import LeaseTimings
from pilothouse.testing import eventually
from tests.support.kopf import THINGS, called, explained, runs_of
from tests.support.things import GROUP, Statusless, Thing
from tests.support.witness import assert_still, wait_for_writes


def pause(running, scope):
    eventually(lambda: running.thread.set_pauses([scope]) == {scope.id: []}, what="paused")


def test_the_api_server_counts_no_write_until_the_resume(cluster, client, run):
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


def test_a_pause_uses_up_neither_retries_nor_timeout(cluster, client, run):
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
    pause(running, PauseScope(1, "things", since=began + 60))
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


def test_a_resume_does_not_open_a_connection_for_each_object(client, run, monkeypatch):
    monkeypatch.setattr("pilothouse.kopf.passes.PATCHES_AT_ONCE", 2)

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
    for name in names:
        eventually(lambda name=name: "made" in client.get(Thing, name).get("status", {}))
    assert len(ports() - before) < 15
