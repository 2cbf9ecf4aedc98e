"""Lifespans, checks, and a test's clock."""

import asyncio
import threading
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta

import pytest
import requests

from pilothouse import Manager, Requeue, RetryError, now
from pilothouse.inputs.address import Address
from pilothouse.runtime import checks, lifespans
from pilothouse.testing import Cluster, eventually
from tests.support.things import ConfigMap, Thing, do_nothing, outcomes


def lifespan(events, name, *, on_enter=None, on_leave=None):
    @asynccontextmanager
    async def context(client):
        if on_enter:
            await on_enter(client)
        events.append(f"enter {name}")
        yield  # with no `finally`
        events.append(f"leave {name}")
        if on_leave:
            await on_leave(client)

    return context


async def fail(client):
    raise ConnectionError("no database")


async def hang(client):
    await asyncio.Event().wait()


def probe(running, path):
    with requests.Session() as session:
        session.trust_env = False
        port = running.thread.call(lambda runtime: runtime.metrics_port)
        response = session.get(f"http://127.0.0.1:{port}/{path}", timeout=30)
    return response.status_code, response.text


def test_lifespans_surround_controllers_and_webhooks(cluster, client):
    events = []

    async def reconcile(request, client):
        events.append("work")

    async def sign(client):
        await client.create(ConfigMap.new("left", cluster.namespace))

    def setup(manager):
        manager.add_controller("thing", reconcile, kind=Thing)
        manager.add_validator(Thing, reconcile)
        manager.add_lifespan(lifespan(events, "a", on_leave=sign))
        manager.add_lifespan(lifespan(events, "b"))

    cluster.run(setup)
    client.create(Thing.new("a"))
    cluster.settle()
    cluster.stop()

    assert events == ["enter a", "enter b", "work", "work", "leave b", "leave a"]
    assert client.get(ConfigMap, "left")


def test_one_that_fails_stops_the_start_with_its_own_error_and_the_others_are_left(cluster, client):
    events = []

    def setup(manager):
        manager.add_controller("thing", do_nothing, kind=Thing)
        manager.add_lifespan(lifespan(events, "a", on_leave=lambda client: 1 / 0))
        manager.add_lifespan(lifespan(events, "b", on_enter=fail))
        manager.add_lifespan(lifespan(events, "c"))

    client.create(Thing.new("a"))
    with pytest.raises(ConnectionError, match="no database"):
        cluster.run(setup)

    assert (events, cluster.reconciles) == (["enter a", "leave a"], [])


@pytest.mark.parametrize("trouble", [{"on_leave": fail}, {"on_leave": hang}, {"on_enter": hang}])
def test_one_that_was_entered_is_left_whatever_a_later_one_does(start, monkeypatch, trouble):
    monkeypatch.setattr(lifespans, "_LEAVE_TIMEOUT", 0.1)
    events = []

    def setup(manager):
        manager.add_lifespan(lifespan(events, "a"))
        manager.add_lifespan(lifespan(events, "b", **trouble))

    running = start(setup)
    eventually(lambda: running.thread.snapshot()["lifespans"][1]["state"] != "waiting")
    running.stop()

    assert (events[0], events[-1]) == ("enter a", "leave a")


def test_checks_join_the_probes_once_the_lifespans_are_entered(start, gate, monkeypatch):
    monkeypatch.setattr(checks, "TIMEOUT", 0.5)
    state = {"database": True, "deadlock": threading.Event()}
    state["deadlock"].set()

    async def database(client):
        if not state["database"]:
            raise ConnectionError("password hunter2")

    def setup(manager):
        manager.add_lifespan(lifespan([], "a", on_enter=lambda _: asyncio.to_thread(gate.wait)))
        manager.add_check("database", database)
        manager.add_check("deadlock", lambda: state["deadlock"].wait(), liveness=True)

    running = start(setup, metrics_listen=Address("127.0.0.1", 0))
    assert probe(running, "healthz") == (200, "ok")
    assert "[-]lifespans failed" in probe(running, "readyz")[1]
    gate.set()
    eventually(lambda: probe(running, "readyz") == (200, "ok"))

    state["database"] = False
    status, text = probe(running, "readyz")
    assert (status, "[-]database failed" in text, "hunter2" in text) == (500, True, False)
    assert probe(running, "readyz?exclude=database")[0] == probe(running, "healthz")[0] == 200

    state["deadlock"].clear()
    assert probe(running, "healthz/deadlock")[0] == 500
    assert [(each["passing"], each["detail"]) for each in running.thread.snapshot()["checks"]] == [
        (False, "ConnectionError: password hunter2"),
        (False, "It gave no answer in 0.5 s"),
    ]
    state["deadlock"].set()
    eventually(lambda: probe(running, "healthz")[0] == 200)


def test_second_registrations_are_conflicts():
    manager, context = Manager(), lifespan([], "a")
    for keys, check in ((list, dict), (list, dict), (set, list)):
        manager.add_index(Thing, "one", keys)
        manager.add_check("one", check)
        manager.add_lifespan(context)

    assert {each["code"]: each["severity"] for each in manager.registry.conflicts()} == {
        "index-name-clash": "error",
        "shared-check-name": "warning",
        "duplicate-index": "info",
        "duplicate-check": "info",
        "duplicate-lifespan": "info",
    }
    with pytest.raises(TypeError, match="add @asynccontextmanager"):
        manager.add_lifespan(context.__wrapped__)
    with pytest.raises(ValueError, match="own checks"):
        manager.add_check("ping", list)


def test_advance_moves_requeues_periods_backoff_and_now(control_plane, thing_kinds):
    async def reconcile(request, client):
        if request.name == "retry":
            raise RetryError("later", after=timedelta(hours=3))
        return Requeue(after=timedelta(hours=1)) if request.name == "requeue" else None

    with Cluster(control_plane) as cluster:
        cluster.run(lambda m: m.add_controller("thing", reconcile, kind=Thing, period=2 * 3600))
        for name in ("requeue", "period", "retry"):
            cluster.client.create(Thing.new(name))

        def runs_after(minutes):
            cluster.advance(timedelta(minutes=minutes))
            return [len(outcomes(cluster, name)) for name in ("requeue", "period", "retry")]

        assert runs_after(50) == [1, 1, 1]
        assert runs_after(10) == [2, 1, 1]
        assert runs_after(60) == [3, 2, 1]
        assert runs_after(60) == [4, 2, 2]
        assert now() - datetime.now(UTC) > timedelta(minutes=179)

    assert now() <= datetime.now(UTC)
