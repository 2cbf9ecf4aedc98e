"""`ready_condition=True`: the manager writes how each run ended to the object's status."""

import asyncio
import itertools

import pytest

from pilothouse import (
    Condition,
    Kind,
    Manager,
    Model,
    Request,
    Requeue,
    Resource,
    RetryError,
    StaleObject,
    TerminalError,
    Watch,
    generation_changed,
)
from pilothouse.inputs.errors import StartupError
from pilothouse.reports.pauses import PauseScope
from pilothouse.testing import eventually
from tests.support.things import (
    Secret,
    Statusless,
    Strict,
    Thing,
    do_nothing,
    get_thing,
    outcomes,
)

Event = Kind("v1", "Event")


def keeping_ready(reconcile, kind=Thing, **options):
    options.setdefault("backoff", (3600, 3600))
    return lambda manager: manager.add_controller(
        "thing", reconcile, kind=kind, ready_condition=True, **options
    )


def conditions(client, name="a"):
    return {each["type"]: each for each in client.get(Thing, name)["status"]["conditions"]}


def ready(client, name="a"):
    return tuple(conditions(client, name)["Ready"][key] for key in ("status", "reason", "message"))


def warnings(cluster):
    events = cluster.client.list(Event, cluster.namespace)
    return [(e["involvedObject"]["name"], e["reason"], e["message"], e["count"]) for e in events]


def is_ready_for_kubectl(cluster):
    waited = cluster.kubectl("wait", "--for=condition=Ready", "thing/a", "--timeout=0")
    assert waited.returncode == 0 or "condition not met" in waited.stderr, waited.stderr
    return waited.returncode == 0


ENDINGS = {
    "success": (None, "True", "ReconcileSucceeded", ""),
    "poll": (Requeue(60), "True", "ReconcileSucceeded", ""),
    "requeue": (Requeue(60, "A backup runs"), "False", "ReconcileWaiting", "A backup runs"),
    "retry": (RetryError("No DNS yet", after=60), "False", "ReconcileWaiting", "No DNS yet"),
    "error": (KeyError("size"), "False", "ReconcileFailed", "KeyError: 'size'"),
    "terminal": (TerminalError("Too large"), "False", "ReconcileGaveUp", "Too large"),
}


def end_as_named(request, client):
    if isinstance(ending := ENDINGS[request.name][0], Exception):
        raise ending
    return ending


async def end_as_named_async(request, client):
    return end_as_named(request, client)


@pytest.mark.parametrize("reconcile", [end_as_named, end_as_named_async])
def test_each_outcome_is_written_once_and_causes_no_run(cluster, client, reconcile):
    cluster.run(keeping_ready(reconcile), restricted=True)
    for name in ENDINGS:
        client.create(Thing.new(name, spec={}))
    cluster.settle(allow_failures=True)

    assert {name: ready(client, name) for name in ENDINGS} == {n: e[1:] for n, e in ENDINGS.items()}
    assert sorted(run["name"] for run in cluster.reconciles) == sorted(ENDINGS)
    stored = client.list(Thing, cluster.namespace)
    assert {each["status"]["observedGeneration"] for each in stored} == {1}

    cluster.reconciles.clear()
    cluster.stop()
    cluster.run(keeping_ready(reconcile), restricted=True)
    cluster.settle(allow_failures=True)

    assert [run["writes"] for run in cluster.reconciles] == [[]] * len(ENDINGS)
    assert warnings(cluster) == [
        ("error", "ReconcileFailed", "KeyError: 'size'", 1),
        ("terminal", "ReconcileGaveUp", "Too large", 1),
    ]


@pytest.mark.parametrize("ending", [lambda n: Requeue(60, f"{n} s so far"), lambda n: {}[n]])
def test_a_message_that_differs_each_time_starts_no_loop(cluster, client, ending):
    numbers = itertools.count()
    cluster.run(keeping_ready(lambda request, client: ending(next(numbers))))
    client.create(Thing.new("a"))
    cluster.settle(allow_failures=True)

    assert len(cluster.reconciles) == 1


