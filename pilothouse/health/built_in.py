"""Reads the status of Kubernetes' built-in kinds, by the rules of kstatus.

Two states count as failures here, although kstatus treats them as in progress. They are a container
that cannot be started, and Pods that the API server refuses to create.
"""

from collections.abc import Callable

from pilothouse.diagnosis.thresholds import OVERDUE
from pilothouse.health.problems import Problem, sentence
from pilothouse.health.readings import (
    AT_REST,
    NOTHING_SAID,
    READY,
    Reading,
    condition_problem,
    status_of,
)
from pilothouse.kube.conditions import as_map, conditions_by_type, maps_in, shown_text, time_in
from pilothouse.kube.kind import Object

Conditions = dict[str, Object]

# These are the kubelet's reasons for a waiting container that it has tried and failed to start.
_CANNOT_START = (
    "CrashLoopBackOff",
    "ImagePullBackOff",
    "ErrImagePull",
    "ErrImageNeverPull",
    "InvalidImageName",
    "CreateContainerConfigError",
    "CreateContainerError",
)


def _number(fields: Object, name: str, default: int = 0) -> int:
    value = fields.get(name)
    return value if type(value) is int else default


def _in_progress(text: str, path: str = "status", *, is_unreported: bool = False) -> Reading:
    problem = Problem("not-ready", "progressing", text, 0, cause=path, paths=(path,))
    return Reading((problem,), is_unreported=is_unreported)


def _failed(condition: Object, *, has_ended: bool = False) -> Reading:
    return Reading((condition_problem(condition, "degraded"),), has_ended=has_ended)


def _shortfall(status: Object, wanted: int, **states: str) -> Reading | None:
    """Return a reading for the first count of Pods that is below `wanted`, if any is.

    Each keyword is a field of the status, and its value completes the message.
    """
    for field, state in states.items():
        if (count := _number(status, field)) < wanted:
            return _in_progress(f"{count} of {wanted} Pods {state}.", f"status.{field}")
    return None


def _surplus(status: Object, wanted: int) -> Reading | None:
    if (extra := _number(status, "replicas") - wanted) <= 0:
        return None
    have = "has" if extra == 1 else "have"
    return _in_progress(f"{extra} of its Pods {have} yet to stop.", "status.replicas")


def _deployment(spec: Object, status: Object, conditions: Conditions) -> Reading:
    progressing, wanted = conditions.get("Progressing", {}), _number(spec, "replicas", 1)
    if status_of(conditions, "ReplicaFailure") == "True":
        return _failed(conditions["ReplicaFailure"])
    if progressing.get("reason") == "ProgressDeadlineExceeded":
        return _failed(progressing)
    has_deadline = _number(spec, "progressDeadlineSeconds", 2**31 - 1) < 2**31 - 1
    is_rolled_out = not has_deadline or (
        progressing.get("status") == "True"
        and progressing.get("reason") == "NewReplicaSetAvailable"
    )
    reading = (
        _shortfall(status, wanted, replicas="exist", updatedReplicas="are up to date")
        or _surplus(status, wanted)
        or _shortfall(status, wanted, availableReplicas="are available", readyReplicas="are ready")
    )
    if not reading and not (is_rolled_out and status_of(conditions, "Available") == "True"):
        reading = _in_progress("Its rollout has not been reported complete.", "status.conditions")
    if reading and spec.get("paused") is True:
        text = f"Its rollout is paused. {reading.problems[0].text}"
        return Reading((reading.problems[0]._replace(text=text, can_expire=False),))
    return reading or READY


def _replica_set(spec: Object, status: Object, conditions: Conditions) -> Reading:
    if status_of(conditions, "ReplicaFailure") == "True":
        return _failed(conditions["ReplicaFailure"])
    wanted = _number(spec, "replicas", 1)
    shortfall = _shortfall(
        status,
        wanted,
        fullyLabeledReplicas="exist",
        availableReplicas="are available",
        readyReplicas="are ready",
    )
    return shortfall or _surplus(status, wanted) or READY


def _stateful_set(spec: Object, status: Object, conditions: Conditions) -> Reading:
    strategy, wanted = as_map(spec.get("updateStrategy")), _number(spec, "replicas", 1)
    if strategy.get("type") == "OnDelete":
        return NOTHING_SAID
    shortfall = _shortfall(status, wanted, replicas="exist", readyReplicas="are ready")
    if reading := shortfall or _surplus(status, wanted):
        return reading
    if (partition := _number(as_map(strategy.get("rollingUpdate")), "partition", -1)) != -1:
        return _shortfall(status, wanted - partition, updatedReplicas="are up to date") or READY
    if reading := _shortfall(status, wanted, currentReplicas="are up to date"):
        return reading
    if status.get("currentRevision") != status.get("updateRevision"):
        return _in_progress("Its Pods are not all at the new revision.", "status.currentRevision")
    return READY


def _daemon_set(spec: Object, status: Object, conditions: Conditions) -> Reading:
    if "observedGeneration" not in status:
        return _in_progress("No controller has reported on it.")
    shortfall = _shortfall(
        status,
        _number(status, "desiredNumberScheduled"),
        currentNumberScheduled="are scheduled",
        updatedNumberScheduled="are up to date",
        numberAvailable="are available",
        numberReady="are ready",
    )
    return shortfall or READY


