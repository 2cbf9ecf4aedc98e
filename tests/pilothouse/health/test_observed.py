"""The health of objects whose operator runs elsewhere, and the reports that the dashboard gets."""

import pytest

from pilothouse import Kind, TerminalError
from pilothouse.health import event_watch
from pilothouse.kube.kind_pattern import KindPattern
from pilothouse.local.workload_controllers import WorkloadControllers
from pilothouse.testing import eventually
from tests.support.findings import findings, only, raised, resolved
from tests.support.health import (
    Deployment,
    Job,
    Pod,
    becomes,
    condition,
    deployment,
    health_answers,
    health_of,
    pod_spec,
    stamp,
    warn,
)
from tests.support.things import GROUP, Account, Statusless, Thing


def with_conditions(client, name, *conditions, **status):
    thing = client.create(Thing.new(name, spec={"size": 1}))
    return client.patch_status(thing, {"conditions": list(conditions), **status})


def test_an_unready_object_is_degraded_only_once_it_stops_making_progress(client, observe):
    running = observe("things")
    thing = with_conditions(client, "a", condition("Ready", False, reason="Restoring"))
    for done in range(3):
        ready = condition("Ready", False, reason="Restoring", message=f"{done} of 9 tables")
        client.patch_status(thing, {"conditions": [ready], "heartbeat": stamp()})
        becomes(running, "progressing", "not-ready", text=f"(Restoring): {done} of 9")
        running.clock.advance(400)
    client.patch_status(thing, {"heartbeat": stamp(5)})
    assert (health_of(running)["health"], findings(running)) == ("progressing", [])
    running.clock.advance(201)
    only(running, "not-converging", "2 of 9 tables. It has shown no progress", step=0)
    client.patch_status(thing, {"conditions": [condition("Ready", True)]})
    becomes(running, "healthy")
    resolved(running, "not-converging")


def test_only_an_object_that_may_not_be_suspended_is_late_for_being_behind(client, observe):
    running = observe("things", "statuslesses")
    for name, spec in {"a": {"size": 2}, "suspended": {"anything": True}}.items():
        client.patch(with_conditions(client, name, observedGeneration=1), {"spec": spec})
        becomes(running, "progressing", "not-observed", name=name)
    # Without the subresource, a write of the status raises the generation.
    plain = client.create(Statusless.new("a"))
    client.patch(plain, {"status": {"observedGeneration": 1}})
    assert only(running, "not-converging", "getting no answer", step=10)["count"] == 1
    becomes(running, "progressing", "not-observed")
    running.clock.advance(600)
    assert only(running, "not-converging", "no progress")["count"] == 1
    becomes(running, "progressing", "not-observed", name="suspended")
    becomes(running, "healthy", kind=Statusless)


def test_a_recent_write_counts_as_progress_for_an_object_that_is_first_seen(client, observe):
    with_conditions(client, "a", condition("Ready", False, lastTransitionTime=stamp(-3600)))
    running = observe("things")
    becomes(running, "progressing", "not-ready")
    running.clock.advance(500)
    assert health_of(running)["health"] == "progressing"
    becomes(running, "degraded", "not-ready", step=101)


def test_an_autoscalers_warning_ends_when_it_starts_scaling(client, observe):
    kind = Kind("autoscaling/v2", "HorizontalPodAutoscaler")
    spec = {
        "maxReplicas": 2,
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"},
    }
    autoscaler = client.create(kind.new("a", spec=spec))
    running = observe("hpa")
    warn(client, autoscaler, "FailedGetResourceMetric", at=-40, count=3)
    becomes(running, "degraded", "warning-event", kind=kind)
    assert findings(running) == []
    client.patch_status(autoscaler, {"conditions": [condition("ScalingActive", True)]})
    becomes(running, "healthy", kind=kind)


def test_objects_with_one_cause_are_one_finding(client, observe):
    for name, reason in {"a": "NoQuota", "b": "NoQuota", "c": "BadChart"}.items():
        with_conditions(client, name, condition("Stalled", True, reason=reason, message=name))
    running = observe("things")
    raised(running, "degraded", "NoQuota", count=2, step=10)
    raised(running, "degraded", "BadChart", count=1)
    assert len(findings(running)) == 2


