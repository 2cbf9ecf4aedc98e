"""Runs a reconciler once, and makes the record of that run."""

import asyncio
import logging
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import TracebackType
from typing import TYPE_CHECKING, NamedTuple

from pilothouse.cache.entry import CachedObject
from pilothouse.client.connection import current_caller
from pilothouse.client.journal import FAILED_TASKS, identity
from pilothouse.client.kept_ready import KeptReady
from pilothouse.client.run_context import RunContext
from pilothouse.controller import ready_report
from pilothouse.controller.outcomes import Decision, decide, failure, origin_of
from pilothouse.controller.queue import Timer, Work, wall_time
from pilothouse.handlers.calls import Handler, HandlerCall, Result
from pilothouse.handlers.reconcile import Request
from pilothouse.handlers.tracebacks import Position, position, user_traceback
from pilothouse.kube.errors import ClientRevoked
from pilothouse.kube.kind import Key
from pilothouse.masking.masks import mask
from pilothouse.registry.registrations import ControllerRegistration
from pilothouse.reports.records import Outcome, ReconcileRecord
from pilothouse.reports.text import clip, summary
from pilothouse.tracing import spans

if TYPE_CHECKING:
    from opentelemetry.trace import Span

log = logging.getLogger("pilothouse.ready")

# How a withdrawn run ends, whatever its handler did.
WITHDRAWN = Decision("requeue", delay=1.0, trigger="requeue")


class ObjectRef(NamedTuple):
    """Names one object of one controller."""

    controller: str
    key: Key


