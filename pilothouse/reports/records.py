"""One record per reconcile, per admission and per observed change, as plain JSON.

Times are seconds since the epoch. A cluster-scoped object has the namespace "". Records hold
field paths, never an object's values.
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

FAILURES: frozenset[Outcome] = frozenset({"terminal", "error", "timeout"})

CONVERT = "CONVERT"  # the operation of an admission record that is of a conversion
UNANSWERED = 0  # an admission's code when the API server hung up before the answer

MAX_TRIGGERS = 20
MAX_WRITES = 50
MAX_LOGS = 100
MAX_TASKS = 300
MAX_PATHS = 20
MAX_WARNINGS = 5
MAX_PATH_CHARS = 300
MAX_TRACEBACK_CHARS = 16_000


class Identity(TypedDict):
    api_version: str
    kind: str
    namespace: str
    name: str


class Trigger(Identity):
    """A cause of a run. The identity is the source object's, which may be a child."""

    type: TriggerType
    paths: list[str]
    paths_omitted: int
    writer: str | None  # None if it is unknown, or if nobody wrote, as for a timer
    own_write: bool
    handler: NotRequired[str]  # the kopf handler that answered it, so that two timers' runs differ
    metadata_only: NotRequired[bool]  # fields outside the metadata may have changed too


class Write(Identity):
    verb: str  # create, update, patch, patch_status, apply, delete, event
    paths: list[str]  # empty when the write changed nothing, and for a delete
    paths_omitted: int
    status: int  # the HTTP status; 0 when no answer came
    # Whether the cluster changed. None if that is unknown, and then `paths` is what was sent.
    changed: bool | None
    warnings: list[str]  # the API server's, with values cut out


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
    message: str  # why it failed
    source: NotRequired[str]  # a kopf handler's "file:line"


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
    tasks: list[Task]  # only when a playbook or a kopf handler ran
    tasks_omitted: int
    absent: bool  # the object was not in the controller's cache when the run began
    panicked: bool  # it raised an exception that is not one of Pilothouse's
    still_failing: str  # the error of a kopf handler that was not part of this run
    trace_id: str | None  # None if the run has no span, and empty if its trace was not sampled


class AdmissionRecord(Identity):
    type: Literal["admission"]
    path: str
    operation: str
    uid: str
    user: str
    dry_run: bool
    started_at: float
    duration_ms: float
    allowed: bool  # with the code UNANSWERED, what the failure policy prescribes
    code: int
    message: str
    paths: list[str]
    paths_omitted: int
    warnings: list[str]
    subresource: str
    # Only for a path that the API server calls in several parts, each with a record.
    part: int | None
    parts: int | None
    denied: bool  # on purpose, despite the code 500, which is kopf's default
    trace_id: str | None


class ChangeRecord(Identity):
    """A change to an object of an observed kind."""

    type: Literal["change"]
    event: ChangeType
    uid: str
    at: float  # when the watch delivered it
    paths: list[str]
    paths_omitted: int
    writer: str | None  # None if it is unknown
    owner: Identity | None


Record: TypeAlias = ReconcileRecord | AdmissionRecord | ChangeRecord

# Called on the manager's event loop, so it must return at once.
Sink: TypeAlias = Callable[[Record], None]
