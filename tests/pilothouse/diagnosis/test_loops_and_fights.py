import re
import secrets
from datetime import UTC, datetime

import pytest

from pilothouse import Requeue, RetryError
from tests.support.findings import findings, raised, repeatedly, resolved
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


def test_a_hot_loop_names_its_path_and_resolves(cluster, client, start):
    writer = Writer(now)
    client.create(Thing.new("a", spec={"other": 1}))
    running = start(writer.setup)

    found = raised(running, "hot-loop", f"changes {CONDITION_TIME}, which starts the next")
    assert (found["paths"], found["writers"]) == ([CONDITION_TIME], ["operator/thing"])
    assert (found["controllers"], found["objects"]) == (["thing"], [(cluster.namespace, "a")])
    assert {each["code"] for each in findings(running)} == {"hot-loop"}

    writer.mended = True
    resolved(running, "hot-loop")


def test_a_loop_through_children_is_one_finding_with_a_count(client, start):
    for name in "abc":
        client.create(Thing.new(name))
    running = start(Writer(now, child=True).setup)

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
    )
    assert raised(running, "hot-loop")["paths"] == ["spec.restartedAt"]


def test_two_controllers_that_wake_each_other_are_both_found(client, start):
    def setup(manager):
        for name in ("first", "second"):
            manager.add_controller(name, Writer(now, field=name), kind=Thing)

    client.create(Thing.new("a", spec={"other": 1}))
    running = start(setup)
    assert raised(running, "hot-loop", "first keeps")["paths"] == ["status.first"]
    assert raised(running, "hot-loop", "second keeps")["paths"] == ["status.second"]


def test_a_child_that_gets_a_random_value_in_every_run(client, start):
    client.create(Thing.new("a"))
    running = start(Writer(secrets.token_hex, child=True).setup)
    assert raised(running, "hot-loop")["paths"] == ["data.stamp"]


@pytest.mark.parametrize("how", ["Requeue", "RetryError", "period"])
def test_spinning_is_named_with_its_rate_and_resolves(cluster, client, faulty, how):
    async def reconcile(request, client):
        thing = await client.get(Thing, request.name, request.namespace)
        if thing.get("spec"):
            return Requeue(after=60)
        if how == "RetryError":
            raise RetryError("not yet", after=0)
        return Requeue(after=0) if how == "Requeue" else None

    running = faulty(reconcile, period=0.001)
    thing = client.create(Thing.new("a"))
    found = raised(running, "spinning")
    assert found["objects"] == [(cluster.namespace, "a")]
    assert re.search(r"made [\d,.]+ runs a second", found["message"])

    client.patch(thing, {"spec": {"mended": True}})
    resolved(running, "spinning")


def keeping(value):
    async def reconcile(request, client):
        thing = await client.get(Thing, request.name, request.namespace)
        await client.patch(thing, {"spec": {"size": value}})

    return reconcile


@pytest.mark.parametrize("rival_value", ["MARKER", None], ids=["changes it", "removes it"])
def test_a_fight_with_an_outsider_names_the_path_and_both_writers(client, start, rival_value):
    thing = client.create(Thing.new("a", spec={"other": 1}))
    running = start(lambda m: m.add_controller("thing", keeping(1), kind=Thing))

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
    running = start(rivals)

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
    )
    start(rivals, name="others")

    found = raised(running, "field-fight")
    assert (found["writers"], found["controllers"]) == (["others/down", "others/up"], ["thing"])
