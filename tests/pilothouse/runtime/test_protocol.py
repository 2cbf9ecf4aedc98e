"""A new kind of controller needs only the `Controller` protocol."""

import asyncio

import pytest

from pilothouse.controller.protocol import Controller, Explanation
from pilothouse.reports.explanations import answer
from pilothouse.reports.pauses import PauseScope
from pilothouse.reports.requests import Queued
from pilothouse.runtime import runtime
from pilothouse.runtime.controllers import ControllerList
from pilothouse.runtime.kinds import make_controllers
from pilothouse.testing import eventually
from tests.support.kopf import explained
from tests.support.things import Thing

BUSY = {"namespace": "", "name": "a", "started_at": 1}


class Minimal(Controller):
    def __init__(self, name):
        self.name, self.pauses, self.blocker = name, None, None

    def add_status(self, snapshot):
        snapshot["gates"][self.name] = self.blocker is None

    def set_blocker(self, blocker):
        self.blocker = blocker

    def apply_pauses(self, pauses):
        self.pauses = pauses
        return {pause.id: [BUSY] for pause in pauses}

    def reconcile_now(self, namespace, name):
        return Queued(1)


class Capable(Minimal):
    supports_pause = supports_reconcile_now = True


def test_a_controller_gets_only_its_own_pauses_and_only_what_it_supports():
    controllers, minimal, capable = ControllerList(), Minimal("minimal"), Capable("capable")
    controllers.add(minimal)
    controllers.add(capable)
    pauses = [PauseScope(1, "minimal"), PauseScope(2, "capable"), PauseScope(3, "unknown")]
    assert controllers.apply_pauses(pauses) == {1: [], 2: [BUSY], 3: []}
    assert (minimal.pauses, capable.pauses) == (None, [pauses[1]])
    assert controllers.reconcile_now("capable", "", "") == Queued(1)
    assert "does not support Reconcile now" in controllers.reconcile_now("minimal", "", "").detail
    assert "has no controller unknown" in controllers.reconcile_now("unknown", "", "").detail


def test_a_controller_that_is_added_later_gets_the_orders_given_so_far():
    controllers, late = ControllerList(), Capable("late")
    controllers.apply_pauses([PauseScope(1, "late")])
    controllers.add(late)
    assert (late.pauses, str(late.blocker)) == ([PauseScope(1, "late")], "Starting")


@pytest.fixture
def start_with(start, monkeypatch):
    def start_with(controller):
        monkeypatch.setattr(
            runtime, "make_controllers", lambda *given: [*make_controllers(*given), controller]
        )
        return start(lambda manager: None)

    return start_with


def test_the_runtime_starts_reports_explains_and_stops_a_new_kind(cluster, start_with):
    calls = []

    class Custom(Minimal):
        async def start(self):
            calls.append("start")
            try:
                await asyncio.Event().wait()
            finally:
                calls.append("cancelled")

        async def stop(self, deadline):
            calls.append("stop")

        def explain(self, lookup):
            return Explanation(answer(self.name, "idle", f"It knows {lookup.key[1]}."))

    running = start_with(Custom("custom"))
    eventually(lambda: running.thread.snapshot()["gates"]["custom"])
    running.thread.call(lambda runtime: runtime.connection.api.discovery.asked.add(Thing))
    assert explained(running, cluster, "a", "idle")["message"] == "It knows a."
    running.stop()
    assert calls == ["start", "stop", "cancelled"]


def test_a_controller_that_raises_stops_the_manager(start_with):
    may_fail = asyncio.Event()

    class Broken(Minimal):
        async def start(self):
            await may_fail.wait()
            raise RuntimeError("broken")

    running = start_with(Broken("broken"))
    running.thread.call(lambda runtime: may_fail.set())
    assert str(eventually(lambda: running.thread.failure)) == "broken"
    running.stop()
