"""The rules for fights, recreated children and lost writes."""

import pytest

from pilothouse import Kind
from pilothouse.cache.informer import Informer
from pilothouse.controller.causes import Cause
from pilothouse.diagnosis.field_fight import FieldFights
from pilothouse.diagnosis.lost_write import LostWrites
from pilothouse.diagnosis.recreate_loop import ObservedRecreateLoops, RecreateLoops
from pilothouse.diagnosis.shared_child import SharedChildren
from pilothouse.kube.selectors import Selector
from pilothouse.kube.stored_differences import WriteStyle
from tests.support.scripts import KEY, Script
from tests.support.things import ConfigMap, Thing

Job = Kind("batch/v1", "Job")
TIMER, EDIT = Cause("period"), Cause("updated", Thing, KEY, ("spec.size",), writer="kubectl")
DELETION = Cause("deleted", ConfigMap, KEY)


def take_turns(script, values, writers=("ann", "bob"), after=5):
    for n, value in enumerate(values):
        script.change({"spec": {"size": value}}, by=writers[n % len(writers)], after=after)


@pytest.mark.parametrize(
    ("values", "options", "writers"),
    [
        ("abababab", {}, ["ann", "bob"]),
        ("abababab", {"after": 600}, ["ann", "bob"]),
        ("ab" * 20, {"after": 0.3}, ["ann", "bob"]),
        ("abacadaeafaga", {}, ["ann", "bob"]),
        (
            "abababab",
            {"writers": (None, "operator/thing")},
            ["an unknown writer", "operator/thing"],
        ),
        ("abababa", {}, None),
        ("abababab", {"after": 1}, None),
        ("abababab" * 3, {"after": 1000}, None),
        ("abababab" * 3, {"writers": ("ann",)}, None),
        ("abababab" * 3, {"writers": ("ann", None)}, None),
        ("abcdefghijklmnop", {}, None),
    ],
    ids=[
        *("fight", "slow fight", "quick fight", "one side varies", "removed by someone"),
        *("three reverted edits", "brief", "too rare", "one writer", "may be one writer"),
        "no value returns",
    ],
)
def test_field_fight(values, options, writers):
    script = Script(FieldFights)
    take_turns(script, values, **options)
    script.clock.advance(1)
    assert [each["writers"] for each in script.findings()] == ([writers] if writers else [])


@pytest.mark.parametrize(
    ("names", "ours", "writers"),
    [
        (("kopf", "kopf"), {0}, ["another writer named kopf", "operator/thing"]),
        (("kopf", None), {0}, ["an unknown writer", "operator/thing"]),
        (("kopf", None), {1}, ["kopf", "operator/thing"]),
        (("kopf", "kopf"), {0, 1}, None),
        (("kopf", None), {0, 1}, None),
        (("kopf", "kopf"), set(), None),
    ],
)
def test_journals_tell_writers_of_one_name_apart(names, ours, writers):
    script, stamps = Script(FieldFights), set()
    script.controller.made = stamps.__contains__
    for n in range(10):
        change = script.change({"spec": {"size": n % 2}}, by=names[n % 2], after=5)
        script.findings()
        if n % 2 in ours:  # The answer to our write comes after its watch event.
            stamps.add(change.stamp)
    assert [each["writers"] for each in script.findings()] == ([writers] if writers else [])


@pytest.mark.parametrize(("gap", "silence"), [(2, 10), (60, 180), (600, 900)])
def test_a_slower_fight_resolves_after_a_longer_silence(gap, silence):
    script = Script(FieldFights)
    take_turns(script, "ab" * 5, after=gap)
    script.clock.advance(silence)
    assert script.findings()
    script.clock.advance(1)
    assert not script.findings()


def test_a_change_counts_once_towards_a_fight_though_two_informers_report_it():
    script = Script(FieldFights)
    lagging = Informer(Thing, Selector(), "", lambda informer, change: None)
    changes = [script.change({"size": n % 2}, by=f"writer-{n % 2}", after=5) for n in range(7)]
    for change in changes:
        script.detectors[0].changed(lagging, change)
    assert script.findings() == []
    script.change({"size": 1}, by="writer-1")
    assert script.findings()


@pytest.mark.parametrize(
    ("runs", "cause", "is_found"), [(8, TIMER, True), (7, TIMER, False), (30, EDIT, False)]
)
def test_shared_child(runs, cause, is_found):
    script = Script(SharedChildren)
    for n in range(runs):
        name = "ab"[n % 2]
        write = script.write({"data": {"owner": name}}, ConfigMap, "child")
        script.run(write, causes=[cause], key=("default", name), takes=5)
    assert bool(script.findings()) == is_found