@dataclass(eq=False)
class Run:
    """One call of a reconciler, with its timeout, outcome and record."""

    registration: ControllerRegistration
    work: Work
    uid: str
    is_absent: bool  # The object was not in the cache.
    context: RunContext

    def __post_init__(self) -> None:
        self.started_at = time.time()
        self.began = time.monotonic()
        self.attempt = 1
        self.failures = 0  # The earlier attempts that failed, and did not merely wait.
        self.was_deleted = False  # A deleted object's failure must not count against a new one.
        self.is_revoked = False
        self.is_background = False  # The run may overlap others, as a kopf timer's run does.
        self.outcome: Outcome | None = None
        self.error_origin = ""
        self.still_failing = ""  # The object's error from an earlier run, if this one leaves it.
        self.waiting_for = ""  # The `reason` of the `Requeue` that the run returned, masked.
        self.next_run: Timer | None = None
        self.asked_delay: float | None = None  # The seconds until `next_run`, before any limit.
        self.ref = ObjectRef(self.registration.name, self.work.key)
        self.journal = self.context.journal
        self._span: Span | None = None
        self._deadline: asyncio.TimerHandle | None = None
        # With `ready_condition`, the object as the run found it, and the task that reports on it.
        self._reported: CachedObject | None = None
        self._report: asyncio.Task[Decision] | None = None

    def start(
        self,
        handler: Handler,
        entry: CachedObject | None,
        on_decision: Callable[["Run", Decision], None],
        on_end: Callable[["Run"], None],
    ) -> None:
        """Call the handler. After a timeout, `on_decision` is called well before `on_end`."""
        self._on_decision, self._on_end = on_decision, on_end
        context, (namespace, name) = self.context, self.work.key
        timeout = self.registration.timeout
        if self.registration.ready_condition and entry:
            self._reported = entry
            context.kept_ready = KeptReady(self.registration.kind, entry)
        token = current_caller.set(context)
        self._span = spans.begin()
        with spans.inside(self._span), self.context.masks.in_use():
            client = context.client
            request = Request(name, namespace or None, dry_run=client.dry_run)
            self.call = HandlerCall(handler, request, client)
        current_caller.reset(token)
        self.call.result.add_done_callback(self._ended)
        if timeout is not None:
            self._deadline = self.call.result.get_loop().call_later(timeout, self._time_out)

    @property
    def last_step(self) -> asyncio.Future[Result] | asyncio.Future[Decision]:
        """The work that must end before the run is recorded: the handler, or the status write."""
        return self._report or self.call.result

    def stack(self) -> TracebackType | None:
        return self.call.position()

    def position(self) -> Position | None:
        """Return the line of the operator's code that the handler is at right now."""
        return position(traceback.walk_tb(self.stack()))

    def revoke(self, reason: str) -> None:
        """Stop the run because the manager may no longer act. Its object's status is left alone."""
        self._reported = None
        if self._report:
            self._report.cancel()
        self._cut_short(reason, "error", ClientRevoked)

    def _time_out(self) -> None:
        reason = f"it outlasted its timeout of {self.registration.timeout:g} s"
        self._cut_short(reason, "timeout", TimeoutError)

    def _cut_short(self, reason: str, outcome: Outcome, error_type: type[Exception]) -> None:
        self.context.revoke(reason)
        if self.is_revoked or self.call.result.done():
            return
        self.is_revoked = True
        error = error_type(f"The run was cut short: {self.context.revoked_because}")
        error.__traceback__ = self.call.position()
        self.call.interrupt()
        self._conclude(self._failure(outcome, error))

    def _decide(self, result: Result) -> Decision:
        attempt = self.failures + 1
        return decide(result, self.registration, self.work.key, attempt, self.context.period)

    def _failure(self, outcome: Outcome, error: BaseException) -> Decision:
        return failure(outcome, error, self.failures + 1, self.registration.backoff)

    def _ended(self, result: asyncio.Future[Result]) -> None:
        if self._deadline:
            self._deadline.cancel()
        try:
            if not self.is_revoked:
                # A handler that returns with a cancellation still pending leaves no result.
                ending = (
                    Result(error=asyncio.CancelledError())
                    if result.cancelled()
                    else result.result()
                )
                self._conclude(
                    WITHDRAWN if self.context.withdrawn_because else self._decide(ending)
                )
        finally:
            if self._report:
                self._report.add_done_callback(lambda _: self._on_end(self))
            else:
                self._on_end(self)

    def _conclude(self, decision: Decision) -> None:
        """Pass the decision on. With `ready_condition`, write it to the object's status first."""
        is_gone = self.was_deleted or (self.uid, "") in self.journal.changes
        # A write conflict is retried at once, and says nothing about the object.
        is_news = decision is not WITHDRAWN and decision.outcome not in ("gone", "stale")
        if is_gone or not (self._reported and is_news):
            self._on_decision(self, decision)
            return
        self._report = asyncio.create_task(self._write_status(self._reported, decision))
        self._report.add_done_callback(
            lambda task: self._on_decision(self, decision if task.cancelled() else task.result())
        )

    async def _write_status(self, entry: CachedObject, decision: Decision) -> Decision:
        """Return the decision. If the write fails, return one that retries the run."""
        # A timeout has revoked the handler's context, and the status must still say so.
        context = replace(self.context, revoked_because=None)
        current_caller.set(context)
        with spans.inside(self._span), context.masks.in_use():
            try:
                await ready_report.write(context.session, entry.load(), decision)
            except Exception as error:
                if decision.error is None or decision.is_waiting:
                    return self._decide(Result(error=error))
                log.warning("The failure could not be written to the status: %s", summary(error))
                return self._failure("timeout" if self.is_revoked else "error", decision.error)
        return decision

    def finish(self, decision: Decision, next_run: Timer | None) -> ReconcileRecord:
        """Store how the run ended, and return its record."""
        self.outcome, self.asked_delay, self.next_run = decision.outcome, decision.delay, next_run
        self.error_origin = "" if decision.error is None else self._origin_of(decision.error)
        with self.context.masks.in_use():
            if self.context.masks.secrets:
                self.journal.mask_again()
            if decision.reason:
                self._note_wait(decision.reason)
            elif reason := self.context.withdrawn_because:
                self._log(
                    f"The run was stopped before a write, and will start over. {mask(reason)}"
                )
            record = self._record(decision)
        spans.finish(self._span, record)
        return record

    def _note_wait(self, reason: str) -> None:
        """Keep what the run waits for, and add it to the run's log."""
        self.waiting_for = clip(mask(reason), 500)
        if self.next_run:
            self.next_run = replace(self.next_run, reason=self.waiting_for)
        self._log(f"Waiting: {self.waiting_for}")

    def _log(self, message: str) -> None:
        self.journal.logs.add(
            {"at": time.time(), "level": "INFO", "logger": "pilothouse", "message": message}
        )

    def _origin_of(self, error: BaseException) -> str:
        if self.is_revoked:  # The line at which a run is cut short is a matter of chance.
            return type(error).__qualname__
        # A playbook has no line of Python, so the file and line of its failed task stand in.
        failed = (each for each in self.journal.tasks if each["result"] in FAILED_TASKS)
        return next((each.get("source") for each in failed), None) or origin_of(error)

    def _record(self, decision: Decision) -> ReconcileRecord:
        kind, work, journal, error = self.registration.kind, self.work, self.journal, decision.error
        return {
            **identity(kind, *work.key),
            "type": "reconcile",
            "controller": self.registration.name,
            "uid": self.uid,
            "started_at": self.started_at,
            "queued_ms": round((self.began - work.ready_at) * 1000, 3),
            "duration_ms": round((time.monotonic() - self.began) * 1000, 3),
            "attempt": self.attempt,
            "outcome": decision.outcome,
            "error": "" if error is None else clip(summary(error)),
            "traceback": "" if error is None else user_traceback(error),
            "next_at": wall_time(self.next_run),
            "triggers": [cause.as_trigger(kind, work.key) for cause in work.causes],
            "triggers_omitted": work.omitted,
            "writes": list(journal.writes.items),
            "writes_omitted": journal.writes.omitted,
            "logs": list(journal.logs.items),
            "logs_omitted": journal.logs.omitted,
            "absent": self.is_absent,
            "tasks": list(journal.tasks),
            "tasks_omitted": journal.tasks_omitted,
            "panicked": decision.panicked,
            "waiting": decision.is_waiting,
            "still_failing": "" if decision.has_failed else self.still_failing,
            "origin": self.context.origin,
            "leading_since": self.context.leading_since,
            "trace_id": None,
        }