def test_two_controllers_that_disagree_start_no_loop_and_are_a_conflict(cluster, client):
    def setup(manager):
        keeping_ready(do_nothing)(manager)
        manager.add_controller(
            "other", lambda r, c: Requeue(60, "No"), kind=Thing, ready_condition=True
        )

    cluster.run(setup)
    client.create(Thing.new("a"))
    cluster.settle()

    assert len(cluster.reconciles) <= 3  # One may hear of the other's report before its own.
    assert [each["code"] for each in cluster.conflicts] == ["shared-ready-condition"]


def test_controllers_with_different_selectors_are_no_conflict():
    manager = Manager()
    for tier in "ab":
        manager.add_controller(
            tier, do_nothing, kind=Thing, labels={"tier": tier}, ready_condition=True
        )

    assert manager.registry.conflicts() == []


def test_kubectl_wait_does_not_pass_on_an_earlier_generation(cluster, client, start, gate):
    def reconcile(request, client):
        if client.get(Thing, request.name, request.namespace)["spec"]["size"] == 2:
            seen.append(2)
            gate.wait()

    seen, running = [], start(keeping_ready(reconcile))
    thing = client.create(Thing.new("a", spec={"size": 1}))
    cluster.settle()
    assert is_ready_for_kubectl(cluster)

    client.patch(thing, {"spec": {"size": 2}})
    eventually(lambda: seen)
    assert not is_ready_for_kubectl(cluster)

    # The run for the second spec succeeds when a third is already stored.
    running.thread.set_pauses([PauseScope(1, "thing")])
    client.patch(thing, {"spec": {"size": 3}})
    gate.set()
    cluster.settle()
    assert client.get(Thing, "a")["status"]["observedGeneration"] == 2
    assert not is_ready_for_kubectl(cluster)

    running.thread.set_pauses([])
    cluster.settle()
    assert is_ready_for_kubectl(cluster)


def test_a_stale_cache_does_not_overwrite_a_later_report(cluster, client, start, proxy):
    thing = client.create(Thing.new("a", spec={"size": 1}))
    running = start(keeping_ready(do_nothing), via=proxy.config, await_pauses=True)
    eventually(lambda: running.thread.snapshot()["watches"][0]["objects"])
    proxy.hold_events()
    thing = client.set_condition(client.patch(thing, {"spec": {"size": 2}}), "Ready", False, "New")
    client.patch_status(thing, {"observedGeneration": 2})

    running.thread.set_pauses([])
    eventually(lambda: cluster.reconciles)

    assert ready(client) == ("False", "New", "")
    proxy.release_events()


@pytest.mark.parametrize("when", [None, generation_changed])
def test_the_last_report_of_an_earlier_leader_is_corrected(cluster, client, start, proxy, when):
    thing = client.set_condition(client.create(Thing.new("a")), "Ready", True, "ReconcileSucceeded")
    running = start(keeping_ready(do_nothing, when=when), via=proxy.config, await_pauses=True)
    eventually(lambda: running.thread.snapshot()["watches"][0]["objects"])
    proxy.hold_events()
    client.set_condition(thing, "Ready", False, "ReconcileFailed")
    running.thread.set_pauses([])
    (run,) = eventually(lambda: cluster.reconciles)
    assert run["writes"] == []  # Its cache still has the condition that it wants.

    proxy.release_events()
    cluster.settle()

    assert ready(client)[0] == "True"


def test_a_status_from_a_backup_is_replaced(cluster, client):
    client.patch_status(client.create(Thing.new("a")), {"observedGeneration": 7})
    cluster.run(keeping_ready(do_nothing))
    cluster.settle()

    assert client.get(Thing, "a")["status"]["observedGeneration"] == 1


