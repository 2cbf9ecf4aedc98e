import itertools
import time
import uuid
from datetime import UTC, datetime

import pytest

from pilothouse.diagnosis.thresholds import Thresholds
from pilothouse.testing import eventually
from tests.support.findings import QUICK, findings, raised, repeatedly, resolved
from tests.support.things import ConfigMap, Thing

CONDITION_TIME = "status.conditions[0].lastTransitionTime"


class Writer:
    """Writes `value()` into its Thing's status, or into its child, until mended."""

    def __init__(self, value, *, child=False, field=None):
        self.value, self.child, self.field, self.mended = value, child, field, False

    async def __call__(self, request, client):
        thing = await client.get(Thing, request.name, request.namespace)
        value = "steady" if self.mended else self.value()
        if self.child:
            child = ConfigMap.new(request.name, request.namespace, data={"stamp": str(value)})
            await client.apply(child, owner=thing)
        elif self.field:
            await client.patch_status(thing, {self.field: value})
        else:
            ready = {"type": "Ready", "lastTransitionTime": value}
            await client.patch_status(thing, {"conditions": [ready]})

    def setup(self, manager):
        manager.add_controller("thing", self, kind=Thing, owns=[ConfigMap])


def now():
    return datetime.now(UTC).isoformat()


@pytest.mark.parametrize(
    "value", [now, time.time, lambda: str(uuid.uuid4()), itertools.count().__next__]
)
def test_a_hot_loop_names_its_path_and_resolves(cluster, client, start, value):
    writer = Writer(value)
    client.create(Thing.new("a", spec={"other": 1}))
    running = start(writer.setup, thresholds=QUICK)

    found = raised(running, "hot-loop", f"changes {CONDITION_TIME}, which starts the next")
    assert (found["paths"], found["writers"]) == ([CONDITION_TIME], ["operator/thing"])
    assert (found["controllers"], found["objects"]) == (["thing"], [(cluster.namespace, "a")])
    assert {each["code"] for each in findings(running)} == {"hot-loop"}

    writer.mended = True
    resolved(running, "hot-loop")


def test_a_loop_through_children_is_one_finding_with_a_count(client, start):
    for name in "abc":
        client.create(Thing.new(name))
    running = start(Writer(now, child=True).setup, thresholds=QUICK)

    assert raised(running, "hot-loop", "data.stamp of its ConfigMap", count=3)["paths"] == [
        "data.stamp"
    ]


def test_a_loop_is_found_though_the_childs_own_controller_answers_each_write(client, start):
    async def parent(request, client):
        thing = await client.get(Thing, request.name, request.namespace)
        child = Thing.new("child", request.namespace, spec={"restartedAt": now()})
        await client.apply(child, owner=thing)

    async def observe(request, client):
        child = await client.get(Thing, request.name, request.namespace)
        await client.patch_status(child, {"observedGeneration": child["metadata"]["generation"]})

    client.create(Thing.new("parent", labels={"role": "parent"}))
    start(lambda m: m.add_controller("observer", observe, kind=Thing, labels="!role"), name="other")
    running = start(
        lambda m: m.add_controller("parent", parent, kind=Thing, labels="role", owns=[Thing]),
        thresholds=QUICK,
    )
    assert raised(running, "hot-loop")["paths"] == ["spec.restartedAt"]


def test_two_controllers_that_wake_each_other_are_both_found(client, start):
    def setup(manager):
        for name in ("first", "second"):
            manager.add_controller(name, Writer(now, field=name), kind=Thing)

    client.create(Thing.new("a", spec={"other": 1}))
    running = start(setup, thresholds=QUICK)
    assert raised(running, "hot-loop", "first keeps")["paths"] == ["status.first"]
    assert raised(running, "hot-loop", "second keeps")["paths"] == ["status.second"]


