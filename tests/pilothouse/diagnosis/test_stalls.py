"""Objects that fail, deletions that hang, runs that stall, and watches that cannot be had."""

import asyncio
import inspect
import time

import pytest
import yaml

from pilothouse import Kind, TerminalError, is_terminating
from pilothouse.reports.pauses import PauseScope
from pilothouse.testing import eventually
from tests.support.findings import findings, only, raised, resolved
from tests.support.things import CRD, Account, ConfigMap, Thing, crd, do_nothing

HOLD = "example.com/hold"


def controller(reconcile, **options):
    return lambda manager: manager.add_controller("thing", reconcile, kind=Thing, **options)


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"{__file__}:{first + next(n for n, line in enumerate(lines) if text in line)}"


def test_one_error_over_many_objects_is_one_finding(client, start):
    broken = [True]

    async def reconcile(request, client):
        if broken:
            raise ConnectionError(f"no database for {request.name} (try {time.time_ns()})")

    for number in range(12):
        client.create(Thing.new(f"db-{'abcdefghijkl'[number]}"))
    running = start(controller(reconcile))

    found = raised(running, "failing", "db-a and 11 more", count=12)
    assert "The next attempt is" in found["message"]
    assert "ConnectionError: no database for db-a" in found["message"]
    broken.clear()
    running.thread.reconcile_now("thing")
    resolved(running, "failing")


def test_a_terminal_error_is_a_finding_at_once_and_two_slips_are_none(cluster, client, start):
    slips = [ValueError(), ValueError()]

    async def reconcile(request, client):
        thing = await client.get(Thing, request.name, request.namespace)
        if request.name == "slips" and slips:
            assert not report().findings
            raise slips.pop()
        if thing.get("spec"):
            raise TerminalError("no such size")

    running = start(controller(reconcile))
    report = running.thread.call(lambda runtime: runtime.diagnosis.report)
    client.create(Thing.new("slips"))
    cluster.settle()
    assert [run["error"] for run in cluster.reconciles] == ["ValueError", "ValueError", ""]

    thing = client.create(Thing.new("a", spec={"size": -1}))
    raised(running, "failing", "has given up on Thing")
    client.delete(thing)
    resolved(running, "failing")


class Finalizing:
    broken = False

    async def __call__(self, request, client):
        thing = await client.get(Thing, request.name, request.namespace)
        if not is_terminating(thing):
            await client.add_finalizer(thing, HOLD)
        elif self.broken:
            raise OSError("the bucket is locked")
        else:
            await client.remove_finalizer(thing, HOLD)


def test_a_failing_clean_up_is_one_finding_and_a_finalizer_is_the_next(cluster, client, start):
    reconcile = Finalizing()
    reconcile.broken = True
    thing = client.create(Thing.new("a", metadata={"finalizers": ["example.com/theirs"]}))
    running = start(controller(reconcile))
    cluster.settle()
    client.delete(thing)

    running.clock.advance(60)
    found = only(running, "failing", "The deletion of Thing", step=10)
    assert "OSError: the bucket is locked" in found["message"]

    reconcile.broken = False
    only(running, "stuck-deletion", "finalizer example.com/theirs (added by test).", step=30)
    client.remove_finalizer(thing, "example.com/theirs")
    resolved(running, "stuck-deletion")


def test_a_deletion_held_by_a_pause_names_it(cluster, client, start):
    thing = client.create(Thing.new("a"))
    running = start(controller(Finalizing()))
    cluster.settle()
    running.thread.set_pauses([PauseScope(7, "thing")])
    client.delete(thing)

    assert raised(running, "stuck-deletion", "A pause keeps", step=10)["pauses"] == [7]
    running.thread.set_pauses([])
    resolved(running, "stuck-deletion")


def test_a_child_held_by_a_strangers_finalizer_is_found_after_a_restart(client, start):
    child = client.create(ConfigMap.new("a", metadata={"finalizers": [HOLD]}))
    client.delete(child)
    running = start(controller(do_nothing, owns=[ConfigMap]))

    found = raised(running, "stuck-deletion", f"{HOLD} (added by test)", step=30)
    assert (found["kind"], found["controllers"]) == ("ConfigMap", [])


