"""Kubernetes' own kinds that run containers, and the children that each of them makes."""

from pilothouse.kube.kind import Kind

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