def test_a_secret_is_masked_in_the_condition_and_the_event(cluster, client):
    async def reconcile(request, client):
        secret = Secret.new("key", request.namespace, stringData={"key": "hunter2"})
        await client.get_or_create(secret)
        if request.name == "a":
            raise ValueError("Cannot sign in with hunter2")
        return Requeue(60, "Trying hunter2")

    cluster.run(keeping_ready(reconcile))
    for name in "ab":  # The first run creates the Secret, and the second reads it.
        client.create(Thing.new(name))
        cluster.settle(allow_failures=True)

    assert ready(client)[2] == warnings(cluster)[0][2] == "ValueError: Cannot sign in with ***"
    assert ready(client, "b")[2] == "Trying ***"


@pytest.mark.parametrize("is_async", [False, True])
def test_a_timeout_is_reported_while_the_handler_still_hangs(cluster, client, gate, is_async):
    async def hang(request, client):
        await asyncio.Event().wait()

    cluster.run(keeping_ready(hang if is_async else lambda r, c: gate.wait(), timeout=0.05))
    client.create(Thing.new("a"))
    (run,) = eventually(lambda: cluster.reconciles)

    assert (run["outcome"], run["writes"][0]["verb"]) == ("timeout", "patch_status")
    assert ready(client)[:2] == ("False", "ReconcileFailed")
    assert "outlasted its timeout" in ready(client)[2]


def test_a_stop_and_a_write_conflict_are_not_the_objects_failure(cluster, client, start, gate):
    def reconcile(request, client):
        if not cluster.reconciles:
            raise StaleObject("It changed")
        began.append(gate)
        gate.wait()

    began, running = [], start(keeping_ready(reconcile))
    client.create(Thing.new("a"))
    eventually(lambda: began)
    running.stop(grace=0)

    assert outcomes(cluster) == ["stale", "error"]
    assert "status" not in client.get(Thing, "a")


async def with_set_condition(thing, client):
    await client.set_condition(thing, "Ready", False, "Mine")


async def with_patch_status(thing, client):
    own = {"type": "Ready", "status": "False", "reason": "Mine", "message": ""}
    await client.patch_status(thing, {"conditions": [own]})


@pytest.mark.parametrize("set_ready", [with_set_condition, with_patch_status])
def test_a_run_that_sets_ready_itself_is_left_alone(cluster, client, set_ready):
    async def reconcile(request, client):
        thing = await get_thing(request, client)
        if thing["spec"]["own"]:
            await set_ready(thing, client)

    cluster.run(keeping_ready(reconcile))
    thing = client.create(Thing.new("a", spec={"own": True}))
    cluster.assert_idempotent()
    assert ready(client) == ("False", "Mine", "")
    assert client.get(Thing, "a")["status"]["observedGeneration"] == 1

    client.patch(thing, {"spec": {"own": False}})
    cluster.settle()
    assert ready(client) == ("True", "ReconcileSucceeded", "")


def test_a_condition_that_is_only_sent_back_is_not_the_runs_own(cluster, client):
    async def reconcile(request, client):
        thing = await get_thing(request, client)
        await client.patch_status(thing, thing["status"])

    client.set_condition(client.create(Thing.new("a")), "Ready", False, "FromAnOldRelease")
    cluster.run(keeping_ready(reconcile))
    cluster.settle()

    assert ready(client)[0] == "True"


def test_an_old_true_that_is_sent_back_hides_no_failure(cluster, client):
    async def reconcile(request, client):
        thing = await get_thing(request, client)
        await client.patch_status(thing, thing["status"])
        raise TerminalError("Too large")

    old = {"type": "Ready", "status": "True", "reason": "FromAnOldRelease"}
    client.patch_status(client.create(Thing.new("a")), {"conditions": [old]})
    cluster.run(keeping_ready(reconcile))
    cluster.settle(allow_failures=True)

    assert ready(client) == ("False", "ReconcileGaveUp", "Too large")


