"""One stretch of kopf's work on one object, which a pause lets finish or keeps from starting."""

import time
import traceback
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from pilothouse.cache.store import Change
from pilothouse.controller.outcomes import Verdict
from pilothouse.controller.run import Run
from pilothouse.handlers.calls import current_stack
from pilothouse.handlers.tracebacks import Position, position
from pilothouse.kube.diff import Path
from pilothouse.kube.errors import ClientRevoked
from pilothouse.kube.kind import Key
from pilothouse.reports.pauses import PauseScope
from pilothouse.reports.records import MAX_TASKS, ReconcileRecord, Task
from pilothouse.reports.text import clip, summary


class Occasion(Enum):
    EVENT = auto()  # one pass over the object
    TIMER = auto()
    DAEMON = auto()
    BOOKKEEPING = auto()  # a write of kopf's own, outside any pass


class Refusal(Enum):
    HELD = auto()
    STANDBY = auto()  # another manager is doing the work


class Refused(BaseException):
    """Leaves a pass or a timer's call early. kopf would take an Exception for a fault."""

    def __init__(self, refusal: Refusal) -> None:
        self.refusal = refusal


class Errand(NamedTuple):
    """What kopf asks a turn for."""

    occasion: Occasion
    key: Key
    uid: str
    change: Change | None = None  # None for an object that was listed, or whose event is replayed
    is_gone: bool = False
    handler: str = ""  # the timer's or daemon's id
    source: str = ""


class Cycle(NamedTuple):
    """The change that kopf is working through, in as many passes as its handlers need."""

    reason: str  # create, update, delete or resume; anything else means that there is none
    paths: Sequence[Path]
    digest: int


class Called(NamedTuple):
    """One call of a handler."""

    id: str
    type: str
    source: str
    retry: int
    seconds: float
    error: BaseException | None
    is_final: bool  # kopf will not call it again for this cause
    delay: float | None  # until its next call, if that is known
    is_waiting: bool  # for its sub-handlers


class Origin(NamedTuple):
    """The handler that some code was started by."""

    id: str
    source: str


class LateWrite(NamedTuple):
    """A write by a task or a thread that has outlived its turn."""

    origin: Origin
    target: Key
    refusal: ClientRevoked | None = None


@dataclass(eq=False)
class Turn(Run):
    """The manager makes it, kopf's thread fills it in, and then the manager records it."""

    errand: Errand
    past_pauses: Sequence[PauseScope]  # the controller's, each with its end as `expires_at`
    is_paused: Callable[[], bool]  # safe to call from any thread
    on_late_write: Callable[["Turn", LateWrite], None]  # called before the write, and after it
    calls: list[Called] = field(default_factory=list)
    cycle: Cycle | None = None
    error: BaseException | None = None  # kopf's own, such as a patch that was refused
    # Whether any handler's filters match the object. None if this pass could not tell.
    is_selected: bool | None = None
    at_work: object = None  # the coroutine, or the id of the thread, of the handler under way
    still_failing: str = ""
    has_begun: bool = False  # a handler has been called
    is_withdrawn: bool = False  # a pause came before that

    def __post_init__(self) -> None:
        super().__post_init__()
        self.is_aside = self.errand.occasion is not Occasion.EVENT

    def position(self) -> Position | None:
        return position(traceback.walk_tb(current_stack(self.at_work)))

    def revoke(self, reason: str) -> None:
        """Its writes are refused from now on. Nothing here can stop a handler."""
        self.context.revoke(reason)

    def begin_handler(self) -> None:
        """Withdraw the turn if a pause came while its first handler waited, as for a thread."""
        is_first = not (self.has_begun or self.calls or self.errand.occasion is Occasion.DAEMON)
        if is_first and self.is_paused():
            self.is_withdrawn = True
            raise Refused(Refusal.HELD)
        self.has_begun = True

    def paused_since(self, start: float) -> float:
        """The seconds for which pauses have held the object since then."""
        total = 0.0
        own = (each for each in self.past_pauses if each.covers(*self.work.key, each.since or 0))
        for since, until in sorted((each.since or 0, each.expires_at or 0) for each in own):
            total, start = total + max(until - max(since, start), 0), max(start, until)
        return total

    def conclude(self, verdict: Verdict, *, goes_on: bool = False) -> None:
        tasks = [self._task(each) for each in self.calls]
        if goes_on:
            name, source = self.errand.handler, self.errand.source
            tasks = [
                {
                    "name": name,
                    "result": "failed" if verdict.error else "running",
                    "duration_ms": 0,
                    "message": self.text_of(verdict.error) if verdict.error else "",
                    "source": source,
                }
            ]
        self.journal.tasks, self.journal.tasks_omitted = tasks[:MAX_TASKS], len(tasks[MAX_TASKS:])
        if self.errand.occasion is Occasion.DAEMON:
            self.started_at = time.time()
            self.began = self.work.ready_at = time.monotonic()  # its life is no latency
        self.record_outcome(verdict)

    def text_of(self, error: BaseException) -> str:
        with self.context.masks.in_use():
            return clip(summary(error))

    def _task(self, call: Called) -> Task:
        return {
            "name": call.id,
            "result": "failed" if call.error else "running" if call.is_waiting else "ok",
            "duration_ms": round(call.seconds * 1000, 3),
            "message": self.text_of(call.error) if call.error else "",
            "source": call.source,
        }

    def _record(self, verdict: Verdict) -> ReconcileRecord:
        record = super()._record(verdict)
        if tasks := record["tasks"]:
            record["triggers"][0]["handler"] = tasks[-1]["name"]
        if self.still_failing and not verdict.error:
            record["still_failing"] = self.still_failing
        return record


# Tasks and threads that kopf or a handler starts inherit it, and may outlive the turn.
current_turn: ContextVar[Turn | None] = ContextVar("turn", default=None)
current_origin: ContextVar[Origin] = ContextVar("origin", default=Origin("kopf", ""))  # noqa: B039
