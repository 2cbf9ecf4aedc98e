"""The real API server takes each generated CRD, and agrees with the class on each object."""

import json
import random
from collections import Counter

import pytest

from pilothouse import ApiError, DoesNotFit
from pilothouse.kube.kind import Kind
from tests.pilothouse.typed.kinds import GROUP, Gadget, GadgetSpec, dry_run, mentioning

PORTS = [{"number": 1}, {"number": 99, "name": "http"}, {"number": 5, "name": None, "x": 1}]
BAD_PORTS = [{}, {"number": 0}, {"number": 100}, {"number": 1, "name": "HTTP"}, {"number": None}]
A, B = {"hostName": "a"}, {"hostName": "b"}
A_TCP, A_UDP = A | {"protocol": "TCP"}, A | {"protocol": "UDP"}
NEAR_THE_EDGE = {
    "text": ["a", "abcde", "ééééé", "😀😀😀😀😀", "", "abcdef"],
    "replicas": [0, 10, 3.0, -1, 11, 2.5],
    "tlsSecret": ["", "name"],
    "retries": [0, 2**63 - 1, -(2**63), 2**63],
    "enabled": [False, "true"],
    "mode": ["fast", "slow", "Fast"],
    "level": [1, 2, 2.0, 3, "1"],
    "colour": ["red", "blue", "RED"],
    "shade": ["blue", "RED"],
    "levels": [[1, None], [3], [2.0]],
    "price": [0.57, 0.07, 19.99, 3, 3.0, 12345678.91, 0.575, 0.57000001],
    "step": [5, 5.0, 7.5, 4, 4.0, 2],
    "share": [0.5, 0.49, 0.0, 1.0, 1.49, 2],
    "offset": [-1, -1.0, -0.5, -0.49, -1.5, -2],
    "huge": [2**63 - 2, 2**63 - 1],
    "ports": [[], PORTS[:2], PORTS[1:], PORTS, [None], *([each] for each in BAD_PORTS)],
    "tags": [[], ["a", "b"], ["a", "a"], [1], [["a"]]],
    "gaps": [[1, None], ["1"], [1.0]],
    "weights": [{"a": 1}, {"a": 1, "b": 2, "c": None}, {"a": 1, "b": 2, "c": 3}, {"a": "1"}],
    "byName": [{"a": PORTS[0], "b": None}, *({"a": each} for each in BAD_PORTS[:2])],
    "limits": [{}, {"burst": 15, "ratio": 1}, {"burst": None}, {"burst": 7}, {"ratio": 1.5}],
    "target": [80, "http", 80.0, 1.5],
    "anything": [{"a": [None, {"b": 1}]}],
    "settings": [{"a": None, "b": {"c": []}}],
    "at": [
        *("2026-01-02T03:04:05Z", "2026-01-02T03:04:05.123+05:30", "2026-01-02T03:04:05"),
        *("2026-01-02", "2026-02-30T03:04:05Z", "2026-01-02T24:00:00Z", "2026-01-02 03:04:05Z"),
    ],
    "day": ["2026-01-02", "2026-02-30", "20260102", "2026-01-02T03:04:05Z"],
    "node-address": ["10.0.0.1"],
    "routes": [[A, B], [A, A_UDP], [A, A_TCP], [A, B, A | {"weight": 1}], [{}], [A, None]],
    "spares": [[A, B], [A, A_UDP], [A, B, {"hostName": "c"}]],
    "zones": [{"x": [A], "y": [A]}, {"x": [A, A]}],
    "storage": ["500m", "1e3", "1" * 64, "1" * 65, "1e100", "1K", "1Gi\n", "٣", 2.0, 2**63],
    "cpu": ["1n", "1e-12", "0m", -1, 1024, 1025, "1.024k", "1024.0000000001", "1Mi"],
    "quotas": [{"a": 1, "b": "1Gi", "c": None}, {"a": "lots"}, {"a": 0.5}],
    "tls_secret": ["unknown to both"],
}
ANY_VALUE = [None, True, 0, 1, 1.5, "", "x", [], ["x"], {}, {"x": 1}]


def specs():
    """Each value by itself, then seeded random mixtures."""
    for key, values in NEAR_THE_EDGE.items():
        yield from ({"text": "a", key: value} for value in (*values, *ANY_VALUE))
    choose = random.Random(15)
    for _ in range(300):
        keys = choose.sample(sorted(NEAR_THE_EDGE), choose.randint(0, 4))
        spec = {"text": "a"} if choose.random() < 0.9 else {}
        yield spec | {key: choose.choice(NEAR_THE_EDGE[key]) for key in keys}


