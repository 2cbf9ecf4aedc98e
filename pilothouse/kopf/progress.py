"""What kopf's turns have shown of one object: why its handlers ran, and which are failing."""

import time
from collections import deque
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from pilothouse.client.journal import bounded_paths
from pilothouse.controller.activity import Streak
from pilothouse.controller.causes import Cause
from pilothouse.controller.outcomes import Verdict, origin_of
from pilothouse.controller.queue import Timer
from pilothouse.kopf.turn import Called, Cycle, Occasion, Turn
from pilothouse.kube.errors import ClientRevoked
from pilothouse.kube.kind import Kind
from pilothouse.reports.records import TriggerType

_TRIGGERS: dict[str, TriggerType] = {
    "create": "created",
    "update": "updated",
    "delete": "deleted",
    "resume": "startup",
}
_APART = ("event", "timer", "daemon")  # the types of handler that belong to no cycle
_KOPF = ""  # in place of a handler's id, for a failure of kopf's own


class Failure(NamedTuple):
    streak: Streak
    cycle: Cycle | None


@dataclass(slots=True)
class Progress:
    uid: str
    edits: deque[Cause] = field(default_factory=lambda: deque(maxlen=8))  # not yet worked through
    failures: dict[str, Failure] = field(default_factory=dict)  # by handler
    due: dict[str, Timer] = field(default_factory=dict)  # likewise
    ignored: tuple[float, Cause] | None = None  # the last edit, if no handler was called for it
    is_selected: bool = True

    def causes_of(self, turn: Turn, kind: Kind) -> list[Cause]:
        """kopf's own notes often set off a pass, whose handlers answer an earlier edit."""
        causes, cycle = turn.work.causes, turn.cycle
        if cycle and any(each.type not in _APART for each in turn.calls):
            causes = [self._cause_of(cycle, kind, turn)]
        return [Cause("retry")] * any(each.retry for each in turn.calls) + causes

    def is_self_triggered(self, turn: Turn) -> bool:
        """Return whether only kopf's own writes, or retries with no wait, asked for this pass."""
        if retried := [self.due.get(call.id) for call in turn.calls if call.retry]:
            return all(timer and timer.as_cause().is_immediate for timer in retried)
        return turn.work.is_self_triggered

    def _cause_of(self, cycle: Cycle, kind: Kind, turn: Turn) -> Cause:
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
        return Cause(trigger, kind, turn.work.key, tuple(paths), omitted, writer, is_own)

    def take_in(self, turn: Turn) -> Verdict:
        if turn.errand.occasion is Occasion.EVENT and not turn.error:
            self._take_in_pass(turn)
        elif turn.errand.occasion is not Occasion.BOOKKEEPING:
            self.due.pop(turn.errand.handler, None)
        verdicts = [self._take_in_call(turn, each) for each in turn.calls]
        if isinstance(turn.error, ClientRevoked):
            return Verdict("error", turn.error)
        if turn.error:  # kopf does not try again until the object changes
            self._fail(turn.errand.handler or _KOPF, turn, Verdict("terminal", turn.error), None)
            return Verdict("terminal", turn.error)
        failed = [each for each in verdicts if each.error]
        if turn.errand.is_gone and not failed:
            return Verdict("gone")
        return next(iter(failed or verdicts[-1:]), Verdict("success"))

    def _take_in_pass(self, turn: Turn) -> None:
        cycle, is_known = turn.cycle, turn.is_selected is not None
        if turn.is_selected is not None:
            self.is_selected = turn.is_selected
        if turn.journal.changes:
            self.failures.pop(_KOPF, None)
        is_at_rest = is_known and (cycle is None or cycle.reason not in _TRIGGERS)
        is_called = any(each.type not in _APART for each in turn.calls)
        for name, (streak, its_cycle) in list(self.failures.items()):
            if streak.outcome == "terminal":
                is_over = is_called and its_cycle != cycle
            else:
                is_over = is_at_rest or bool(
                    cycle and its_cycle and its_cycle.reason != cycle.reason
                )
            if its_cycle and is_over:
                self.failures.pop(name)
                self.due.pop(name, None)
        self._note_if_ignored(turn)
        if is_at_rest and not turn.journal.changes:
            self.edits.clear()

    def _note_if_ignored(self, turn: Turn) -> None:
        cause = turn.work.causes[0]
        is_retrying = any(each.type == "retry" for each in self.due.values())
        if turn.calls:
            self.ignored = None
        elif turn.is_selected is not None and cause.paths and not (cause.own_write or is_retrying):
            # No report of status replaces a person's edit.
            is_edit_kept = cause.is_status and self.ignored and not self.ignored[1].is_status
            self.ignored = self.ignored if is_edit_kept else (time.time(), cause)

    def _take_in_call(self, turn: Turn, call: Called) -> Verdict:
        trigger: TriggerType = "period" if call.is_final else "retry"
        verdict = Verdict("success", None, call.delay, trigger)
        if call.is_waiting:
            verdict = Verdict("requeue", None, call.delay, "requeue")
        self.due.pop(call.id, None)
        if call.delay is not None and not call.is_waiting:
            self.due[call.id] = Timer(time.monotonic() + call.delay, trigger, call.delay)
        if call.error is None:
            self.failures.pop(call.id, None)
            return verdict
        is_over = call.is_final and call.delay is None
        verdict = verdict._replace(outcome="terminal" if is_over else "error", error=call.error)
        self._fail(call.id, turn, verdict, None if call.type in _APART else turn.cycle)
        return verdict

    def _fail(self, name: str, turn: Turn, verdict: Verdict, cycle: Cycle | None) -> None:
        assert verdict.error
        error = turn.text_of(verdict.error)
        error = f"{name}: {error}" if name else error
        streak = Streak(1, turn.started_at, verdict.outcome, error, origin_of(verdict.error))
        if earlier := self.failures.get(name):
            streak = replace(
                streak, attempts=earlier.streak.attempts + 1, since=earlier.streak.since
            )
        self.failures[name] = Failure(streak, cycle)

    def worst(self) -> tuple[Streak | None, Timer | None]:
        """The failure that stands for the object, and that handler's next call, or else any's."""
        if not self.failures:
            return None, min(self.due.values(), key=lambda timer: timer.at, default=None)
        name = min(self.failures, key=lambda each: self.failures[each].streak.since)
        return self.failures[name].streak, self.due.get(name)
