"""`on_delete`: the manager keeps a finalizer, and calls the function before it removes that."""

import asyncio

import pytest

from pilothouse import Manager, Model, Requeue, Resource, generation_changed, is_terminating
from pilothouse.reports.pauses import PauseScope
from pilothouse.testing import eventually
from tests.support.command import Command
from tests.support.things import GROUP, ConfigMap, NoErrors, Thing, do_nothing, get_thing, outcomes

FINALIZER = "operator.pilothouse/thing"
OTHER = "example.com/other"
PAUSE = [PauseScope(1, "thing")]


class Calls(list):
    """An operator that notes its calls. `endings` are what `on_delete` returns or raises."""

    def __init__(self, *endings, **options):
        self.endings, self.options = list(endings), options

    async def reconcile(self, request, client):
        thing = await get_thing(request, client)
        assert self.options.get("finalizer", FINALIZER) in thing["metadata"]["finalizers"]
        if ("reconcile", request.name) not in self:
            self.append(("reconcile", request.name))

    def on_delete(self, obj, client):
        self.append(("on_delete", obj["metadata"]["name"]))
        if isinstance(ending := self.endings.pop(0) if self.endings else None, Exception):
            raise ending
        return ending

    def setup(self, manager):
        options = {"on_delete": self.on_delete, **self.options}
        manager.add_controller("thing", self.reconcile, kind=Thing, **options)


def finalizers(cluster):
    things = cluster.client.list(Thing, cluster.namespace)
    return {each["metadata"]["name"]: each["metadata"].get("finalizers", []) for each in things}


def test_the_finalizer_comes_before_the_first_run_and_goes_after_the_clean_up(cluster, client):
    async def reconcile(request, client):
        held.append((await client.get(Thing, "a", request.namespace, live=True))["metadata"])

    async def on_delete(thing, client):
        await client.create(ConfigMap.new("farewell", cluster.namespace, data=thing["spec"]))

    def setup(manager):
        manager.add_controller(
            "thing", reconcile, kind=Thing, on_delete=on_delete, ready_condition=True
        )
        manager.allow(ConfigMap, "create")

    held = []
    cluster.run(setup, restricted=True)
    thing = client.create(Thing.new("a", spec={"text": "Goodbye"}))
    cluster.settle()
    client.delete(thing)
    cluster.settle()

    assert {(*each["finalizers"], "deletionTimestamp" in each) for each in held} == {
        (FINALIZER, False)
    }
    assert client.get(ConfigMap, "farewell")["data"] == {"text": "Goodbye"}
    assert finalizers(cluster) == {}
    assert all(write["status"] < 300 for run in cluster.reconciles for write in run["writes"])


def test_the_finalizer_stays_until_the_function_returns_none(cluster, client):
    endings = ConnectionError("DNS is down"), Requeue(60, "Draining"), Requeue(60), False
    calls = Calls(*endings, backoff=(60, 60), ready_condition=True)
    cluster.run(calls.setup)
    thing = client.create(Thing.new("a", metadata={"finalizers": [OTHER]}))
    cluster.settle()
    client.delete(thing)
    cluster.settle(allow_failures=True)

    reasons = []
    for _ in endings:
        assert finalizers(cluster) == {"a": [OTHER, FINALIZER]}
        reasons.append(client.get(Thing, "a")["status"]["conditions"][0]["reason"])
        cluster.advance(60, allow_failures=True)

    assert reasons == [f"Reconcile{each}" for each in ("Failed", "Waiting", "Deleting", "Failed")]
    assert finalizers(cluster) == {"a": [OTHER]}
    client.patch(thing, {"metadata": {"labels": {"edited": "later"}}})
    client.remove_finalizer(thing, OTHER)
    cluster.settle()
    assert calls.count(("on_delete", "a")) == len(endings) + 1


def test_a_clean_up_that_outlasts_its_timeout_keeps_the_finalizer(cluster, client, gate):
    def hang(thing, client):
        gate.wait()

    cluster.run(Calls(on_delete=hang, timeout=2, backoff=(60, 60)).setup)
    thing = client.create(Thing.new("a"))
    cluster.settle()
    client.delete(thing)
    eventually(lambda: "timeout" in outcomes(cluster))
    gate.set()
    cluster.settle(allow_failures=True)

    assert "gate.wait()" in cluster.reconciles[-1]["traceback"]
    assert finalizers(cluster) == {"a": [FINALIZER]}


KILLED = """
import pathlib, threading
from pilothouse import Kind

def on_delete(thing, client):
    pathlib.Path("began").touch()
    threading.Event().wait()

def setup(manager):
    kind = Kind("test.example.com/v1", "Thing")
    manager.add_controller("thing", lambda request, client: None, kind=kind, on_delete=on_delete)
"""


