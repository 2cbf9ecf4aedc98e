"""How a status is read. The cases for built-in kinds follow the rules of kstatus."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pilothouse import Kind
from pilothouse.cache.entry import CachedObject
from pilothouse.cache.store import Change
from pilothouse.diagnosis.stalls import Stall
from pilothouse.health.built_in import READERS
from pilothouse.health.flapping import Flapping
from pilothouse.health.status import may_say_something, read_status
from pilothouse.kube import codec
from tests.support.clocks import StoppedClock
from tests.support.health import Deployment, Job, Pod, condition
from tests.support.things import Thing

StatefulSet, DaemonSet = Kind("apps/v1", "StatefulSet"), Kind("apps/v1", "DaemonSet")
ReplicaSet, Claim = Kind("apps/v1", "ReplicaSet"), Kind("v1", "PersistentVolumeClaim")
CRD = Kind("apiextensions.k8s.io/v1", "CustomResourceDefinition")


def health(kind, status, spec=None):
    obj = {"metadata": {"generation": 2}, "spec": spec or {}, "status": status}
    problems = sorted(read_status(kind, obj).problems, key=lambda each: each.rank)
    assert may_say_something(kind, codec.encode(obj)) or not problems
    return problems[0].health if problems else "healthy"


def says(*conditions, **status):
    """Each condition is written as `Type=Status` or `Type=Status=Reason`."""
    parts = (each.split("=") for each in conditions)
    return {"conditions": [condition(t, s, reason="".join(r)) for t, s, *r in parts], **status}


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ({}, "healthy"),
        ({"phase": "Failed"}, "healthy"),
        (says("Ready=True"), "healthy"),
        (says("Ready=False"), "progressing"),
        (says("Ready=Unknown"), "progressing"),
        (says("Available=False"), "progressing"),
        (says("Ready=True", "Reconciling=True"), "progressing"),
        (says("Ready=False", "Stalled=True"), "degraded"),
        (says("Ready=True", "Degraded=True"), "degraded"),
        (says("Progressing=True"), "progressing"),
        (says("Progressing=True", "Available=True"), "healthy"),
        (says("Failed=True"), "degraded"),
        (says("Failure=True"), "degraded"),
        (says("Failed=False", "Degraded=Unknown", "DiskFull=True"), "healthy"),
        (says("Ready=False=Suspended"), "healthy"),
        (says("Ready=False", "Complete=True", observedGeneration=1), "healthy"),
        (says("Ready=True=Succeeded", observedGeneration=1), "progressing"),
        (says("Stalled=True", observedGeneration=1), "progressing"),
        ({"observedGeneration": 3}, "healthy"),
        ({"conditions": [condition("Ready", True, observedGeneration=1)]}, "progressing"),
        ({"conditions": [condition("Created", True, observedGeneration=1)]}, "healthy"),
        ({"conditions": {"Ready": "False"}, "observedGeneration": "1"}, "healthy"),
        ({"conditions": [None, "Ready", {"type": ["Ready"]}, {"type": "Ready"}]}, "healthy"),
        ("Failed", "healthy"),
    ],
)
def test_a_custom_kind(status, expected):
    assert health(Thing, status) == expected


ALL = {"replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2}
ROLLED_OUT = says("Progressing=True=NewReplicaSetAvailable", "Available=True", **ALL)
TWO = {"replicas": 2, "progressDeadlineSeconds": 600}
CURRENT = ALL | {"currentReplicas": 2, "currentRevision": "a", "updateRevision": "a"}
PARTITIONED = TWO | {"updateStrategy": {"rollingUpdate": {"partition": 1}}}
NODES = ("desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled")
EVERYWHERE = dict.fromkeys((*NODES, "numberAvailable", "numberReady", "observedGeneration"), 2)


def waiting(reason, field="containerStatuses"):
    return {"phase": "Pending", field: [{"name": "app", "state": {"waiting": {"reason": reason}}}]}


@pytest.mark.parametrize(
    ("kind", "status", "spec", "expected"),
    [
        (Deployment, ROLLED_OUT, TWO, "healthy"),
        (Deployment, {}, TWO, "progressing"),
        (Deployment, ROLLED_OUT | {"updatedReplicas": 1}, TWO, "progressing"),
        (Deployment, ROLLED_OUT | {"replicas": 3}, TWO, "progressing"),
        (Deployment, ROLLED_OUT | {"availableReplicas": 1}, TWO, "progressing"),
        (Deployment, ROLLED_OUT | {"observedGeneration": 1}, TWO, "progressing"),
        (Deployment, says("Available=True", **ALL), TWO, "progressing"),
        (Deployment, says("Available=True", **ALL), {"replicas": 2}, "healthy"),
        (Deployment, says("Progressing=False=ProgressDeadlineExceeded"), TWO, "degraded"),
        (Deployment, says("ReplicaFailure=True"), TWO, "degraded"),
        (ReplicaSet, ALL | {"fullyLabeledReplicas": 2}, TWO, "healthy"),
        (ReplicaSet, {"replicas": 1}, {"replicas": 0}, "progressing"),
        (StatefulSet, CURRENT, TWO, "healthy"),
        (StatefulSet, CURRENT | {"readyReplicas": 1}, TWO, "progressing"),
        (StatefulSet, CURRENT | {"updateRevision": "b"}, TWO, "progressing"),
        (StatefulSet, ALL | {"updatedReplicas": 1}, PARTITIONED, "healthy"),
        (StatefulSet, ALL | {"updatedReplicas": 0}, PARTITIONED, "progressing"),
        (StatefulSet, {}, {"updateStrategy": {"type": "OnDelete"}}, "healthy"),
        (DaemonSet, EVERYWHERE, {}, "healthy"),
        (DaemonSet, EVERYWHERE | {"numberReady": 1}, {}, "progressing"),
        (DaemonSet, {}, {}, "progressing"),
        (Pod, says("Ready=True", phase="Running"), {}, "healthy"),
        (Pod, says("Ready=False", phase="Running"), {}, "progressing"),
        (Pod, says("Ready=False", phase="Succeeded"), {}, "healthy"),
        (Pod, says("Ready=False", phase="Failed"), {}, "healthy"),
        (Pod, says("PodScheduled=False=Unschedulable", phase="Pending"), {}, "degraded"),
        (Pod, waiting("ContainerCreating"), {}, "progressing"),
        (Pod, waiting("ImagePullBackOff"), {}, "degraded"),
        (Pod, waiting("CrashLoopBackOff", "initContainerStatuses"), {}, "degraded"),
        (Job, {}, {}, "progressing"),
        (Job, {"startTime": "2026-01-01T00:00:00Z"}, {}, "healthy"),
        (Job, says("Complete=True"), {}, "healthy"),
        (Job, says("Suspended=True"), {"suspend": True}, "healthy"),
        (Job, says("Failed=True"), {}, "degraded"),
        (Claim, {"phase": "Pending"}, {}, "progressing"),
        (Claim, {"phase": "Bound"}, {}, "healthy"),
        (CRD, says("Established=True"), {}, "healthy"),
        (CRD, says("Established=False=Installing"), {}, "progressing"),
        (CRD, says("NamesAccepted=False"), {}, "degraded"),
    ],
)
def test_a_built_in_kind(kind, status, spec, expected):
    assert health(kind, status, spec) == expected


FIELDS = ("conditions", "observedGeneration", "replicas", "phase", "containerStatuses", "state")
IN_CONDITIONS = ("type", "status", "reason", "message", "lastTransitionTime")
VALUES = ("Ready", "Stalled", "Failed", "Progressing", "True", "False", "0001-01-01")
WORDS = st.sampled_from([*FIELDS, *IN_CONDITIONS, *VALUES])
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 5) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
)
KINDS = [Thing, *(Kind(f"{group}/v1".removeprefix("/"), kind) for group, kind in READERS)]


@given(JSON, st.lists(st.dictionaries(WORDS, WORDS | JSON)))
def test_no_shape_of_status_raises(value, conditions):
    for kind in KINDS:
        for status in (value, {"conditions": conditions}):
            assert health(kind, status, value) in ("healthy", "progressing", "degraded")


def test_an_edit_of_an_annotation_explains_a_change_of_ready():
    def flips(*, is_edited):
        clock = StoppedClock()
        flapping, previous = Flapping(clock), None
        for number in range(8):
            notes = {"restartedAt": str(number // 2 * is_edited)}
            metadata = {"name": "a", "uid": "a", "annotations": notes}
            entry = CachedObject({"metadata": metadata, "status": says(f"Ready={number % 2 == 1}")})
            flapping.changed(Thing, Change("updated", entry, previous))
            previous = entry
            clock.advance(5)
        return [each.code for each in flapping.problems("a")]

    assert (flips(is_edited=False), flips(is_edited=True)) == (["flapping"], [])


def test_a_huge_message_is_cut():
    obj = {"metadata": {}, "status": {"conditions": [condition("Ready", False)]}}
    obj["status"]["conditions"][0] |= {"message": "\0é " * 400_000, "reason": "x" * 100_000}
    assert len(read_status(Thing, obj).problems[0].as_reason()["message"]) <= 2000


@pytest.mark.parametrize(
    ("first", "second", "is_progress"),
    [
        ("3 of 9", "4 of 9", True),
        ("Copying", "Indexing", True),
        ("at 2026-09-21T14:13:20Z", "at 2026-09-21T14:13:50Z", False),
        ("request 5f2c9a1e-77 failed", "request 0b7d3e4c-12 failed", False),
    ],
)
def test_what_counts_as_progress(first, second, is_progress):
    now = 1_790_000_000
    stall = Stall(now)
    for seconds, text in enumerate([first, second, first, second]):
        stall.note({"metadata": {}, "status": {"message": text}}, now + seconds)
    assert stall.since == now + is_progress
