"""A stuck deletion is blamed only on what kopf's finalizer is waiting for."""

import threading

import kopf

from pilothouse.reports.pauses import PauseScope
from pilothouse.testing import eventually
from tests.support.findings import findings, raised
from tests.support.kopf import STRICTS, THINGS, runs_of
from tests.support.things import Thing


def delete_once_held(client, name):
    eventually(lambda: client.get(Thing, name)["metadata"].get("finalizers"))
    client.delete(Thing.new(name))


def test_only_the_delete_handler_that_kopf_will_retry_is_blamed(cluster, client, run):
    @kopf.on.create(THINGS)
    def install(**_):
        raise kopf.PermanentError("no such version")

    @kopf.on.event(THINGS)
    def audit(**_):
        raise ValueError("no audit log")

    @kopf.on.delete(THINGS)
    def notify(**_):
        raise kopf.PermanentError("no mail server")

    @kopf.on.delete(THINGS)
    def drop_bucket(**_):
        raise ValueError("the bucket is not empty")

    kopf.on.delete(STRICTS)(lambda **_: None)
    running = run()
    client.create(Thing.new("a"))
    runs_of(cluster, "install")
    delete_once_held(client, "a")
    runs_of(cluster, "drop_bucket")

    found = raised(running, "stuck-deletion", step=10)
    assert found["message"].endswith("things: drop_bucket: ValueError: the bucket is not empty")
    assert found["controllers"] == ["things"]

    # Once that failure is a finding of its own, it alone tells of the deletion.
    found = raised(running, "failing", "The deletion of Thing", step=30)
    assert "the bucket is not empty" in found["message"]
    eventually(lambda: sum("deletion" in each["message"] for each in findings(running)) == 1)


def test_beside_a_failing_handler_another_is_blamed_only_if_it_runs_for_long(cluster, client, run):
    release, has_begun = threading.Event(), threading.Event()

    @kopf.on.event(THINGS, labels={"audit": "yes"})
    def audit(**_):
        has_begun.set()
        release.wait(30)

    @kopf.on.delete(THINGS)
    def drop_bucket(**_):
        raise ValueError("the bucket is not empty")

    running = run()
    thing = client.create(Thing.new("a"))
    delete_once_held(client, "a")
    raised(running, "failing", "The deletion of Thing", step=30)
    try:
        client.patch(thing, {"metadata": {"labels": {"audit": "yes"}}})
        assert has_begun.wait(30)
        assert findings(running, "stuck-deletion") == []
        raised(running, "stuck-deletion", "The handler `audit` is still running.", step=10)
    finally:
        release.set()


def test_a_daemon_that_does_not_stop_and_a_handler_that_hangs_are_named(cluster, client, run):
    release, has_begun = threading.Event(), threading.Semaphore(0)

    def hang(**_):
        has_begun.release()
        release.wait(30)

    kopf.daemon(THINGS, id="tail", labels={"case": "daemon"})(hang)
    kopf.on.delete(THINGS, id="drain", labels={"case": "handler"})(hang)

    @kopf.on.delete(THINGS, labels={"case": "daemon"})
    def notify(**_):
        raise kopf.PermanentError("no mail server")

    running = run()
    try:
        for case in ("daemon", "handler"):
            client.create(Thing.new(case, labels={"case": case}))
            delete_once_held(client, case)
            assert has_begun.acquire(timeout=10)
        runs_of(cluster, "notify")
        daemon = raised(running, "stuck-deletion", "/daemon has waited", step=100, count=1)
        handler = raised(running, "stuck-deletion", "/handler has waited", step=100, count=1)
    finally:
        release.set()
    assert daemon["message"].endswith("The daemon `tail` was asked to stop, and is still running.")
    assert "cancellation_timeout" in daemon["fix"]
    assert handler["message"].endswith("The handler `drain` is still running.")


def test_a_timer_and_a_daemon_that_do_not_stop_both_get_their_advice(cluster, client, run):
    release, has_begun = threading.Event(), threading.Semaphore(0)

    def hang(**_):
        has_begun.release()
        release.wait(30)

    kopf.timer(THINGS, id="poll", interval=60)(hang)
    kopf.daemon(THINGS, id="tail")(lambda **_: hang())
    running = run()
    try:
        client.create(Thing.new("a"))
        assert has_begun.acquire(timeout=10)
        assert has_begun.acquire(timeout=10)
        delete_once_held(client, "a")
        found = raised(running, "stuck-deletion", "The daemon `tail` was asked to stop", step=100)
    finally:
        release.set()
    assert "The timer `poll` was asked to stop" in found["message"]
    assert "cancellation_timeout" in found["fix"]
    assert "Give the call that the handler is waiting on a timeout." in found["fix"]
    runs_of(cluster, "poll")  # Both must have ended before kopf is stopped.
    runs_of(cluster, "tail")


def test_no_handler_or_pause_is_blamed_for_another_partys_finalizer(cluster, client, run):
    @kopf.on.delete(THINGS)
    def notify(**_):
        raise kopf.PermanentError("no mail server")

    def finalizers():
        return client.get(Thing, "a")["metadata"]["finalizers"]

    running = run()
    client.create(Thing.new("a", metadata={"finalizers": ["backup.example.com/keep"]}))
    eventually(lambda: len(finalizers()) == 2)
    client.delete(Thing.new("a"))
    eventually(lambda: len(finalizers()) == 1)
    running.thread.set_pauses([PauseScope(1, "things")])

    found = raised(running, "stuck-deletion", "backup.example.com/keep", step=20)
    assert "no mail server" not in found["message"]
    assert found["pauses"] == []
    assert found["fix"].startswith("Check that whoever added the finalizer is running")
