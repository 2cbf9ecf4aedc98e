from datetime import timedelta

from pilothouse import now
from pilothouse.testing import Cluster, admit, assert_round_trip

from .api import Routine, RoutineSpec
from .jobs import Job
from .main import setup
from .v2 import RoutineV2
from .webhooks import default, validate

HOURLY = RoutineSpec(every_minutes=60, image="busybox:1.37", command=["date"], keep=1)


def job_names(cluster: Cluster) -> list[str]:
    return [job["metadata"]["name"] for job in cluster.client.list(Job, cluster.namespace)]


def finish(cluster: Cluster, name: str) -> None:
    """Mark the Job as finished, because the test cluster has no Job controller to do so."""
    conditions = [{"type": each, "status": "True"} for each in ("FailureTarget", "Failed")]
    job = cluster.client.get(Job, name)
    cluster.client.patch_status(job, {"startTime": now(), "conditions": conditions})


def test_jobs_start_on_time_and_never_overlap(cluster: Cluster) -> None:
    cluster.run(setup, restricted=True)
    routine = cluster.client.create(Routine.new("tidy", spec=HOURLY))
    cluster.settle()
    finish(cluster, "tidy-00000001")

    cluster.advance(timedelta(minutes=50))
    assert job_names(cluster) == ["tidy-00000001"]
    assert cluster.explain(routine)["results"][0]["state"] == "scheduled"
    cluster.advance(timedelta(minutes=10))
    assert job_names(cluster) == ["tidy-00000001", "tidy-00000002"]
    cluster.advance(timedelta(hours=5))
    assert cluster.client.get(Routine, "tidy").status.started == 2

    finish(cluster, "tidy-00000002")
    cluster.settle()
    assert job_names(cluster) == ["tidy-00000002", "tidy-00000003"]
    assert cluster.client.get(RoutineV2, "tidy").spec.task.timeout_minutes == 60
    assert cluster.findings == []
    cluster.assert_idempotent()


def test_webhooks() -> None:
    assert admit(default, Routine.new("tidy", spec=HOURLY)).object.spec.timeout_minutes == 60
    assert admit(validate, Routine.new("x" * 55, spec=HOURLY)).fields == ["metadata.name"]


def test_no_field_is_lost_between_versions() -> None:
    spec = HOURLY.model_copy(update={"suspended": True, "timeout_minutes": 5})
    assert_round_trip(setup, Routine.new("tidy", spec=spec, status={"started": 7}))