def test_a_warning_event_counts_until_it_is_superseded_or_old(client, observe):
    running = observe("things")
    names = ("a", "edited", "ready", "recovered", "old", "recreated")
    things = {name: client.create(Thing.new(name, spec={"size": 1})) for name in names}
    for name, thing in things.items():
        warn(client, thing, "JobCreationFailed", at=-1300 if name == "old" else -5, count=4)
    client.delete(things["recreated"])
    client.create(Thing.new("recreated"))
    for name in names[:4]:
        becomes(running, "degraded", "warning-event", name=name, text="(4 times): It went wrong")
    client.patch(things["edited"], {"spec": {"size": 2}})
    client.patch_status(things["ready"], {"conditions": [condition("Ready", True)]})
    warn(client, things["recovered"], "Created", type="Normal")
    for name in names[1:]:
        becomes(running, "healthy", name=name)
    assert [each["is_current"] for each in health_of(running, "ready")["events"]] == [False]
    raised(running, "degraded", "JobCreationFailed", count=1, step=10)
    running.clock.advance(1200)
    resolved(running, "degraded")


def test_a_flood_of_events_is_bounded_and_costs_other_kinds_nothing(client, observe, monkeypatch):
    monkeypatch.setattr(event_watch, "MAX_TRACKED", 10)
    thing = client.create(Thing.new("a"))
    running = observe("things")
    for number in range(8):
        warn(client, thing, f"Reason{number}", at=number - 10, message="x" * 100_000)
    for number in range(30):
        warn(client, thing | {"kind": "Pod", "metadata": thing["metadata"] | {"name": str(number)}})
    warn(client, thing, "Last")
    answer = eventually(lambda: "Last" in str(found := health_of(running)) and found)
    assert (len(answer["events"]), len(str(answer)) < 20_000) == (5, True)
    assert running.thread.call(lambda runtime: len(runtime.health.events._objects)) == 10


def test_it_works_without_the_permission_for_events_and_says_so(cluster, client, observe):
    account = Account(cluster)
    account.grant("things", "get", "list", "watch")
    warn(client, client.create(Thing.new("a")))
    running = observe("things", via=account.config)
    watch = eventually(lambda: (w := running.thread.snapshot()["event_watch"])["rule"] and w)
    assert (watch["state"], "resources: [events]" in watch["rule"]) == ("forbidden", True)
    unchecked = " ".join(becomes(running, "healthy")["unchecked"])
    assert "may not list and watch events" in unchecked
    assert "may not list deployments.apps" in unchecked
    running.clock.advance(10)
    assert findings(running) == []
    account.grant("events", "list", "watch", group="")
    becomes(running, "degraded", "warning-event", step=10)


def test_a_failed_job_counts_until_a_newer_one_is_created(client, observe):
    running = observe("things", "jobs")
    thing = client.create(Thing.new("a"))
    spec = {"template": {"spec": pod_spec(restartPolicy="Never")}}
    failed = client.create(Job.new("first", spec=spec), owner=thing)
    why = {"reason": "BackoffLimitExceeded", "lastTransitionTime": stamp(-60)}
    conditions = [condition(name, True, **why) for name in ("FailureTarget", "Failed")]
    client.patch_status(failed, {"startTime": stamp(-90), "conditions": conditions})
    becomes(running, "degraded", "child-degraded", text="BackoffLimitExceeded")
    assert only(running, "degraded")["kind"] == "Thing"
    eventually(lambda: stamp() > failed["metadata"]["creationTimestamp"])
    client.create(Job.new("second", spec=spec), owner=thing)
    becomes(running, "healthy")
    resolved(running, "degraded")


def test_children_of_kinds_that_are_not_observed_are_found(client, observe):
    things = {name: client.create(Thing.new(name)) for name in ("a", "b", "ready")}
    client.patch_status(things["ready"], {"conditions": [condition("Ready", True)]})
    warn(client, client.create(deployment("web", None), owner=things["a"]), "FailedCreate")
    for name in ("b", "ready"):
        pod = client.create(Pod.new(name, spec=pod_spec()), owner=things[name])
        client.patch_status(pod, {"phase": "Failed", "reason": "Evicted"})
    running = observe("things")
    raised(running, "degraded", "Deployment", count=1, step=5)
    raised(running, "degraded", "It has failed: Evicted", count=1, step=5)
    answer = becomes(running, "degraded", "warning-event", text="FailedCreate")
    assert [(each["name"], each["is_watched"]) for each in answer["children"]] == [("web", False)]
    becomes(running, "healthy", name="ready")


