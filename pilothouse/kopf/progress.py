"""Tracks one object across kopf's runs: why its handlers ran, and which are failing or due."""

import time
from collections import deque
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pilothouse.client.journal import bounded_paths
from pilothouse.controller.causes import Cause
from pilothouse.controller.outcomes import Decision, origin_of
from pilothouse.controller.queue import Timer
from pilothouse.controller.streaks import FailureStreak, extend
from pilothouse.handlers.error_signatures import signature_of
from pilothouse.kopf.handler_notes import HandlerNotes
from pilothouse.kopf.run import CallPurpose, CallResult, HandlingCycle, KopfRun, RunType
from pilothouse.kube.errors import ClientRevoked
from pilothouse.kube.kind import Kind
from pilothouse.reports.records import TriggerType

_TRIGGERS: dict[str, TriggerType] = {
    "create": "created",
    "update": "updated",
    "delete": "deleted",
    "resume": "startup",
}
# The reasons that kopf's stored state can show. It cannot show whether a resume has been handled.
STORED_REASONS = ("create", "update", "delete")
_OUTSIDE_CYCLES = ("event", "timer", "daemon")  # These handlers run outside a `HandlingCycle`.
_KOPF = ""  # This stands in for a handler's id when kopf itself fails.


class Failure(NamedTuple):
    streak: FailureStreak
    call: CallResult | None  # It is None if kopf itself failed.