@pytest.mark.parametrize("plain", [False, True])
def test_a_slow_run_shows_the_line_where_it_stands(client, start, gate, plain):
    def wait_plainly(request, client):
        gate.wait()

    async def wait_async(request, client):
        await asyncio.to_thread(gate.wait)

    reconcile = wait_plainly if plain else wait_async
    client.create(Thing.new("a"))
    client.create(Thing.new("b"))
    running = start(controller(reconcile))

    found = raised(
        running,
        "slow-reconcile",
        f"Its code is now at {line_of(reconcile, 'gate.wait')}.",
        count=2,
        step=600,
    )
    assert "gate.wait" in found["snippet"]
    gate.set()
    resolved(running, "slow-reconcile")


def test_runs_that_reach_one_line_by_different_ways_are_one_finding(client, start, gate):
    def wait():
        gate.wait()

    def reconcile(request, client):
        if request.name == "a":
            wait()
        wait()

    client.create(Thing.new("a"))
    client.create(Thing.new("b"))
    running = start(controller(reconcile))

    raised(
        running,
        "slow-reconcile",
        f"Its code is now at {line_of(wait, 'gate.wait')}.",
        count=2,
        step=600,
    )
    gate.set()


def test_a_run_is_judged_by_what_is_usual_for_its_controller(client, start, gate):
    running = start(controller(lambda request, client: gate.wait() and None))
    usually = running.thread.call(lambda runtime: runtime.controllers["thing"].activity.durations)
    usually.extend([600] * 5)
    client.create(Thing.new("a"))
    eventually(lambda: running.controller()["running"])
    running.clock.advance(2500)
    assert not findings(running)

    running.thread.call(lambda runtime: (usually.clear(), usually.extend([0.01] * 5)))
    raised(running, "slow-reconcile", "took at most 10 ms")


def test_a_handler_that_blocks_the_loop_is_reported_while_it_does(cluster, client, start, gate):
    async def reconcile(request, client):
        gate.wait()

    running = start(controller(reconcile)).wait_running()
    watchdog = running.thread.call(lambda runtime: runtime.diagnosis.watchdog)
    activity = running.thread.call(lambda runtime: runtime.controllers["thing"].activity)
    activity.fixes = {"slow-reconcile": "Advice for a slow run, as a kopf controller has."}
    client.create(Thing.new("a"))
    eventually(lambda: watchdog.blocked)

    found = raised(
        running, "slow-reconcile", f"blocks the event loop at {line_of(reconcile, 'gate.wait')}"
    )
    assert (found["controllers"], found["objects"]) == (["thing"], [(cluster.namespace, "a")])
    assert "asyncio.to_thread" in found["fix"]
    gate.set()
    resolved(running, "slow-reconcile")


def test_a_refused_watch_gives_a_rule_that_mends_it(cluster, start):
    account = Account(cluster)
    running = start(controller(do_nothing), via=account.config)

    found = raised(running, "watch-failing", 'cannot list resource "things"')
    assert f"a Role in {cluster.namespace}" in found["fix"]
    (rule,) = yaml.safe_load(found["snippet"])
    account.grant_rule(rule)
    resolved(running, "watch-failing")
    running.wait_running()


def test_a_missing_crd_is_named(cluster, client, start):
    Late = Kind(f"{cluster.namespace}.example.com/v1", "Late")
    running = start(lambda m: m.add_controller("late", do_nothing, kind=Late))

    found = raised(running, "watch-failing", "does not serve Late")
    assert (found["kind"], found["controllers"]) == ("Late", ["late"])
    client.create(crd(Late))
    resolved(running, "watch-failing")
    client.delete(CRD.new(f"lates.{Late.group}"))


def test_a_dead_connection_is_one_finding_for_all_kinds(start, proxy):
    running = start(controller(do_nothing, owns=[ConfigMap]), via=proxy.config)
    running.wait_running()
    proxy.hang_up("GET")
    proxy.cut_watches()

    raised(running, "watch-failing", "ConfigMap (v1) and Thing (test.example.com/v1). Cannot reach")
    proxy.mend()
    resolved(running, "watch-failing")
