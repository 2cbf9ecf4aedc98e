"""What a manager reports about the cluster that it runs against."""

import re
from dataclasses import dataclass

CLUSTER_NAME = re.compile(r"[a-z0-9]([-a-z0-9._]{0,61}[a-z0-9])?")
IN_CLUSTER = "in-cluster"  # stands for a pod's API address, which is the same in most clusters


@dataclass(frozen=True)
class ClusterIdentity:
    server: str
    name: str = ""  # empty in a pod that has no --cluster-name
    is_named: bool = False  # the name comes from --cluster-name, not the kubeconfig's context
    in_cluster: bool = False
    has_answered: bool = False  # the API server has given the uid, or refused to
    uid: str = ""  # of the namespace kube-system, if the manager may read that

    @property
    def address(self) -> str:
        return IN_CLUSTER if self.in_cluster else self.server


def name_from_context(context: str) -> str:
    """Make a cluster name from a kubeconfig context. Of an ARN, only the last part is used."""
    plain = re.sub(r"[^a-z0-9._]+", "-", context.rpartition("/")[2].lower())
    return plain[-63:].strip("-._")
