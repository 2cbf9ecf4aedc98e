"""One cause is one finding, and it keeps its key while objects and controllers come and go."""

import asyncio
import socket
from contextlib import suppress

import pytest
import yaml

from pilothouse import Forbidden, Kind
from pilothouse.controller.streaks import FailureStreak, extend
from pilothouse.diagnosis.failing import Failing
from pilothouse.diagnosis.limits import within_limits
from pilothouse.reports.findings import MAX_OBJECTS_IN_ALL, groups_of
from pilothouse.testing import eventually
from tests.support.findings import findings, only, raised, resolved
from tests.support.scripts import Script
from tests.support.things import Account, ConfigMap, Thing, get_thing

Secret = Kind("v1", "Secret")


def fail(script, origin, signature="", *, controller="thing", name="a", times=3, error=None):
    """Fail an object's runs, 5 s apart. Return the findings after the last."""
    streaks, key = script.controllers[controller].streaks, ("default", name)
    for _ in range(times):
        now = script.clock.now()
        run = FailureStreak(1, now, "error", error or origin, origin, now, signature=signature)
        streaks[key] = extend(streaks.get(key), run)
        script.clock.advance(5)
    return script.findings()


@pytest.mark.parametrize(
    ("one", "other", "count"),
    [
        (("a.py:1", "host a"), ("a.py:1", "host b"), 1),
        (("a.py:1", "host a"), ("b.py:2", "host a"), 1),
        (("a.py:1", "host a"), ("b.py:2", "host b"), 2),
        (("a.py:1", ""), ("b.py:2", ""), 2),
        (("TimeoutError", "a.py:1"), ("TimeoutError", "a.py:1"), 1),
        (("TimeoutError", "a.py:1"), ("TimeoutError", "b.py:2"), 2),
    ],
    ids=["one line", "one address", "two addresses", "two bugs", "one hang", "two hangs"],
)
def test_failures_of_two_controllers(one, other, count):
    script = Script(Failing)
    fail(script, *one)
    assert len(fail(script, *other, controller="other")) == count


def test_the_key_stays_while_controllers_join_and_leave_and_errors_drift():
    script = Script(Failing)
    (first,) = fail(script, "m.py:1", "down")
    (joined,) = fail(script, "a.py:1", "down", controller="other")
    (drifted,) = fail(script, "a.py:1", "still down", controller="other")
    script.controller.streaks.clear()
    (left,) = script.findings()
    assert {each["key"] for each in (joined, drifted, left)} == {first["key"]}
    assert (joined["controllers"], joined["count"]) == (["other", "thing"], 1)
    assert left["controllers"] == ["other"]


def test_a_new_error_has_its_own_start_and_the_object_is_never_without_a_finding():
    script = Script(Failing)
    (old,) = fail(script, "a.py:1", times=20)
    changed_at = script.clock.now()
    (meanwhile,) = fail(script, "b.py:2", times=2)
    (new,) = fail(script, "b.py:2", times=1)
    assert meanwhile["key"] == old["key"] != new["key"]
    assert "The latest error was: b.py:2" in meanwhile["message"]
    assert new["since"] == changed_at
    assert "has failed 3 times in a row" in new["message"]
    assert set(new["fingerprints"]).isdisjoint(meanwhile["fingerprints"])


def test_an_object_that_alternates_keeps_its_finding_across_a_restart_too():
    def play(lines):
        script = Script(Failing)
        return [each for line in lines for each in fail(script, f"a.py:{line}", times=1)]

    before, after = play("121221222221112121"), play("2121")
    assert len({each["key"] for each in before}) == 1
    assert set(before[-1]["fingerprints"]) & set(after[0]["fingerprints"])


def test_a_deploy_that_only_moves_the_line_leaves_a_fingerprint():
    (old,), (new,) = (fail(Script(Failing), at, error="KeyError") for at in ("a.py:1", "a.py:9"))
    assert set(old["fingerprints"]) & set(new["fingerprints"])


def test_shared_findings_stay_within_the_limits():
    script = Script(Failing)
    for controller, activity in script.controllers.items():
        for number in range(6000):
            run = FailureStreak(1, 0, "terminal", "no", f"a.py:{number % 30}", 0)
            activity.streaks[controller, str(number)] = run
    kept = within_limits(script.findings())
    assert (len(kept), sum(each["count"] for each in kept)) == (20, 12_000)
    assert {len(groups_of(each)) for each in kept} == {2}
    named = sum(len(group["objects"]) for each in kept for group in groups_of(each))
    assert named <= MAX_OBJECTS_IN_ALL