def test_the_class_and_the_api_server_accept_and_refuse_the_same_objects(cluster):
    cluster.run(mentioning(Gadget))
    cluster.client.create(Gadget.new("first", spec=GadgetSpec(text="a")))
    verdicts, disagreements = Counter(), []

    for spec in specs():
        obj = Kind(Gadget.api_version, "Gadget").new("tried", spec=spec)
        try:
            stored = dry_run(cluster, "gadgets", obj)
        except ApiError as error:
            stored, why = None, error.message
        try:
            ours = Gadget.from_object(obj)
        except DoesNotFit as error:
            ours, why = None, str(error)
        verdicts[stored is not None] += 1
        if (stored is None) != (ours is None):
            disagreements.append((spec, why))
        elif ours:
            # They agree on the defaults too, and what the class writes back means the same.
            theirs = Gadget.from_object(stored).spec
            known = set(GadgetSpec.model_fields) - {"ports", "by_name", "limits"}
            assert [getattr(ours.spec, n) for n in known] == [getattr(theirs, n) for n in known]
            assert (ours.spec.limits.burst, ours.spec.limits.ratio) == (
                theirs.limits.burst,
                theirs.limits.ratio,
            )
            assert Gadget.from_object(ours.to_object()).spec == ours.spec

    # The API server lets a list pass as a string that has a format. The class does not follow it.
    assert [spec for spec, _ in disagreements] == [
        {"text": "a", key: value} for key in ("at", "day") for value in ([], ["x"])
    ], disagreements
    assert min(verdicts[True], verdicts[False]) > 100


def test_names_columns_descriptions_and_rules_reach_kubectl(cluster):
    cluster.run(mentioning(Gadget))
    gadget = cluster.client.create(Gadget.new("blue", spec=GadgetSpec(text="a", replicas=7)))
    cluster.client.set_condition(gadget, "Ready", False, "Waiting")

    heading, row = cluster.kubectl("get", "gd").stdout.splitlines()
    assert heading.split() == ["NAME", "REPLICAS", "STORAGE", "READY", "AGE"]
    assert row.split()[:4] == ["blue", "7", "1Gi", "False"]
    crd = cluster.kubectl("get", "crd", f"gadgets.{GROUP}", "-o", "json").stdout
    assert all(text in crd for text in ("What is wanted.", "toys"))
    with pytest.raises(ApiError) as refusal:
        cluster.client.patch(gadget, {"host": "other"})
    assert "host cannot change" in refusal.value.message


def test_conditions_merge_by_type_and_have_the_limits_of_metav1(cluster):
    cluster.run(mentioning(Gadget))
    client = cluster.client
    gadget = client.create(Gadget.new("blue", spec=GadgetSpec(text="a")))
    for name in ("Ready", "example.com/Synced"):
        conditions = [{"type": name, "status": "True"}]
        status = Gadget.as_kind.new("blue", status={"conditions": conditions})
        options = "--server-side", "--subresource=status", f"--field-manager={name}"
        applied = cluster.kubectl("apply", *options, "-f", "-", stdin=json.dumps(status))
        assert applied.returncode == 0, applied.stderr
    gadget = client.set_condition(gadget, "Ready", False, "Failed", "x" * 40_000)
    assert [each.type for each in gadget.status.conditions] == ["Ready", "example.com/Synced"]

    ready = {"type": "Ready", "status": "True"}
    for field, conditions in [
        (r"\[1\]", [ready, ready]),
        ("type", [ready | {"type": "Not ready"}]),
        ("type", [ready | {"type": "x" * 317}]),
        ("reason", [ready | {"reason": "not-ready"}]),
        ("reason", [ready | {"reason": "x" * 1025}]),
        ("message", [ready | {"message": "x" * 32769}]),
        ("observedGeneration", [ready | {"observedGeneration": -1}]),
    ]:
        with pytest.raises(ApiError, match=rf"status\.conditions\S*{field}"):
            client.patch_status(gadget, {"conditions": conditions})
        # An object that was stored before the CRD had these limits can still be read.
        Gadget.from_object(gadget.to_object() | {"status": {"conditions": conditions}})
