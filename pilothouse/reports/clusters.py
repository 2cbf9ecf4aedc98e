"""What a manager knows of which cluster it is on."""

import re
from dataclasses import dataclass

CLUSTER_NAME = re.compile(r"[a-z0-9]([-a-z0-9._]{0,61}[a-z0-9])?")
IN_CLUSTER = "in-cluster"  # stands for a pod's address, which is much the same in every cluster


@dataclass(frozen=True)
class ClusterIdentity:
    server: str
    name: str = ""  # empty in a pod that was given none
    is_named: bool = False  # by --cluster-name, and not after the kubeconfig's context
    in_cluster: bool = False
    has_answered: bool = False
    uid: str = ""  # of the namespace kube-system, if that may be read

    @property
    def address(self) -> str:
        return IN_CLUSTER if self.in_cluster else self.server


def name_from_context(context: str) -> str:
    """An ARN ends in the cluster's own name, after a slash."""
    plain = re.sub(r"[^a-z0-9._]+", "-", context.rpartition("/")[2].lower())
    return plain[-63:].strip("-._")