def same(n, now):
    return {"spec": {}}


def with_ttl(n, now):
    return {"spec": {"ttlSecondsAfterFinished": 0}}


@pytest.mark.parametrize(
    ("kind", "content", "cause", "deleter", "seconds", "cycles"),
    [
        (ConfigMap, same, DELETION, "itself", 3, 10),
        (ConfigMap, same, TIMER, "itself", 3, 10),
        (ConfigMap, lambda n, now: {"spec": {"at": now}}, DELETION, "itself", 3, 10),
        (ConfigMap, same, TIMER, "another object", 60, 10),
        (ConfigMap, same, DELETION, "outsider", 180, 10),
        (Job, with_ttl, DELETION, "outsider", 60, 10),
        (ConfigMap, lambda n, now: {"spec": {"key": n}}, TIMER, "itself", 3, None),
        (ConfigMap, lambda n, now: {"spec": {"at": now}}, TIMER, "itself", 3, None),
        (ConfigMap, same, EDIT, "itself", 3, None),
        (ConfigMap, same, TIMER, "itself", 60, None),
        (ConfigMap, same, TIMER, "outsider", 60, None),
        (Job, same, TIMER, "outsider", 3, None),
        (Job, same, DELETION, "itself", 60, None),
    ],
    ids=[
        *("replaced", "replaced by a quick poll", "replaced with a new time", "pruned"),
        *("pruned by GitOps", "expired Job", "rotation"),
        *("heartbeat", "edits", "slow timer", "consumed", "recurring Job", "Jobs back to back"),
    ],
)
def test_recreate_loop(kind, content, cause, deleter, seconds, cycles):
    script, found_after = Script(RecreateLoops), None
    for n in range(30):
        child = script.write(content(n, script.clock.now()), kind, "child")
        script.run(child, causes=[cause], takes=0)
        if found_after is None and script.findings():
            found_after = n
        script.clock.advance(seconds)
        deletion = script.write(None, kind, "child")
        if deleter != "outsider":
            key = KEY if deleter == "itself" else ("default", "pruner")
            script.run(deletion, causes=[cause], key=key, takes=0)
    assert found_after == cycles


@pytest.mark.parametrize(("kind", "is_blamed"), [(Job, True), (ConfigMap, False)])
def test_only_a_job_is_taken_to_be_deleted_for_its_time_to_live(kind, is_blamed):
    script = Script(RecreateLoops)
    for n in range(11):
        script.run(script.write(with_ttl(n, 0), kind, "child"), causes=[DELETION], takes=3)
        script.write(None, kind, "child")
    (found,) = script.findings()
    assert ("ttlSecondsAfterFinished" in found["message"]) == is_blamed


@pytest.mark.parametrize(
    ("after", "times", "is_found"), [(3, 10, True), (3, 9, False), (11, 30, False)]
)
def test_an_observed_name_that_keeps_coming_back(after, times, is_found):
    script = Script(ObservedRecreateLoops)
    for _ in range(times):
        script.change({}, event="created", after=after)
    assert bool(script.findings()) == is_found


@pytest.mark.parametrize(
    ("stored", "style", "delay", "runs", "is_found"),
    [
        ({}, WriteStyle.APPLY, 60, 5, True),
        ({}, WriteStyle.APPLY, 60, 4, False),
        ({"memory": "2Gi"}, WriteStyle.APPLY, 5, 5, True),
        ({"memory": "2Gi"}, WriteStyle.REPLACE, 60, 5, True),
        ({"memory": "2Gi"}, WriteStyle.MERGE, 60, 30, False),
        ({"memory": "1Gi"}, WriteStyle.MERGE, 60, 5, True),
        ({"memory": "1Gi"}, WriteStyle.APPLY, 60, 30, False),
        ({"memory": "2048Mi"}, WriteStyle.REPLACE, 1, 30, False),
    ],
)
def test_lost_write(stored, style, delay, runs, is_found):
    script, content = Script(LostWrites), {"spec": {"memory": "2048Mi"}}
    script.write(content, stored={"spec": stored})
    for _ in range(runs):
        write = script.write(content, stored={"spec": stored})
        write.style = style
        script.run(write, delay=delay, takes=3)
    assert bool(script.findings()) == is_found