@pytest.mark.parametrize("status", ["True", "False"])
@pytest.mark.parametrize("extra", [{}, {"observedGeneration": 1}])
@pytest.mark.parametrize("name", ["success", "terminal"])
def test_a_ready_that_the_run_builds_never_alternates(cluster, client, name, status, extra):
    async def reconcile(request, client):
        own = {"type": "Ready", "status": status, "reason": "Mine", "message": "", **extra}
        await client.patch_status(await get_thing(request, client), {"conditions": [own]})
        return end_as_named(request, client)

    cluster.run(keeping_ready(reconcile))
    client.create(Thing.new(name))
    cluster.settle(allow_failures=True)

    assert ready(client, name) == (status, "Mine", "")
    assert len(cluster.reconciles) <= 2  # The run's own write causes the second.


@pytest.mark.parametrize("status", ["True", "False"])
def test_an_old_ready_is_replaced_though_the_run_writes_other_conditions(cluster, client, status):
    async def reconcile(request, client):
        backed_up = {"type": "BackedUp", "status": "True"}
        await client.patch_status(await get_thing(request, client), {"conditions": [backed_up]})

    old = {"type": "Ready", "status": status, "reason": "FromAnOldRelease"}
    client.patch_status(client.create(Thing.new("a")), {"conditions": [old]})
    cluster.run(keeping_ready(reconcile))
    cluster.settle()

    assert ready(client) == ("True", "ReconcileSucceeded", "")


async def edit_what_was_read(thing, client):
    thing["status"]["conditions"][0]["reason"] = "Edited"
    await client.patch_status(thing, thing["status"])


async def edit_what_was_set(thing, client):
    await edit_what_was_read(await client.set_condition(thing, "Ready", True, "Mine"), client)


async def build_with_a_time(thing, client):
    built = thing["status"]["conditions"][0] | {"lastTransitionTime": "2020-01-01T00:00:00Z"}
    await client.patch_status(thing, {"conditions": [built]})


async def send_a_request(thing, client):
    path = f"/apis/{Thing.api_version}/namespaces/{thing['metadata']['namespace']}/things/a/status"
    await client.request("PATCH", path, {"status": {"conditions": []}})


@pytest.mark.parametrize(
    "write", [edit_what_was_read, edit_what_was_set, build_with_a_time, send_a_request]
)
def test_a_write_that_could_fight_over_ready_is_refused(cluster, client, write):
    async def reconcile(request, client):
        if not cluster.reconciles:
            await write(await get_thing(request, client), client)

    client.set_condition(client.create(Thing.new("a")), "Ready", False, "FromAnOldRelease")
    cluster.run(keeping_ready(reconcile))
    first = eventually(lambda: cluster.reconciles)[0]

    assert "ValueError: With ready_condition=True" in first["error"]
    assert "set_condition" in first["error"]


def test_a_filter_ends_a_fight_with_a_controller_that_drops_ready(cluster, client):
    async def drop_ready(request, client):
        await client.patch_status(await get_thing(request, client), {"conditions": []})

    def setup(manager):
        keeping_ready(do_nothing, when=generation_changed)(manager)
        manager.add_controller("other", drop_ready, kind=Thing)

    cluster.run(setup)
    client.create(Thing.new("a"))
    cluster.settle()

    assert [run["controller"] for run in cluster.reconciles].count("thing") == 1


def test_objects_that_watch_each_other_trade_no_messages(cluster, client):
    def peer(thing, cache):
        return [Request({"a": "b", "b": "a"}[thing["metadata"]["name"]], cluster.namespace)]

    async def reconcile(request, client):
        await get_thing(request, client)
        return Requeue(60, f"Run {next(numbers)}")

    numbers = itertools.count()
    for name in "ab":
        client.create(Thing.new(name))
    cluster.run(keeping_ready(reconcile, watches=[Watch(Thing, peer)]))
    cluster.settle()

    assert 3 <= len(cluster.reconciles) <= 4  # Each runs at the start, and for its peer's Ready.


def test_a_status_that_is_a_map_is_refused():
    class Loose(Resource, api_version="ready.example.com/v1"):
        status: dict[str, str] = {}

    with pytest.raises(StartupError, match=r"Loose\.status, which a map cannot hold"):
        keeping_ready(do_nothing, Loose)(Manager())