@dataclass(slots=True)
class ObjectProgress:
    uid: str
    version: str = ""  # The resource version that the last finished pass was for.
    # The changes that kopf has not finished handling.
    edits: deque[Cause] = field(default_factory=lambda: deque(maxlen=8))
    failures: dict[str, Failure] = field(default_factory=dict)  # The keys are handlers' ids.
    due: dict[str, Timer] = field(default_factory=dict)  # Each handler's next call.
    ignored: tuple[float, Cause] | None = None  # The last edit, if it called no handler.
    # Whether any handler matches. It is None until a pass shows that.
    is_selected: bool | None = None
    notes: HandlerNotes = field(default_factory=HandlerNotes)

    def causes_of(self, run: KopfRun, kind: Kind) -> list[Cause]:
        """Return the causes to record for a run.

        kopf's own patch often triggers the pass, so this looks for the edit that the handlers
        handled.
        """
        causes, cycle = run.work.causes, run.cycle
        if cycle and any(each.type not in _OUTSIDE_CYCLES for each in run.calls):
            causes = [self._cause_of(cycle, kind, run)]
        return [Cause("retry")] * any(each.retry for each in run.calls) + causes

    def is_self_triggered(self, run: KopfRun) -> bool:
        """Return whether only kopf's own writes, or retries with no delay, triggered this pass."""
        if retried := [self.due.get(call.id) for call in run.calls if call.retry]:
            return all(timer and timer.as_cause().is_immediate for timer in retried)
        return run.work.is_self_triggered

    def _cause_of(self, cycle: HandlingCycle, kind: Kind, run: KopfRun) -> Cause:
        trigger = _TRIGGERS[cycle.reason]
        if trigger == "startup":
            return Cause(trigger)
        paths, omitted = bounded_paths(cycle.paths if trigger == "updated" else ())
        edits = [
            each
            for each in self.edits
            if (each.type == "created" == trigger) or not set(each.paths).isdisjoint(paths)
        ]
        # Some of the paths may have changed while no manager was running.
        is_whole = set(paths) <= {path for each in edits for path in each.paths}
        writers = {each.writer for each in edits}
        writer = writers.pop() if is_whole and len(writers) == 1 else None
        is_own = bool(writer) and all(each.own_write for each in edits)
        return Cause(trigger, kind, run.work.key, tuple(paths), omitted, writer, is_own)

    def failed_changes(self) -> dict[str, CallPurpose]:
        """Return the `CallPurpose` of each handler that has failed on a change, by its id."""
        return {
            name: call.purpose
            for name, (_, call) in self.failures.items()
            if call and call.purpose.reason
        }

    def retried_changes(self) -> list[str]:
        """Return the ids of the handlers that kopf will retry for a change of the object."""
        return [
            name
            for name, work in self.failed_changes().items()
            if str(work.reason) in STORED_REASONS
            and self.failures[name].streak.outcome != "terminal"
        ]

    def holding_deletion(self) -> list[FailureStreak]:
        """Return the failures and waits that keep kopf from removing its finalizer."""
        own = self.failures.get(_KOPF) if self.notes.failed_pass else None
        retried = [
            streak
            for streak, call in self.failures.values()
            if call and str(call.purpose.reason) == "delete" and streak.outcome != "terminal"
        ]
        return [own.streak, *retried] if own else retried

    def drop(self, name: str) -> None:
        """Forget a handler's failure and its next call."""
        self.failures.pop(name, None)
        self.due.pop(name, None)

    def update(self, run: KopfRun) -> Decision:
        """Update the failures and timers from a finished run, and return its outcome."""
        if run.request.run_type is RunType.EVENT and run.error is None:
            self._update_from_pass(run)
        elif run.request.run_type is not RunType.BOOKKEEPING:
            self.due.pop(run.request.handler, None)
        decisions = [self._update_from_call(run, each) for each in run.calls]
        if isinstance(run.error, ClientRevoked):
            return Decision("error", run.error)
        if run.error is not None:  # kopf does not try again until the object changes.
            self._fail(run.request.handler or _KOPF, run, Decision("terminal", run.error), None)
            return Decision("terminal", run.error)
        failed = [each for each in decisions if each.error is not None]
        failed.sort(key=lambda each: each.is_waiting)
        if run.request.is_gone and not failed:
            return Decision("gone")
        return next(iter(failed or decisions[-1:]), Decision("success"))

    def _update_from_pass(self, run: KopfRun) -> None:
        cycle, is_known = run.cycle, run.is_selected is not None
        if run.is_selected is not None:
            self.is_selected = run.is_selected
        elif run.calls:
            self.is_selected = True
        if run.journal.changes:
            self.failures.pop(_KOPF, None)
        is_idle = is_known and (cycle is None or cycle.reason not in _TRIGGERS)
        called = {each.id for each in run.calls}
        for name, (streak, call) in list(self.failures.items()):
            if call and call.type == "event":
                # Each new event goes to all the handlers whose filters match.
                is_over = not (name in called or run.request.is_repeat)
            else:
                has_lost_retry = is_idle and name in run.failed and streak.outcome != "terminal"
                is_over = name in run.unwanted or has_lost_retry
            if is_over:
                self.drop(name)
        self._note_if_ignored(run)
        if is_idle and not run.journal.changes:
            self.edits.clear()

    def _note_if_ignored(self, run: KopfRun) -> None:
        """Remember a change by someone else for which kopf called no handler."""
        cause = run.work.causes[0]
        is_retrying = any(each.type == "retry" for each in self.due.values())
        if run.calls:
            self.ignored = None
        elif run.is_selected is not None and cause.paths and not (cause.own_write or is_retrying):
            # An ignored change to the status never replaces an ignored edit.
            is_edit_kept = cause.is_status and self.ignored and not self.ignored[1].is_status
            self.ignored = self.ignored if is_edit_kept else (time.time(), cause)

    def _update_from_call(self, run: KopfRun, call: CallResult) -> Decision:
        trigger: TriggerType = "period" if call.is_final else "retry"
        decision = Decision("success", None, call.delay, trigger)
        if call.awaits_children:
            decision = Decision("requeue", None, call.delay, "requeue")
        self.due.pop(call.id, None)
        if call.delay is not None and not call.awaits_children:
            self.due[call.id] = Timer(time.monotonic() + call.delay, trigger, call.delay)
        if call.error is None:
            self.failures.pop(call.id, None)
            if call.is_final and call.type != "subhandler":
                self._clear_terminal_failures(run, call.purpose)
            return decision
        is_over = call.is_final and call.delay is None
        decision = decision._replace(
            outcome="terminal" if is_over else "error", error=call.error, is_waiting=call.is_waiting
        )
        self._fail(call.id, run, decision, call)
        return decision

    def _clear_terminal_failures(self, run: KopfRun, done: CallPurpose) -> None:
        """Clear the terminal failures of a function that has since succeeded for another change.

        The function may be registered under several ids, or may have failed in a sub-handler.
        """
        for name, (streak, call) in list(self.failures.items()):
            if call is None or streak.outcome != "terminal" or streak.run_at == run.started_at:
                continue
            failed = call.purpose
            if failed.handler.fn == done.handler.fn and not failed.is_same_change(done):
                self.drop(name)

    def _fail(self, name: str, run: KopfRun, decision: Decision, call: CallResult | None) -> None:
        assert decision.error is not None
        error = run.text_of(decision.error)
        error = f"{name}: {error}" if name else error
        latest = FailureStreak(
            attempts=1,
            since=run.started_at,
            outcome=decision.outcome,
            error=error,
            origin=origin_of(decision.error),
            run_at=run.started_at,
            is_waiting=decision.is_waiting,
            handler=name,
            signature="" if decision.is_waiting else signature_of(decision.error),
        )
        earlier = self.failures.get(name)
        streak = extend(earlier.streak if earlier else None, latest)
        # The exception is left out, as its traceback would keep the handler's variables alive.
        self.failures[name] = Failure(streak, call._replace(error=None) if call else None)

    def failure_and_timer(self) -> tuple[FailureStreak | None, Timer | None]:
        """Return the oldest failure, or else the oldest wait, with the timer of its retry.

        If there is neither, return None and the soonest timer.
        """
        if not self.failures:
            return None, min(self.due.values(), key=lambda timer: timer.at, default=None)
        streaks = (each.streak for each in self.failures.values())
        first, *others = sorted(streaks, key=lambda each: (each.is_waiting, each.since))
        return replace(first, others=tuple(others)), self.due.get(first.handler)
