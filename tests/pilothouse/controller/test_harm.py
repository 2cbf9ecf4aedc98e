"""Whatever one handler does, the rest of the manager goes on."""

import asyncio
import sys
import threading

import pytest

from pilothouse import Request, Watch
from pilothouse.cache.entry import CachedObject
from pilothouse.cache.scope import Scope
from pilothouse.cache.store import Store
from pilothouse.controller import sources
from pilothouse.diagnosis.field_fight import FieldFights
from pilothouse.diagnosis.loops import HotLoops
from pilothouse.diagnosis.stuck_deletion import StuckDeletions
from pilothouse.kube.selectors import Selector
from pilothouse.testing import eventually
from tests.support.findings import raised, resolved
from tests.support.things import ConfigMap, Thing, do_nothing, outcomes


def controller(reconcile=do_nothing, **options):
    return lambda manager: manager.add_controller("thing", reconcile, kind=Thing, **options)


def test_runs_and_webhooks_go_on_while_mapping_is_under_way(cluster, client, start):
    mapped, hurry = [], threading.Event()

    def slow(obj, cache):
        hurry.wait(0.1)
        mapped.append(obj["metadata"]["name"])
        return [Request(f"for-{mapped[-1]}", cluster.namespace)]

    def setup(manager):
        controller(watches=[Watch(ConfigMap, slow)])(manager)
        manager.add_validator(Thing, do_nothing, timeout=30)

    for number in range(300):
        client.create(ConfigMap.new(f"c{number}"))
    start(setup)
    eventually(lambda: mapped)
    client.create(Thing.new("new"))
    eventually(lambda: outcomes(cluster, "new"))
    assert (len(mapped) < 300, len(cluster.admissions)) == (True, 1)
    hurry.set()
    cluster.settle()
    assert len({run["name"] for run in cluster.reconciles}) == 301


def test_a_mapper_that_falls_far_behind_gives_way_to_running_everything(
    cluster, client, start, monkeypatch
):
    monkeypatch.setattr(sources, "MAX_BACKLOG", 0)
    client.create(Thing.new("a"))
    cluster.run(controller(watches=[Watch(ConfigMap, lambda obj, cache: [])]))
    cluster.settle()
    client.create(ConfigMap.new("any"))
    cluster.settle()
    assert outcomes(cluster) == ["success"] * 2


def test_listing_a_namespace_looks_at_no_other():
    store = Store(Scope())
    for namespace in ("here", "there"):
        store.put(CachedObject(Thing.new("a", namespace)))

    class Unlistable(dict):
        keys = __iter__ = None

    store.watched = Unlistable(store.watched)
    assert [entry.key for entry in store.select("here", Selector(), None)] == [("here", "a")]


@pytest.mark.parametrize("stop", [SystemExit, KeyboardInterrupt])
def test_an_exit_in_a_gathered_task_fails_only_its_run(cluster, client, stop):
    async def child(name):
        if name == "bad":
            raise stop

    async def reconcile(request, client):
        await asyncio.gather(child(request.name))

    cluster.run(controller(reconcile))
    client.create(Thing.new("bad"))
    assert eventually(lambda: outcomes(cluster, "bad"))[0] == "error"
    client.create(Thing.new("good"))
    assert eventually(lambda: outcomes(cluster, "good")) == ["success"]


def test_a_mapper_that_raises_is_a_finding_until_its_object_maps(cluster, client, start, crashes):
    crashes.expect("The mapper to_requests failed")

    def to_requests(obj, cache):
        return [Request(obj["data"]["thing"], cluster.namespace)]

    running = start(controller(watches=[Watch(ConfigMap, to_requests)])).wait_running()
    bad = client.create(ConfigMap.new("bad"))
    client.create(ConfigMap.new("good", data={"thing": "a"}))
    eventually(lambda: outcomes(cluster, "a"))
    found = raised(running, "mapper-failing", "losing events")
    assert (found["severity"], found["objects"]) == ("error", [(cluster.namespace, "bad")])
    assert 'obj["data"]' in found["snippet"]
    client.patch(bad, {"data": {"thing": "b"}})
    resolved(running, "mapper-failing")


def test_reconcile_all_gives_a_mapper_what_it_raised_on(client, start, crashes):
    crashes.expect("ZeroDivisionError")
    divisors = [0]
    client.create(ConfigMap.new("a"))
    running = start(controller(watches=[Watch(ConfigMap, lambda *_: [] * (1 // divisors[0]))]))
    raised(running, "mapper-failing")
    divisors[0] = 1
    running.thread.reconcile_now("thing")
    resolved(running, "mapper-failing")


def test_a_filter_that_exits_lets_the_update_through(cluster, client, start, crashes):
    crashes.expect("SystemExit")
    thing = client.create(Thing.new("a"))
    running = start(controller(when=lambda old, new: sys.exit(1))).wait_running()
    cluster.settle()
    client.patch_status(thing, {"a": 1})
    eventually(lambda: len(outcomes(cluster)) == 2)
    assert raised(running, "mapper-failing", "lets those updates")["severity"] == "warning"


@pytest.mark.parametrize(
    ("detector", "method", "code"),
    [
        (StuckDeletions, "changed", "stuck-deletion"),
        (FieldFights, "changed", "field-fight"),
        (FieldFights, "findings", "field-fight"),
        (HotLoops, "triggered", "hot-loop"),
        (HotLoops, "ran", "hot-loop"),
    ],
)
def test_a_detector_that_raises_loses_no_event(
    cluster, client, start, crashes, monkeypatch, detector, method, code
):
    crashes.expect("ZeroDivisionError")
    monkeypatch.setattr(detector, method, lambda *arguments: 1 / 0)
    running = start(controller()).wait_running()
    thing = client.create(Thing.new("a"))
    eventually(lambda: len(outcomes(cluster)) == 1)
    client.patch_status(thing, {"a": 1})
    eventually(lambda: len(outcomes(cluster)) == 2)
    assert "ZeroDivisionError" in raised(running, "detector-failing", code)["snippet"]
    assert code in running.thread.snapshot()["unchecked"]


def test_a_crash_that_no_test_expects_fails_it(crashes):
    crashes.seen.append("boom")
    with pytest.raises(pytest.fail.Exception, match="boom"):
        crashes.verify()
    crashes.seen.clear()


@pytest.mark.parametrize("where", ["mapper", "task"])
def test_the_advice_fits_what_blocks_the_loop(client, start, gate, where):
    def block(*arguments):
        gate.wait(30)

    async def blocking():
        block()

    async def reconcile(request, client):
        await asyncio.gather(blocking())

    watches = [Watch(ConfigMap, block)]
    running = start(controller(reconcile, watches=watches)).wait_running()
    watchdog = running.thread.call(lambda runtime: runtime.diagnosis.watchdog)
    client.create((ConfigMap if where == "mapper" else Thing).new("a"))
    (found,) = eventually(lambda: list(watchdog.findings()))
    assert "plain `def`" not in found["fix"]
    assert ("into the reconciler" in found["fix"], "Await" in found["fix"]) == (
        where == "mapper",
        where == "task",
    )