def test_one_service_that_is_down_is_one_finding_for_all_kinds_and_lines(cluster, client, start):
    async def direct(request, client):
        await asyncio.open_connection(*address)

    def on_a_thread(request, client):
        socket.create_connection(address)

    async def buggy(request, client):
        return {}["spec"]

    def setup(manager):
        for number in range(6):
            manager.add_controller(f"thing-{number}", direct, kind=Thing)
            manager.add_controller(f"map-{number}", on_a_thread, kind=ConfigMap)
        manager.add_controller("buggy", buggy, kind=Thing)

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = closed.getsockname()
        client.create(Thing.new("a"))
        client.create(ConfigMap.new("b"))
        running = start(setup)
        found = raised(running, "failing", "12 controllers", count=2)
        raised(running, "failing", "KeyError")
        assert len(findings(running)) == 2
    assert {(each["kind"], *each["objects"]) for each in found["groups"]} == {
        ("Thing", (cluster.namespace, "a")),
        ("ConfigMap", (cluster.namespace, "b")),
    }


def test_a_service_that_hangs_is_one_slow_finding_and_then_one_failing(client, start):
    async def call_the_service():
        await asyncio.Future()

    async def reconcile(request, client):
        await call_the_service()

    def run(timeout):
        def setup(manager):
            manager.add_controller("things", reconcile, kind=Thing, timeout=timeout)
            manager.add_controller("maps", reconcile, kind=ConfigMap, timeout=timeout)

        return start(setup)

    client.create(Thing.new("a"))
    client.create(ConfigMap.new("b"))
    patient = run(timeout=60)
    only(patient, "slow-reconcile", "wait at the same line", count=2, step=10)
    patient.stop(grace=0)
    hasty = run(timeout=0.2)
    only(hasty, "failing", "outlasted its timeout", count=2, step=10)
    for _ in range(5):
        assert [each["code"] for each in findings(hasty)] == ["failing"]


@pytest.fixture
def account(cluster):
    account = Account(cluster)
    account.grant("things", "get", "list", "watch")
    return account


@pytest.mark.parametrize(("swallowed", "code"), [((), "failing"), ([Forbidden], "degraded")])
def test_one_missing_permission_is_one_finding(cluster, client, start, account, swallowed, code):
    async def one(request, client):
        with suppress(*swallowed):
            await client.create(Secret.new("one", request.namespace))

    async def other(request, client):
        with suppress(*swallowed):
            await client.create(Secret.new("other", request.namespace))

    def setup(manager):
        manager.add_controller("things", one, kind=Thing)
        manager.add_controller("maps", other, kind=ConfigMap)

    account.grant("configmaps", "get", "list", "watch", group="")
    client.create(Thing.new("a"))
    client.create(ConfigMap.new("b"))
    running = start(setup, via=account.config)
    found = only(running, code, 'cannot create resource "secrets"', count=2)
    assert found["controllers"] == ["maps", "things"]


@pytest.mark.parametrize("is_plain_write", [False, True], ids=["event()", "as a playbook does"])
def test_forbidden_events_give_a_rule_that_mends_it(client, start, account, is_plain_write):
    async def reconcile(request, client):
        if is_plain_write:
            with suppress(Forbidden):
                await client.create(Kind("v1", "Event").new("made", request.namespace))
        else:
            await client.event(await get_thing(request, client), "Made", "It was made")

    client.create(Thing.new("a"))
    running = start(lambda m: m.add_controller("thing", reconcile, kind=Thing), via=account.config)
    found = only(running, "events-forbidden", "may not create Events in the namespace")
    account.grant_rule(*yaml.safe_load(found["snippet"]))
    resolved(running, "events-forbidden")


def test_a_loop_that_is_blocked_past_a_webhooks_timeout_names_the_gap(client, start, gate):
    async def block(request, client):
        gate.wait()

    def setup(manager):
        manager.add_controller("thing", block, kind=Thing)
        manager.add_validator(Secret, lambda request, client: None, timeout=1)

    running = start(setup).wait_running()
    watchdog = running.thread.call(lambda runtime: runtime.diagnosis.watchdog)
    client.create(Thing.new("a"))
    eventually(lambda: "may be missing from history" in str(list(watchdog.findings())))
