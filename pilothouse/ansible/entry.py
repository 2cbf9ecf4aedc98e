"""One entry of a watches file, checked and with its paths found."""

from dataclasses import dataclass

from pilothouse.ansible.locations import Playbook, Role
from pilothouse.kube.kind import Kind, Object
from pilothouse.kube.selectors import Selector


@dataclass(frozen=True)
class Finalizer:
    name: str
    content: Playbook | Role
    vars: Object


@dataclass(frozen=True)
class WatchesEntry:
    line: int
    kind: Kind
    content: Playbook | Role
    vars: Object
    finalizer: Finalizer | None
    selector: Selector
    blacklist: frozenset[Kind]
    reconcile_period: float  # 0 leaves it to the options; below 0 is never
    max_runner_artifacts: int
    manage_status: bool
    watch_dependent_resources: bool
    watch_cluster_scoped_resources: bool
    watch_annotations_changes: bool
    snake_case_parameters: bool
    mark_unsafe: bool