def test_a_hot_loop_is_slowed_loses_nothing_and_lets_an_edit_through(cluster, client, start):
    thing = client.create(Thing.new("a", spec={"other": 1}))
    thresholds = Thresholds(loop_repeats_for=0, loop_pace=3600)
    running = start(Writer(now).setup, thresholds=thresholds)
    raised(running, "hot-loop")

    (waiting,) = eventually(lambda: running.controller()["waiting"])
    assert waiting["next_at"] == pytest.approx(time.time() + 3600, abs=60)
    runs = len(cluster.reconciles)
    client.patch(thing, {"spec": {"size": 2}})
    eventually(lambda: len(cluster.reconciles) > runs)
    triggers = cluster.reconciles[runs]["triggers"]
    assert [trigger["paths"] for trigger in triggers] == [[CONDITION_TIME], ["spec.size"]]


def keeping(value):
    async def reconcile(request, client):
        thing = await client.get(Thing, request.name, request.namespace)
        await client.patch(thing, {"spec": {"size": value}})

    return reconcile


@pytest.mark.parametrize("rival_value", ["MARKER", None], ids=["changes it", "removes it"])
def test_a_fight_with_an_outsider_names_the_path_and_both_writers(client, start, rival_value):
    thing = client.create(Thing.new("a", spec={"other": 1}))
    running = start(lambda m: m.add_controller("thing", keeping(1), kind=Thing), thresholds=QUICK)

    with repeatedly(lambda: client.patch(thing, {"spec": {"size": rival_value}})):
        found = raised(running, "field-fight")
        assert not findings(running, "hot-loop")
    assert found["paths"] == ["spec.size"]
    assert set(found["writers"]) == {
        "operator/thing",
        "test" if rival_value else "an unknown writer",
    }
    assert "MARKER" not in str(found)
    resolved(running, "field-fight")


def rivals(manager):
    manager.add_controller("up", keeping(9), kind=Thing)
    manager.add_controller("down", keeping(1), kind=Thing)


def test_a_fight_between_our_own_controllers(client, start):
    client.create(Thing.new("a", spec={"other": 1}))
    client.create(Thing.new("b", spec={"other": 1}))
    running = start(rivals, thresholds=QUICK)

    found = raised(running, "field-fight", count=2)
    assert (found["writers"], found["controllers"]) == (
        ["operator/down", "operator/up"],
        ["down", "up"],
    )
    assert not findings(running, "hot-loop")


def test_a_fight_between_two_outsiders_is_seen_through_a_filter(client, start):
    async def watch_only(request, client):
        pass

    client.create(Thing.new("a", spec={"other": 1}))
    running = start(
        lambda m: m.add_controller("thing", watch_only, kind=Thing, when=lambda old, new: False),
        thresholds=QUICK,
    )
    start(rivals, name="others")

    found = raised(running, "field-fight")
    assert (found["writers"], found["controllers"]) == (["others/down", "others/up"], ["thing"])


@pytest.mark.drill
def test_as_shipped_loops_and_fights_are_found_within_30_seconds(cluster, client, start):
    def setup(manager):
        manager.add_controller("clock", Writer(now), kind=Thing, labels="role=clock")
        manager.add_controller(
            "counter", Writer(itertools.count().__next__), kind=Thing, labels="role=counter"
        )
        manager.add_controller("up", keeping(9), kind=Thing, labels="role=fight")
        manager.add_controller("down", keeping(1), kind=Thing, labels="role=fight")

    for role in ("clock", "counter", "fight"):
        client.create(Thing.new(role, labels={"role": role}))
    running = start(setup)
    eventually(lambda: len(findings(running)) == 3, timeout=30)
    assert sorted(each["code"] for each in findings(running)) == [
        "field-fight",
        "hot-loop",
        "hot-loop",
    ]

    def starts():
        return [run["started_at"] for run in cluster.reconciles if run["name"] == "clock"]

    before = len(starts())
    eventually(lambda: len(starts()) >= before + 3)
    assert starts()[before + 2] - starts()[before] >= 1.9


@pytest.mark.drill
def test_as_shipped_a_slow_loop_is_found(client, start):
    def reconcile(request, client):
        time.sleep(1.05)  # the work, which carries each run into another second
        thing = client.get(Thing, request.name, request.namespace)
        client.patch_status(thing, {"checkedAt": now()[:19]})

    client.create(Thing.new("a", spec={"other": 1}))
    running = start(lambda manager: manager.add_controller("thing", reconcile, kind=Thing))
    assert raised(running, "hot-loop", timeout=60)["paths"] == ["status.checkedAt"]