def test_a_clean_up_that_is_killed_runs_again(cluster, client, tmp_path):
    (tmp_path / "things.py").write_text(KILLED)
    thing = client.create(Thing.new("a"))
    options = "--name=operator", f"--kubeconfig={cluster.kubeconfig}", f"-n={cluster.namespace}"
    with Command(tmp_path, "run", "things.py", "--no-dashboard", *options) as manager:
        eventually(lambda: finalizers(cluster)["a"], timeout=60)
        client.delete(thing)
        eventually((tmp_path / "began").exists)
        manager.process.kill()
    assert finalizers(cluster) == {"a": [FINALIZER]}

    cluster.run((calls := Calls()).setup)
    cluster.settle()

    assert (calls, finalizers(cluster)) == ([("on_delete", "a")], {})


def test_a_pause_holds_the_deletion_until_the_resume(cluster, client, start):
    running = start((calls := Calls()).setup)
    thing = client.create(Thing.new("a"))
    cluster.settle()
    running.thread.set_pauses(PAUSE)
    client.delete(thing)
    cluster.settle()
    assert (calls, finalizers(cluster)) == ([("reconcile", "a")], {"a": [FINALIZER]})

    running.thread.set_pauses([])
    cluster.settle()
    assert (calls[1:], finalizers(cluster)) == ([("on_delete", "a")], {})


@pytest.mark.parametrize("held_by", [[], [OTHER]])
@pytest.mark.parametrize("options", [{}, {"labels": "tier"}, {"where": lambda thing: True}])
def test_a_deletion_before_the_first_run_is_cleaned_up(cluster, client, start, held_by, options):
    running = start((calls := Calls(OSError("Once"), **options)).setup).wait_running()
    running.thread.set_pauses(PAUSE)
    thing = Thing.new("a", labels={"tier": "web"}, metadata={"finalizers": held_by})
    client.delete(client.create(thing))
    cluster.settle()

    running.thread.set_pauses([])
    cluster.settle()
    client.remove_finalizer(thing, OTHER)
    cluster.settle()

    assert calls == [("on_delete", "a")] * 2


def test_a_deletion_that_the_cache_has_not_seen_keeps_the_reconciler_from_running(
    cluster, client, start, proxy
):
    running = start((calls := Calls()).setup, via=proxy.config).wait_running()
    running.thread.set_pauses(PAUSE)
    thing = client.create(Thing.new("a"))
    cluster.settle()
    proxy.hold_events()
    client.delete(thing)
    running.thread.set_pauses([])
    eventually(lambda: outcomes(cluster) == ["gone"])
    proxy.release_events()
    cluster.settle()

    assert calls == [("on_delete", "a")]


def test_no_clean_up_touches_the_name_of_a_newer_object(cluster, client, start):
    running = start((calls := Calls()).setup).wait_running()
    running.thread.set_pauses(PAUSE)
    client.delete(client.create(Thing.new("a")))
    client.create(Thing.new("a"))
    cluster.settle()
    running.thread.set_pauses([])
    cluster.settle()

    assert calls == [("reconcile", "a")]


def test_removing_the_finalizer_by_hand_skips_the_clean_up(cluster, client, start):
    thing = client.create(Thing.new("a", metadata={"finalizers": [FINALIZER]}))
    running = start((calls := Calls()).setup, await_pauses=True)
    running.thread.set_pauses(PAUSE)
    running.wait_running()
    client.delete(client.remove_finalizer(thing, FINALIZER))
    cluster.settle()
    running.thread.set_pauses([])
    cluster.settle()

    assert (calls, outcomes(cluster)) == ([], ["gone"])


@pytest.mark.parametrize("while_stopped", [False, True])
@pytest.mark.parametrize(
    "selection", [{"labels": "tier"}, {"where": lambda thing: "labels" in thing["metadata"]}]
)
def test_an_object_that_leaves_the_selector_is_cleaned_up(
    cluster, client, selection, while_stopped
):
    calls = Calls(Requeue(60), **selection)
    cluster.run(calls.setup, restricted=True)
    left, _ = (client.create(Thing.new(name, labels={"tier": "web"})) for name in ("left", "kept"))
    client.create(Thing.new("foreign", metadata={"finalizers": [OTHER]}))
    cluster.settle()
    if while_stopped:
        cluster.stop()
    client.patch(left, {"metadata": {"labels": None}})
    if while_stopped:
        cluster.run(calls.setup, restricted=True)
    cluster.advance(60)

    assert calls[2:] == [("on_delete", "left")] * 2
    assert finalizers(cluster) == {"foreign": [OTHER], "kept": [FINALIZER], "left": []}


def test_an_object_outside_a_new_field_selector_is_cleaned_up(cluster, client):
    for name in "ab":
        client.create(Thing.new(name, metadata={"finalizers": [FINALIZER]}))
    cluster.run((calls := Calls(fields="metadata.name=a")).setup, restricted=True)
    cluster.settle()

    assert sorted(calls) == [("on_delete", "b"), ("reconcile", "a")]


def test_a_where_that_raises_cleans_up_nothing_until_the_deletion(cluster, client, crashes):
    crashes.expect("The selector <lambda> failed")
    calls = Calls(where=lambda thing: thing["spec"]["mine"], backoff=(60, 60))
    cluster.run(calls.setup)
    thing = client.create(Thing.new("a", spec={"mine": True}))
    cluster.settle()
    client.patch(thing, {"spec": {"mine": None}})
    with pytest.raises(AssertionError, match="KeyError: 'mine'"):
        cluster.settle()
    assert (calls, finalizers(cluster)) == ([("reconcile", "a")], {"a": [FINALIZER]})

    client.delete(thing)
    cluster.advance(60)
    assert (calls[1:], finalizers(cluster)) == ([("on_delete", "a")], {})


