"""Kubernetes' own kinds that run containers, and the children that each of them makes."""

from collections.abc import Sequence

from pilothouse.kube.diff import Path
from pilothouse.kube.kind import Kind, Object

POD = Kind("v1", "Pod")
_REPLICA_SET = Kind("apps/v1", "ReplicaSet")

CHILD_KINDS = {
    Kind("apps/v1", "Deployment"): _REPLICA_SET,
    _REPLICA_SET: POD,
    Kind("apps/v1", "StatefulSet"): POD,
    Kind("apps/v1", "DaemonSet"): POD,
    Kind("batch/v1", "Job"): POD,
}
# An observed custom object's children are looked for among these kinds.
USUAL_CHILDREN = (*(kind for kind in CHILD_KINDS if kind != _REPLICA_SET), POD)
_ROLLED_OUT = [Kind("apps/v1", each) for each in ("Deployment", "StatefulSet", "DaemonSet")]


def restarts_pods(workload: Object, changed: Sequence[Path]) -> bool:
    """Return whether Kubernetes replaces the Pods of a workload that has just had these changes."""
    if not any(path[:2] == ("spec", "template") for path in changed):
        return False
    if Kind.of(workload) not in _ROLLED_OUT:
        return False
    spec = workload["spec"]
    is_manual = spec.get("paused") or (spec.get("updateStrategy") or {}).get("type") == "OnDelete"
    return not is_manual and spec.get("replicas") != 0