def _pod(spec: Object, status: Object, conditions: Conditions) -> Reading:
    phase, ready = status.get("phase"), conditions.get("Ready", {})
    # A failed Pod's owner must replace it or report it. An evicted Pod can remain for days.
    if phase in ("Succeeded", "Failed"):
        return AT_REST
    if phase == "Running" and ready.get("status") == "True":
        return READY
    for container in _containers(status):
        waiting = as_map(as_map(container.get("state")).get("waiting"))
        if (reason := waiting.get("reason")) in _CANNOT_START:
            parts = f"The container {shown_text(container.get('name'), 100)} is in {reason}"
            text = sentence(": ".join(filter(None, (parts, shown_text(waiting.get("message"))))))
            since = time_in(ready.get("lastTransitionTime")) or 0
            cause = "image" if "Image" in reason else reason
            paths = ("status.containerStatuses",)
            return Reading((Problem("not-ready", "degraded", text, since, cause, paths=paths),))
    scheduled = conditions.get("PodScheduled", {})
    if scheduled.get("status") == "False" and scheduled.get("reason") == "Unschedulable":
        # An autoscaler needs minutes to add a node.
        return Reading((condition_problem(scheduled, "degraded")._replace(patience=OVERDUE),))
    if phase == "Running":
        return _in_progress("It is running, but is not ready.", "status.conditions")
    is_unreported = not conditions and not status.get("containerStatuses")
    return _in_progress("It has not started.", "status.phase", is_unreported=is_unreported)


def failed_pod(pod: Object) -> Reading | None:
    """Return why the Pod has failed, or None. kstatus itself treats a failed Pod as finished."""
    status = as_map(pod.get("status"))
    if status.get("phase") != "Failed":
        return None
    parts = [shown_text(status.get("reason"), 100), shown_text(status.get("message"))]
    ends = [each.get("lastTransitionTime") for each in conditions_by_type(pod).values()]
    for container in _containers(status):
        end = as_map(as_map(container.get("state")).get("terminated"))
        ends.append(end.get("finishedAt"))
        if code := _number(end, "exitCode"):
            name, reason = shown_text(container.get("name")), shown_text(end.get("reason"), 100)
            parts.append(f"the container {name} exited with {code}" + f" ({reason})" * bool(reason))
    text = sentence(": ".join(filter(None, ["It has failed", *parts[:4]])))
    since = max((time_in(each) or 0 for each in ends), default=0)
    since = since or time_in(pod["metadata"].get("creationTimestamp")) or 0
    problem = Problem("not-ready", "degraded", text, since, "failed", paths=("status.phase",))
    return Reading((problem,), has_ended=True)


def _containers(status: Object) -> list[Object]:
    return maps_in(status.get("initContainerStatuses")) + maps_in(status.get("containerStatuses"))


def _job(spec: Object, status: Object, conditions: Conditions) -> Reading:
    is_suspended = spec.get("suspend") is True and status_of(conditions, "Suspended") == "True"
    if status_of(conditions, "Complete") == "True" or is_suspended:
        return AT_REST
    if status_of(conditions, "Failed") == "True":
        return _failed(conditions["Failed"], has_ended=True)
    if not status.get("startTime"):
        return _in_progress("It has not started.", "status.startTime", is_unreported=True)
    return Reading(is_working=True)


def _claim(spec: Object, status: Object, conditions: Conditions) -> Reading:
    if status.get("phase") == "Bound":
        return READY
    # It is normal for a claim to stay unbound until the first Pod uses it.
    (problem,) = _in_progress("It is not bound to a volume.", "status.phase").problems
    return Reading((problem._replace(can_expire=False),), is_unreported=True)


def _service(spec: Object, status: Object, conditions: Conditions) -> Reading:
    if spec.get("type") == "LoadBalancer" and not spec.get("clusterIP"):
        return _in_progress("It has no cluster IP.", "spec.clusterIP")
    return READY if as_map(status.get("loadBalancer")).get("ingress") else NOTHING_SAID


def _crd(spec: Object, status: Object, conditions: Conditions) -> Reading:
    established = conditions.get("Established", {})
    if status_of(conditions, "NamesAccepted") == "False":
        return _failed(conditions["NamesAccepted"])
    if established.get("status") == "False" and established.get("reason") != "Installing":
        return _failed(established)
    if established.get("status") == "True":
        return READY
    return _in_progress("It is being installed.", "status.conditions")


def _always_ready(spec: Object, status: Object, conditions: Conditions) -> Reading:
    return NOTHING_SAID


# The keys are API groups and kinds.
READERS: dict[tuple[str, str], Callable[[Object, Object, Conditions], Reading]] = {
    ("", "PersistentVolumeClaim"): _claim,
    ("", "Pod"): _pod,
    ("", "Service"): _service,
    ("apiextensions.k8s.io", "CustomResourceDefinition"): _crd,
    ("apps", "DaemonSet"): _daemon_set,
    ("apps", "Deployment"): _deployment,
    ("apps", "ReplicaSet"): _replica_set,
    ("apps", "StatefulSet"): _stateful_set,
    ("batch", "CronJob"): _always_ready,
    ("batch", "Job"): _job,
    ("policy", "PodDisruptionBudget"): _always_ready,
}
