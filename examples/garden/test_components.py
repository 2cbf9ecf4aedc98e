from pathlib import Path

import pytest

from pilothouse import Manager
from pilothouse.testing import eventually

from .api import NAMESPACE, Deployment, Garden
from .images import DEFAULTS, OVERRIDES_VARIABLE, load_images
from .main import setup


def create_garden(cluster, *components, allow_failures=False):
    spec = {"components": [{"name": name} for name in components]}
    garden = cluster.client.create(Garden.new("main", spec=spec))
    cluster.settle(allow_failures=allow_failures)
    return garden


def images(cluster):
    return {
        each["metadata"]["name"]: each["spec"]["template"]["spec"]["containers"][0]["image"]
        for each in cluster.client.list(Deployment, NAMESPACE)
    }


def ready(garden):
    return next(each for each in garden["status"]["conditions"] if each["type"] == "Ready")


def runs(cluster, controller):
    return [run for run in cluster.reconciles if run["controller"] == controller]


@pytest.fixture
def overrides(tmp_path, monkeypatch):
    path = tmp_path / "images.yaml"
    monkeypatch.setenv(OVERRIDES_VARIABLE, str(path))
    return path


def test_the_samples_settle_with_no_failure(cluster, operator):
    cluster.apply(Path(__file__).with_name("samples.yaml"))
    cluster.settle()

    reasons = [ready(each)["reason"] for each in cluster.client.list(Garden)]
    assert reasons == ["ReconcileSucceeded", "ReconcileWaiting"]
    assert {run["outcome"] for run in cluster.reconciles} == {"success", "requeue"}
    etcd = cluster.client.get(Deployment, "production-etcd", NAMESPACE)["spec"]
    assert etcd["replicas"] == 3
    (container,) = etcd["template"]["spec"]["containers"]
    assert container["envFrom"] == [{"secretRef": {"name": "etcd-backup"}}]
    assert cluster.findings == []
    cluster.assert_idempotent()


def test_each_component_gets_a_deployment_with_its_override(cluster, start, overrides):
    overrides.write_text("etcd: mirror.example.com/etcd:3.6\n")
    start()

    create_garden(cluster, "etcd", "apiserver")

    assert images(cluster) == {
        "main-apiserver": DEFAULTS["apiserver"],
        "main-etcd": "mirror.example.com/etcd:3.6",
    }


def test_deployments_follow_the_spec_and_go_with_the_garden(cluster, operator):
    garden = create_garden(cluster, "etcd", "apiserver")

    cluster.client.patch(garden, {"spec": {"components": [{"name": "etcd"}]}})
    cluster.settle()
    assert list(images(cluster)) == ["main-etcd"]
    assert cluster.client.get(Garden, "main")["status"]["observedGeneration"] == 2

    cluster.client.delete(garden)
    eventually(lambda: not images(cluster))


def test_a_failure_is_reported_in_the_ready_condition(cluster, operator):
    labels = {"app": "other"}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}}
    spec = {"selector": {"matchLabels": labels}, "template": pod}
    cluster.client.create(Deployment.new("main-etcd", NAMESPACE, spec=spec))

    garden = create_garden(cluster, "etcd", allow_failures=True)

    condition = ready(cluster.client.get(Garden, "main"))
    assert condition["reason"] == "ReconcileFailed"
    assert "garden/main-etcd exists and has no owner" in condition["message"]
    assert runs(cluster, "garden")[-1]["outcome"] == "error"
    assert cluster.explain(garden)["health"] == "degraded"


def test_a_change_that_leaves_the_generation_alone_is_ignored(cluster, operator):
    garden = create_garden(cluster, "etcd")
    cluster.reconciles.clear()

    cluster.client.patch(garden, {"metadata": {"labels": {"team": "a"}}})
    cluster.settle()

    assert runs(cluster, "garden") == []


def test_garden_runs_hourly_and_care_every_minute(cluster, operator):
    create_garden(cluster, "etcd")

    for controller, period in [("garden", 3600), ("garden-care", 60)]:
        last = runs(cluster, controller)[-1]
        ended_at = last["started_at"] + last["duration_ms"] / 1000
        assert last["next_at"] - ended_at == pytest.approx(period, abs=5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read .*images.yaml: No such file"),
        (b"etcd: [", "Cannot parse .*images.yaml"),
        (b"etcd: \xff", "Cannot parse .*images.yaml"),
        (b"- etcd", "Cannot use .*: expected a map"),
        (b"ectd: etcd:3", "Cannot use .*: ectd is not one of"),
        (b"etcd: 3.6", "Cannot use .*: the image of etcd"),
        (b"etcd: ''", "Cannot use .*: the image of etcd"),
    ],
)
def test_bad_overrides_stop_start_up_and_name_the_step(overrides, content, message):
    if content is not None:
        overrides.write_bytes(content)
    with pytest.raises(ValueError, match=message):
        setup(Manager())


def test_overrides_may_be_empty_or_saved_on_windows(overrides):
    overrides.write_text("# none yet\n")
    assert load_images() == DEFAULTS

    overrides.write_text("etcd: etcd:3\r\n", encoding="utf-8-sig")
    assert load_images()["etcd"] == "etcd:3"
