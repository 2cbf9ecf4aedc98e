"""The records of reconciles, admissions and observed changes, as plain JSON.

Times are seconds since the epoch. A cluster-scoped object has the namespace "". Records hold field
paths, never an object's values. A field is `NotRequired` only if it is rare and belongs to a list's
items, where it would otherwise be stored millions of times.
"""

from collections.abc import Callable
from typing import Literal, NotRequired, TypeAlias, TypedDict

Outcome: TypeAlias = Literal["success", "requeue", "gone", "stale", "terminal", "error", "timeout"]
TriggerType: TypeAlias = Literal[
    "startup",
    "created",
    "updated",
    "deleted",
    "deselected",
    "requeue",
    "retry",
    "period",
    "manual",
    "daemon",
]
ChangeType: TypeAlias = Literal["created", "updated", "deleted"]
# What first caused a run: someone's edit, the manager's start, or routine work such as a period.
Origin: TypeAlias = Literal["edit", "start", "routine"]

FAILURES: frozenset[Outcome] = frozenset({"terminal", "error", "timeout"})

CONVERT = "CONVERT"  # The `operation` of an admission record that describes a CRD conversion.
UNANSWERED = 0  # An admission's `code` if the API server hung up before it got the answer.

MAX_TRIGGERS = 20
MAX_WRITES = 50
MAX_LOGS = 100
MAX_TASKS = 300
MAX_PATHS = 20
MAX_WARNINGS = 5
MAX_CHANGED_CONDITIONS = 10
MAX_PATH_CHARS = 300
MAX_TRACEBACK_CHARS = 16_000


class Identity(TypedDict):
    """Names a Kubernetes object."""

    api_version: str
    kind: str
    namespace: str
    name: str


class Trigger(Identity):
    """One reason why a run was queued.

    The identity names the object that changed, which may be a child of the reconciled object.
    """

    type: TriggerType
    paths: list[str]
    paths_omitted: int
    writer: str | None  # The field manager. None if it is unknown, or for a timer.
    own_write: bool
    handler: NotRequired[str]  # The kopf handler that ran, which tells two timers' runs apart.
    # Present if only the metadata is watched, so other fields may have changed too.
    metadata_only: NotRequired[bool]


class Write(Identity):
    """One write request that a run sent to the API server."""

    verb: str  # Such as create, apply, patch_status, deletecollection or event.
    paths: list[str]  # Empty for a delete, and for a write that changed nothing.
    paths_omitted: int
    status: int  # The HTTP status, or 0 if no response came.
    # Whether the write changed the cluster. If that is unknown, this is None and `paths` lists the
    # fields that were sent.
    changed: bool | None
    warnings: list[str]  # The API server's warnings, with quoted values removed.
    restarts_pods: NotRequired[bool]  # Present if it changed a workload so that its Pods restart.


class LogLine(TypedDict):
    at: float
    level: str
    logger: str
    message: str
    extra: NotRequired[dict[str, str | int | float | bool | None]]


class Task(TypedDict):
    """One task of a playbook, or one call of a kopf handler."""

    name: str
    result: Literal[
        "ok", "changed", "skipped", "ignored", "rescued", "failed", "unreachable", "running"
    ]
    duration_ms: float
    message: str  # Why the task failed, if it did.
    source: NotRequired[str]  # The "file:line" of a kopf handler, or of a failed Ansible task.


class ReconcileRecord(Identity):
    type: Literal["reconcile"]
    controller: str
    uid: str
    started_at: float
    queued_ms: float
    duration_ms: float
    attempt: int
    outcome: Outcome
    error: str
    traceback: str
    next_at: float | None
    triggers: list[Trigger]
    triggers_omitted: int
    writes: list[Write]
    writes_omitted: int
    logs: list[LogLine]
    logs_omitted: int
    tasks: list[Task]  # Empty unless a playbook or a kopf handler ran.
    tasks_omitted: int
    absent: bool  # The object was not in the controller's cache when the run began.
    panicked: bool  # The reconciler raised an exception that is not one of Pilothouse's own.
    waiting: bool  # The error is a `RetryError` or kopf's `TemporaryError`, and so is no failure.
    still_failing: str  # An earlier error of the object that this run did not clear.
    origin: Origin | None  # None if an older release made the record.
    # When the run's manager began to lead. It tells which start or deploy the run belongs to.
    leading_since: float | None
    trace_id: str | None  # None if the run has no span, and empty if its trace was not sampled.


class AdmissionRecord(Identity):
    type: Literal["admission"]
    path: str
    operation: str
    uid: str
    user: str
    dry_run: bool
    started_at: float
    duration_ms: float
    allowed: bool  # If the code is UNANSWERED, this is what the failure policy prescribes.
    code: int
    message: str
    paths: list[str]
    paths_omitted: int
    warnings: list[str]
    subresource: str
    # The API server calls some paths in several parts, and each call has its own record. For other
    # paths, these two are None.
    part: int | None
    parts: int | None
    denied: bool  # A kopf handler refused on purpose, although kopf's default code is 500.
    trace_id: str | None


class Condition(TypedDict):
    """One of an object's status conditions. Its text is masked and cut to length."""

    type: str
    status: str
    reason: str
    message: str
    changed_at: float | None


class ChangeRecord(Identity):
    """A change to an object of an observed kind."""

    type: Literal["change"]
    event: ChangeType
    uid: str
    at: float  # When the watch delivered the change.
    paths: list[str]
    paths_omitted: int
    writer: str | None  # The field manager, or None if it is unknown.
    owner: Identity | None
    # The conditions whose status or reason changed. A creation has all, and a deletion has none.
    conditions: list[Condition]


Record: TypeAlias = ReconcileRecord | AdmissionRecord | ChangeRecord

# A sink receives each record. It is called on the manager's event loop, so it must not block.
Sink: TypeAlias = Callable[[Record], None]