def test_an_object_that_is_reconciled_and_observed_is_judged_once(cluster, client, operate):
    async def work(thing, client):
        raise TerminalError("No such size")

    observed = [KindPattern.parse(f"things.v1.{GROUP}")]
    cluster._record = lambda record: None
    client.create(Thing.new("a", labels={"ours": "yes"}))
    client.create(Thing.new("b"))
    running = operate(work, labels="ours", options={"observed": observed})
    becomes(running, "healthy", name="b")
    becomes(running, "degraded", "run-failed")
    assert [each["controller"] for each in health_answers(running)] == ["thing"]


def test_reports_are_coalesced_and_say_what_is_gone(client, observe):
    first = client.create(Thing.new("a"))
    running, taken = observe("things"), []

    def news(count):
        eventually(lambda: taken.extend(running.thread.take_health(1)) or len(taken) >= count)
        return [(each["name"], each["health"]) for each in (taken.pop(0) for _ in range(count))]

    assert news(2) == [("a", "healthy"), ("", None)]
    passing = client.create(Thing.new("passing"))
    becomes(running, "healthy", name="passing")
    client.delete(passing)
    client.patch_status(first, {"conditions": [condition("Ready", False)]})
    becomes(running, "progressing", "not-ready")
    client.patch_status(first, {"conditions": [condition("Degraded", True)]})
    becomes(running, "degraded", "not-ready")
    eventually(lambda: running.thread.call(lambda r: not any(k.due for k in kinds_of(r))))
    assert news(1) == [("a", "degraded")]
    client.delete(first)
    assert news(1) == [("a", None)]
    assert running.thread.take_health(10) == []


def kinds_of(runtime):
    return runtime.health.tracker.kinds.values()


def test_health_is_unknown_while_the_watch_is_down(cluster, client, observe, proxy):
    with_conditions(client, "a", condition("Stalled", True))
    proxy.answer("/statuslesses", 500)
    running = observe("things", "statuslesses", via=proxy.config, readable=1)
    becomes(running, "degraded", "not-ready")
    eventually(lambda: "degraded" not in running.thread.snapshot()["unchecked"])
    proxy.answer("/things", 500)
    proxy.cut_watches()
    assert "Cannot watch Thing" in becomes(running, "unknown")["unchecked"][0]
    assert "degraded" in running.thread.snapshot()["unchecked"]


@pytest.fixture
def workloads(control_plane):
    process = WorkloadControllers(control_plane.folder).process()
    process.start()
    yield
    process.stop(grace=0)


@pytest.mark.usefixtures("workloads")
def test_the_real_deployment_controller_leads_to_a_quota_and_to_an_image(
    cluster, client, observe, operate
):
    async def work(thing, client):
        await client.apply(deployment("web", cluster.namespace), owner=thing)

    quota = client.create(Kind("v1", "ResourceQuota").new("none", spec={"hard": {"pods": "0"}}))
    client.patch_status(quota, {"hard": {"pods": "0"}, "used": {"pods": "0"}})
    observer, operator = observe("deployments"), operate(work, owns=[Deployment])
    client.create(Thing.new("a"))

    def cause(running, name, kind, text):
        reasons = health_of(running, name, kind)["reasons"]
        assert reasons[0]["code"] == "child-degraded"
        assert text in reasons[0]["message"]
        return [each["kind"] for each in reasons[0]["chain"]]

    eventually(lambda: cause(observer, "web", Deployment, "exceeded quota: none") == ["ReplicaSet"])
    only(observer, "degraded", "exceeded quota", step=10)
    client.delete(quota)
    (pod,) = eventually(lambda: client.list(Pod, cluster.namespace), timeout=60)
    waiting = {"reason": "ImagePullBackOff", "message": "Back-off pulling image"}
    state = {"name": "app", "image": "app:1", "imageID": "", "ready": False, "restartCount": 0}
    client.patch_status(pod, {"containerStatuses": [state | {"state": {"waiting": waiting}}]})
    chain = ["Deployment", "ReplicaSet", "Pod"]
    eventually(lambda: cause(operator, "a", Thing, "ImagePullBackOff") == chain)

    state |= {"ready": True, "state": {"running": {}}}
    ready = {"phase": "Running", "conditions": [condition("Ready", True)]}
    client.patch_status(pod, ready | {"containerStatuses": [state]})
    becomes(operator, "healthy")
    becomes(observer, "healthy", name="web", kind=Deployment)