def test_a_run_that_replaces_the_other_conditions_keeps_ready(cluster, client):
    async def reconcile(request, client):
        backed_up = {"type": "BackedUp", "status": "True"}
        await client.patch_status(await get_thing(request, client), {"conditions": [backed_up]})

    cluster.run(keeping_ready(reconcile))
    client.create(Thing.new("a"))
    cluster.assert_idempotent()

    assert list(conditions(client)) == ["BackedUp", "Ready"]


def test_someone_elses_change_of_ready_is_undone(cluster, client):
    cluster.run(keeping_ready(do_nothing))
    thing = client.create(Thing.new("a"))
    cluster.settle()
    client.set_condition(thing, "Ready", False, "ReconcileSucceeded")
    cluster.settle()

    assert ready(client)[0] == "True"


@pytest.mark.parametrize("name", ["success", "requeue", "terminal"])
def test_a_status_that_cannot_be_written_is_retried(cluster, client, start, proxy, name):
    proxy.answer("PATCH .*/status", 500, times=1)
    start(keeping_ready(end_as_named, backoff=(0.01, 0.01)), via=proxy.config)
    client.create(Thing.new(name))
    cluster.settle(allow_failures=True)

    assert outcomes(cluster) == ["error", name]
    assert ("Too large" if name == "terminal" else "Injected") in cluster.reconciles[0]["error"]
    assert ready(client, name) == ENDINGS[name][1:]


@pytest.mark.parametrize(
    ("kind", "text"), [(Statusless, "has no status subresource"), (Strict, "Add status.conditions")]
)
def test_a_crd_that_cannot_hold_the_condition_is_named(cluster, client, kind, text):
    cluster.run(keeping_ready(do_nothing, kind))
    client.create(kind.new("a"))

    with pytest.raises(AssertionError, match=text):
        cluster.settle()


def test_health_gives_a_failure_once_and_forgets_it_on_success(cluster, client):
    async def reconcile(request, client):
        assert (await get_thing(request, client))["spec"]["works"]

    def reason_codes(obj):
        return [each["code"] for each in cluster.explain(obj)["reasons"]]

    cluster.run(keeping_ready(reconcile))
    thing = client.create(Thing.new("a", spec={"works": False}))
    other = client.create(Thing.new("b", spec={"works": False}))
    cluster.settle(allow_failures=True)
    # Events arrive in order, so once this one counts, the manager has seen its own too.
    client.event(other, "Odd", "It has a warning", warning=True)
    eventually(lambda: "warning-event" in reason_codes(other))
    assert reason_codes(thing) == ["run-failed"]

    client.patch(thing, {"spec": {"works": True}})
    client.delete(other)
    cluster.settle()
    assert cluster.explain(thing)["health"] == "healthy"


class Bare(Resource, api_version="ready.example.com/v1"):
    """It has no status."""


class CountedStatus(Model):
    runs: int = 0
    conditions: list[Condition] = []


class Counted(Resource, api_version="ready.example.com/v1"):
    status: CountedStatus = CountedStatus()


def test_the_crd_of_a_class_gains_the_fields_and_the_column(cluster, client):
    async def count(request, client):
        counted = await client.get(Counted, request.name, request.namespace)
        counted.status.runs = 1
        await client.patch_status(counted, counted.status)

    def setup(manager):
        keeping_ready(do_nothing, Bare)(manager)
        manager.add_controller("counted", count, kind=Counted, ready_condition=True)

    cluster.run(setup, restricted=True)
    for kind in (Bare, Counted):
        client.create(kind.new("a"))
    cluster.assert_idempotent()

    for kind in (Bare, Counted):
        assert client.get(kind, "a").to_object()["status"]["observedGeneration"] == 1
    assert cluster.kubectl("get", "bares").stdout.split()[:5] == [
        "NAME",
        "READY",
        "AGE",
        "a",
        "True",
    ]
    assert cluster.findings == []
