"""How kopf stops, by itself and beside native controllers."""

import asyncio
import threading

import kopf

from pilothouse.kopf.registration import register
from pilothouse.kopf.runner import KopfRunner
from pilothouse.testing import eventually
from tests.support.kopf import THINGS
from tests.support.things import Thing


def test_kopf_stops_only_after_the_native_runs(client, start, registry, gate, monkeypatch):
    events, stop = [], KopfRunner.stop

    async def noting_stop(runner, deadline):
        events.append("kopf is told to stop")
        await stop(runner, deadline)

    def reconcile(request, client):
        gate.wait()
        events.append("the run ends")

    def setup(manager):
        manager.add_controller("native", reconcile, kind=Thing)
        register(manager, registry)

    monkeypatch.setattr(KopfRunner, "stop", noting_stop)
    kopf.on.event(THINGS, id="seen")(lambda **_: None)
    kopf.on.cleanup(id="clean")(lambda **_: events.append("kopf cleans up"))
    running = start(setup).wait_running("things")
    client.create(Thing.new("a"))
    eventually(lambda: running.controller("native")["running"])

    stopping = threading.Thread(target=running.stop)
    stopping.start()
    running.wait_detail("is stopping", "native")
    for _ in range(10):  # Each call lets the manager's loop turn at least once.
        running.thread.call(lambda runtime: None)
    gate.set()
    stopping.join()
    assert events == ["the run ends", "kopf is told to stop", "kopf cleans up"]


def test_a_long_handler_is_cancelled_as_under_kopf_run(cluster, client, run):
    events = []

    @kopf.on.create(THINGS)
    async def made(**_):
        events.append("begun")
        await asyncio.Event().wait()

    kopf.on.cleanup(id="clean")(lambda **_: events.append("cleaned up"))
    client.create(Thing.new("a"))
    running = run()
    eventually(lambda: events)
    running.stop(grace=3600)
    assert events == ["begun", "cleaned up"]
    (record,) = cluster.reconciles
    assert (record["outcome"], "cut short" in record["error"]) == ("error", True)


def test_a_clean_up_handler_that_fails_is_the_managers_failure(cluster, run, kopf_fails):
    @kopf.on.cleanup()
    def clean(**_):
        raise kopf.PermanentError("The lock is still held")

    running = run()
    cluster._threads.remove(running.thread)
    running.thread.stop()
    assert "The lock is still held" in str(running.thread.failure)