def test_a_lost_finalizer_comes_back_whatever_the_filter(cluster, client):
    cluster.run(Calls(when=generation_changed).setup)
    thing = client.create(Thing.new("a"))
    cluster.settle()
    client.patch(thing, {"metadata": {"finalizers": None}})
    cluster.settle()

    assert finalizers(cluster) == {"a": [FINALIZER]}


def test_the_filter_still_drops_the_loss_of_another_finalizer(cluster, client):
    cluster.run(Calls(when=generation_changed).setup)
    thing = client.create(Thing.new("a", metadata={"finalizers": [OTHER]}))
    cluster.settle()
    client.remove_finalizer(thing, OTHER)
    cluster.settle()

    assert len(cluster.reconciles) == 1


def raise_what_is_false(thing, client):
    raise NoErrors


def create_a_child(thing, client):
    client.create(ConfigMap.new("backup", thing["metadata"]["namespace"]), owner=thing)


async def create_a_child_in_a_task(thing, client):
    child = ConfigMap.new("backup", thing["metadata"]["namespace"])
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(client.create(child, owner=thing))


@pytest.mark.parametrize(
    ("on_delete", "error"),
    [
        (raise_what_is_false, "NoErrors"),
        (create_a_child, "leave out owner="),
        (create_a_child_in_a_task, "leave out owner="),
    ],
)
def test_no_failure_of_a_clean_up_goes_unreported(cluster, client, on_delete, error):
    cluster.run(Calls(on_delete=on_delete, backoff=(60, 60)).setup)
    thing = client.create(Thing.new("a"))
    cluster.settle()
    client.delete(thing)

    with pytest.raises(AssertionError, match=error):
        cluster.settle()
    assert finalizers(cluster) == {"a": [FINALIZER]}


def test_an_object_that_was_cleaned_up_is_no_longer_ready(cluster, client):
    cluster.run(Calls(labels="tier", ready_condition=True).setup, restricted=True)
    things = [client.create(Thing.new(name, labels={"tier": "web"})) for name in ("left", "taken")]
    cluster.settle()
    cluster.stop()
    client.set_condition(things[1], "Ready", True, "FromItsNewController")
    for thing in things:
        client.patch(thing, {"metadata": {"labels": None}})
    cluster.run(Calls(labels="tier", ready_condition=True).setup, restricted=True)
    cluster.settle()

    left, taken = (each["status"]["conditions"] for each in client.list(Thing, cluster.namespace))
    assert (left, [each["reason"] for each in taken]) == ([], ["FromItsNewController"])


@pytest.mark.parametrize(("code", "kept"), [(403, ["Ready"]), (500, [])])
def test_a_failure_to_remove_ready_is_retried_unless_it_is_a_refusal(
    cluster, client, start, proxy, code, kept
):
    start((calls := Calls(labels="tier", ready_condition=True)).setup, via=proxy.config)
    thing = client.create(Thing.new("a", labels={"tier": "web"}))
    cluster.settle()
    proxy.answer("PATCH .*/status", code, times=1)
    client.patch(thing, {"metadata": {"labels": None}})
    cluster.settle()

    assert (calls[1:], finalizers(cluster)) == ([("on_delete", "a")], {"a": []})
    assert [each["type"] for each in client.get(Thing, "a")["status"]["conditions"]] == kept


def test_a_finalizer_that_was_written_by_hand_is_taken_over(cluster, client):
    client.delete(client.create(Thing.new("old", metadata={"finalizers": [OTHER]})))
    client.create(Thing.new("new"))
    cluster.run(Calls(finalizer=OTHER).setup)
    cluster.settle()

    assert finalizers(cluster) == {"new": [OTHER]}


class Spec(Model):
    size: int


class TypedThing(Resource, api_version=f"{GROUP}/v1", kind="Thing", crd=False):
    spec: Spec


def test_a_class_gets_an_instance_even_of_an_object_that_does_not_fit(cluster, client):
    async def on_delete(thing, client):
        seen.append((type(thing), thing.spec.size, is_terminating(thing)))

    seen = []
    cluster.run(
        lambda m: m.add_controller("thing", do_nothing, kind=TypedThing, on_delete=on_delete)
    )
    thing = client.create(Thing.new("a", spec={"size": "large"}))
    cluster.settle()
    client.delete(thing)
    cluster.settle()

    assert (seen, finalizers(cluster)) == ([(TypedThing, "large", True)], {})


def test_two_controllers_cannot_share_a_finalizer():
    manager = Manager()
    options = {"kind": Thing, "on_delete": do_nothing, "finalizer": OTHER}
    manager.add_controller("first", do_nothing, **options)

    with pytest.raises(ValueError, match=f"first has the finalizer {OTHER} too"):
        manager.add_controller("second", do_nothing, **options)
