"""Keeps, for one object, each handler's last call and the last verdict of its filters."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

from pilothouse.kopf.filters import CHANGE_TYPES, Verdict
from pilothouse.kopf.run import CallResult, KopfRun, RunType
from pilothouse.registry.kopf_handlers import KopfHandler
from pilothouse.reports.explanations import CallOutcome


class NotedCall(NamedTuple):
    run_at: float  # When the call's run started.
    outcome: CallOutcome
    error: str


class FailedPass(NamedTuple):
    error: str
    callbacks: dict[int, Verdict]  # These are the run's `callbacks`. One may have raised the error.


@dataclass(slots=True)
class HandlerNotes:
    """The notes about one object. The tuples have one item for each handler, in order.

    Every object has an instance, so this class is kept small.
    """

    verdicts: tuple[Verdict | None, ...] = ()
    calls: tuple[NotedCall | None, ...] = ()
    # The sub-handlers' calls for their parent's latest change. The keys are the parent's position,
    # and then the sub-handler's id.
    sub_calls: dict[int, dict[str, NotedCall]] | None = None
    failed_pass: FailedPass | None = None  # The last pass, if kopf itself failed in it.
    # When kopf began handling the current change, if there is one.
    cycle_began_at: float | None = None
    memory: Any = field(default=None, repr=False)  # kopf's own memory of the object.

    def add(self, run: KopfRun, handlers: Sequence[KopfHandler]) -> None:
        if run.request.run_type is RunType.EVENT:
            self.memory = run.memory or self.memory
            self.failed_pass = None
            if run.error is not None:
                self.failed_pass = FailedPass(run.text_of(run.error), run.callbacks)
        if run.verdicts or run.callbacks:
            earlier = self.verdicts or (None,) * len(handlers)
            calls = self.calls or (None,) * len(handlers)
            self.verdicts = _shared(
                tuple(
                    verdict
                    if handler.type in CHANGE_TYPES and self._was_in_this_cycle(call)
                    else _verdict(run, handler, verdict)
                    for handler, verdict, call in zip(handlers, earlier, calls, strict=True)
                )
            )
        if run.cycle:
            began_at = self.cycle_began_at or run.started_at
            self.cycle_began_at = None if run.has_ended_cycle else began_at
        if run.calls:
            self._add_calls(run, handlers)

    def with_runs(self, runs: Sequence[KopfRun], handlers: Sequence[KopfHandler]) -> Self:
        """Return a copy that includes what the runs that are under way have done so far."""
        notes = replace(self)
        for run in runs:
            notes.add(run, handlers)
        notes.failed_pass = self.failed_pass
        notes.verdicts = notes.verdicts or (None,) * len(handlers)
        notes.calls = notes.calls or (None,) * len(handlers)
        return notes

    def _was_in_this_cycle(self, call: NotedCall | None) -> bool:
        """Return whether the call succeeded during the change that kopf is still handling.

        Its handler then keeps its verdict, though it may not match in a later pass of that change.
        """
        began_at = self.cycle_began_at
        return bool(call and began_at and call.run_at >= began_at and call.outcome == "ok")

    def _add_calls(self, run: KopfRun, handlers: Sequence[KopfHandler]) -> None:
        noted, calls = list(self.calls or [None] * len(handlers)), list(run.calls)
        for position, handler in enumerate(handlers):
            if not (own := [c for c in calls if c.purpose.handler is handler.original]):
                continue
            parents = [each for each in own if each.type != "subhandler"]
            subs = {each.id: _noted(run, each) for each in own if each.type == "subhandler"}
            if parents:
                noted[position] = _noted(run, parents[-1])
            earlier = (self.sub_calls or {}).get(position, {})
            if subs or earlier:
                is_new_change = parents and not parents[-1].retry
                kept = subs if is_new_change else earlier | subs
                self.sub_calls = (self.sub_calls or {}) | {position: kept}
        self.calls = tuple(noted)


def _noted(run: KopfRun, call: CallResult) -> NotedCall:
    if call.error is not None:
        outcome: CallOutcome = "waiting" if call.is_waiting else "failed"
        return NotedCall(run.started_at, outcome, run.text_of(call.error))
    return NotedCall(run.started_at, "unfinished" if call.awaits_children else "ok", "")


def _verdict(run: KopfRun, handler: KopfHandler, earlier: Verdict | None) -> Verdict | None:
    """Return the handler's verdict after a run, or `earlier` if the run showed nothing new."""
    judged, called = run.verdicts.get(id(handler.original)), run.callbacks.get(id(handler.original))
    if called and called.result == "raised":
        return earlier  # The pass has failed, and `failed_pass` has the callback.
    if judged is None:
        # kopf also calls a change handler's callbacks between changes. Those results say nothing
        # about the last change.
        is_between_changes = handler.type in CHANGE_TYPES and handler.type != "delete"
        return earlier if is_between_changes else called or earlier
    if not judged.is_accepted:
        return judged
    if called:
        return called._replace(reason=judged.reason)
    is_unasked = run.cycle is None and earlier and earlier.result == "returned-false"
    return earlier if is_unasked else judged


@lru_cache(maxsize=1024)
def _shared(verdicts: tuple[Verdict | None, ...]) -> tuple[Verdict | None, ...]:
    """Return an equal tuple that is already in use. Most objects have the same verdicts."""
    return verdicts
