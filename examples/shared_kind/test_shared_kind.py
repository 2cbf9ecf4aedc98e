from pathlib import Path

import pytest

from pilothouse import ApiError

from .api import MyKind
from .main import setup
from .network import Service
from .workload import Deployment

HERE = Path(__file__).parent


@pytest.fixture(autouse=True)
def operator(cluster):
    cluster.apply(HERE / "crd.yaml")
    cluster.run(setup, restricted=True)


def test_every_controller_runs(cluster):
    cluster.apply(HERE / "samples.yaml")
    cluster.settle()

    assert cluster.client.get(Deployment, "storefront")["spec"]["replicas"] == 3
    assert cluster.client.get(Service, "checkout")["spec"]["ports"][0]["port"] == 9000
    conditions = cluster.client.get(MyKind, "checkout")["status"]["conditions"]
    assert {c["type"]: c["status"] for c in conditions} == dict.fromkeys(
        ["Deployed", "Exposed", "Ready"], "True"
    )
    assert {run["outcome"] for run in cluster.reconciles} == {"success"}
    assert cluster.findings == []
    cluster.assert_idempotent()


def test_the_defaulter_is_applied_once(cluster):
    stored = cluster.client.create(MyKind.new("app", spec={"image": "app:2"}))

    assert stored["spec"] == {"image": "app:2", "replicas": 1, "port": 8080}
    defaulted = [each["paths"] for each in cluster.admissions if each["path"].startswith("/mutate")]
    assert defaulted == [["spec.replicas", "spec.port"]]


@pytest.mark.parametrize("spec", [{"replicas": 21}, {"port": 80}])
def test_each_validator_refuses_what_it_should(cluster, spec):
    (field,) = spec
    with pytest.raises(ApiError, match=f"spec.{field}: Invalid value"):
        cluster.client.create(MyKind.new("app", spec=spec))


def test_conflicts_name_each_registration(cluster):
    files = {
        conflict["code"]: [Path(claimant["file"]).name for claimant in conflict["claimants"]]
        for conflict in cluster.conflicts
    }
    assert files == {
        "shared-webhook-path": ["workload.py", "network.py"],
        "duplicate-webhook": ["workload.py", "network.py", "summary.py"],
    }
    for conflict in cluster.conflicts:
        for claimant in conflict["claimants"]:
            line = Path(claimant["file"]).read_text().splitlines()[claimant["line"] - 1]
            assert line.strip() == claimant["code"]
            assert claimant["name"] in line
