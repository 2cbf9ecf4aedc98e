from pathlib import Path

import pytest

from pilothouse import Kind, NotFound
from pilothouse.ansible import watches
from pilothouse.testing import eventually

from . import permissions

HERE = Path(__file__).parent
Ambrosia = Kind("analytics.acmecorp.com/v1alpha1", "Ambrosia")
AcmeAgent = Kind("analytics.acmecorp.com/v1alpha1", "AcmeAgent")
ConfigMap = Kind("v1", "ConfigMap")


# This is one long test, because each playbook run takes seconds.
def test_both_roles_keep_their_config_maps_until_they_fail_or_retire(cluster, monkeypatch):
    monkeypatch.setenv("ANSIBLE_GATHERING", "explicit")  # the roles use no facts
    client = cluster.client
    cluster.apply(HERE / "crd.yaml")
    ambrosia, agent = cluster.apply(HERE / "samples.yaml")
    setups = watches(HERE / "watches.yaml"), permissions.setup
    cluster.run(*setups, restricted=True, namespaces=[cluster.namespace])
    cluster.settle(90)

    assert cluster.conflicts == []
    assert {(run["controller"], run["outcome"]) for run in cluster.reconciles} == {
        ("ambrosia-v1alpha1-controller", "success"),
        ("acmeagent-v1alpha1-controller", "success"),
    }
    for run in cluster.reconciles:
        ended = run["started_at"] + run["duration_ms"] / 1000
        assert run["next_at"] - ended == pytest.approx(30, abs=1)
    (store,) = client.list(ConfigMap, owner=ambrosia)
    (settings,) = client.list(ConfigMap, owner=agent)
    assert store["data"] == {"retention": "90d"}
    assert settings["data"] == {"store": "main-ambrosia", "sampleRate": "25%"}

    client.delete(store)
    client.delete(agent)
    cluster.settle(90)

    assert client.get(ConfigMap, "main-ambrosia")["data"] == store["data"]
    assert client.get(ConfigMap, "retired-agents")["data"] == {"edge": "retired"}
    with pytest.raises(NotFound):
        client.get(AcmeAgent, "edge")
    assert cluster.findings == []
    cluster.assert_idempotent(timeout=90)

    client.patch(ambrosia, {"spec": {"retentionDays": 400}})
    failed, *_ = eventually(lambda: [run for run in cluster.reconciles if run["error"]], timeout=90)

    assert [(task["name"], task["result"]) for task in failed["tasks"]][-1] == (
        "ambrosia : Check the retention",
        "failed",
    )
    conditions = {c["type"]: c for c in client.get(Ambrosia, "main")["status"]["conditions"]}
    assert conditions["Failure"]["status"] == "True"
    assert conditions["Failure"]["message"] == "retentionDays may be at most 365"
    with pytest.raises(AssertionError, match=r"at most 365\n +\S+main.yml:\d+: ambrosia : Check"):
        cluster.settle(timeout=0)
