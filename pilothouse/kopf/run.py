"""Defines a kopf run: one pass over an object, one call of a timer, or the life of a daemon."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum, auto
from types import TracebackType
from typing import Any, NamedTuple

from pilothouse.cache.store import Change
from pilothouse.controller.late_writes import BackgroundTask
from pilothouse.controller.outcomes import Decision
from pilothouse.controller.queue import Timer
from pilothouse.controller.run import Run
from pilothouse.handlers.calls import current_stack
from pilothouse.kopf.filters import Verdict
from pilothouse.kube.diff import Path
from pilothouse.kube.kind import Key
from pilothouse.reports.records import ReconcileRecord, Task
from pilothouse.reports.text import clip, summary


class RunType(Enum):
    EVENT = auto()  # One pass over the object, for a watch event.
    TIMER = auto()
    DAEMON = auto()
    BOOKKEEPING = auto()  # A write of kopf's own, outside any pass.


class Refusal(Enum):
    """Why a run may not start."""

    HELD = auto()  # A pause covers the object, or the manager is not ready.
    STANDBY = auto()  # Another manager is doing the work.


class Refused(BaseException):
    """Ends a pass or a timer's call early. kopf would treat an `Exception` as a failure."""

    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


class RunRequest(NamedTuple):
    """Describes the work for which a wrapper asks the controller to start a run."""

    run_type: RunType
    key: Key
    uid: str
    changes: Sequence[Change] = ()  # Empty for an object that was listed, or for a replayed event.
    is_gone: bool = False
    is_repeat: bool = False  # The event is replayed, and `on.event` handlers have had it already.
    handler: str = ""  # The id of the timer or daemon.
    source: str = ""
    version: str = ""  # The resource version of the object that a pass is for.


class HandlingCycle(NamedTuple):
    """kopf's handling cycle: one change, which takes as many passes as its handlers need."""

    reason: str  # create, update, delete or resume. Any other value means that there is no cycle.
    paths: Sequence[Path]


class CallPurpose(NamedTuple):
    """The top-level handler and the change that a call is for. A sub-handler has its parent's."""

    handler: Any  # kopf's own handler object.
    reason: Any  # kopf's reason for the change. It is None outside a `HandlingCycle`.
    old: Any  # The state from which the change began.

    def is_same_change(self, other: "CallPurpose") -> bool:
        return self.reason is not None and (self.reason, self.old) == (other.reason, other.old)


class RunningCall(NamedTuple):
    """A call of a handler that has not returned."""

    id: str
    handler: Any  # kopf's own object for the top-level handler.
    at: float


class CallResult(NamedTuple):
    """The result of one call of a handler."""

    id: str
    type: str
    source: str
    purpose: CallPurpose
    retry: int
    seconds: float
    error: BaseException | None
    is_final: bool  # kopf will not call the handler again for this change.
    delay: float | None  # The seconds until its next call, if that is known.
    awaits_children: bool  # Its sub-handlers have not finished.
    is_waiting: bool  # The handler raised `TemporaryError`, and kopf will retry it.


@dataclass(eq=False)
class KopfRun(Run):
    """A run that the manager creates, kopf's thread fills in, and the manager then records."""

    request: RunRequest
    # Any thread may call these two functions. `paused_since` returns the seconds for which the
    # object has been paused since a given time.
    paused_since: Callable[[float], float]
    is_paused: Callable[[], bool]
    # This is called before and after each write by a task that outlives the run. The key is that of
    # the written object.
    on_late_write: Callable[["KopfRun", BackgroundTask, Key], None]
    calls: list[CallResult] = field(default_factory=list)
    # A parent comes before its sub-handler.
    running_calls: list[RunningCall] = field(default_factory=list)
    cycle: HandlingCycle | None = None
    has_ended_cycle: bool = False
    # The results of the static filters and of the callbacks. The keys are the `id()` of kopf's
    # handler objects.
    verdicts: Mapping[int, Verdict] = field(default_factory=dict)
    callbacks: dict[int, Verdict] = field(default_factory=dict)
    memory: Any = None  # kopf's memory of the object.
    # `failed` has the handlers that failed on earlier changes, by id. `unwanted` has the ids of
    # those that no longer match the object.
    failed: Mapping[str, CallPurpose] = field(default_factory=dict)
    unwanted: set[str] = field(default_factory=set)
    error: BaseException | None = None  # A failure of kopf itself, such as a refused patch.
    # Whether any handler's filters match the object. It is None if this pass could not tell.
    is_selected: bool | None = None
    running_in: object = None  # The current handler's coroutine, or the id of its thread.
    in_handler_since: float | None = None  # The `time.monotonic` at which that handler was called.
    has_begun: bool = False  # A handler has been called.
    # A pause began before the first handler, or the canary stopped a handler.
    is_withdrawn: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.is_background = self.request.run_type is not RunType.EVENT

    def stack(self) -> TracebackType | None:
        return current_stack(self.running_in)

    def revoke(self, reason: str) -> None:
        """Refuse the run's writes from now on. A kopf handler cannot be interrupted."""
        self.context.revoke(reason)

    def begin_handler(self) -> None:
        """Withdraw the run if a pause came while its first handler was waiting for a thread."""
        is_first = not (self.has_begun or self.calls or self.request.run_type is RunType.DAEMON)
        if is_first and self.is_paused():
            self.is_withdrawn = True
            raise Refused(Refusal.HELD)
        self.has_begun = True

    def finish(self, decision: Decision, next_run: Timer | None) -> ReconcileRecord:
        """Return the run's record, with each call of a handler as a task."""
        for call in self.calls:
            self.journal.add_task(self._task(call))
        if self.request.run_type is RunType.DAEMON:  # A daemon's lifetime is not a latency.
            self.started_at = time.time()
            self.began = self.work.ready_at = time.monotonic()
        record = super().finish(decision, next_run)
        if record["tasks"]:
            record["triggers"][0]["handler"] = record["tasks"][-1]["name"]
        return record

    def text_of(self, error: BaseException) -> str:
        with self.context.masks.in_use():
            return clip(summary(error))

    def _task(self, call: CallResult) -> Task:
        has_failed = call.error is not None
        return {
            "name": call.id,
            "result": "failed" if has_failed else "running" if call.awaits_children else "ok",
            "duration_ms": round(call.seconds * 1000, 3),
            "message": "" if call.error is None else self.text_of(call.error),
            "source": call.source,
        }


# Tasks and threads that kopf or a handler starts inherit this variable, and may outlive the run.
current_kopf_run: ContextVar[KopfRun | None] = ContextVar("kopf_run", default=None)
# The handler that started the calling task or thread.
current_origin: ContextVar[BackgroundTask] = ContextVar("origin")
