"""Explains, for one object, what kopf is doing with each handler, or why it does not call it.

This module reads our notes of kopf's passes, the cached object, and kopf's progress records on that
object. It calls none of the operator's code.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pilothouse.controller.activity import Activity
from pilothouse.controller.queue import wall_time
from pilothouse.controller.status import waiting_for
from pilothouse.kopf import filters
from pilothouse.kopf.filter_sentences import CHANGE_NAMES, callback_name, why_filtered_out
from pilothouse.kopf.filters import Verdict
from pilothouse.kopf.handler_notes import NotedCall
from pilothouse.kopf.internals import handling
from pilothouse.kopf.internals.handling import ProgressRecord
from pilothouse.kopf.progress import ObjectProgress
from pilothouse.kopf.run import KopfRun, RunningCall, RunType
from pilothouse.kube.kind import Key, Object, is_terminating
from pilothouse.registry.kopf_handlers import KopfHandler
from pilothouse.reports.explanations import (
    MAX_LISTED,
    CallOutcome,
    HandlerAnswer,
    HandlerState,
    LastCall,
)
from pilothouse.reports.text import clip, counted
from pilothouse.reports.wording import span


class _Status(NamedTuple):
    state: HandlerState
    message: str
    next_at: float | None = None


@dataclass
class HandlerAnswers:
    """Works out the state of each handler for one object.

    A `position` is a handler's index in `handlers`. A method named `_if_...` returns None if its
    case does not apply.
    """

    handlers: Sequence[KopfHandler]
    activity: Activity
    settings: Any  # kopf's settings.
    key: Key
    obj: Object
    progress: ObjectProgress
    runs: Sequence[KopfRun]  # The object's runs that are under way, with its daemons.

    def __post_init__(self) -> None:
        self._notes = self.progress.notes.with_runs(self.runs, self.handlers)
        originals = [each.original for each in self.handlers]
        stored = handling.read_stored(self.obj, self.settings, originals, self._notes.memory)
        self._change = stored.change if stored else None
        self._records = stored.records if stored else {}
        self._running_calls = [call for run in self.runs for call in list(run.running_calls)]
        self._pass = next((r for r in self.runs if r.request.run_type is RunType.EVENT), None)

    def all(self) -> Iterator[HandlerAnswer]:
        """Yield the handlers in the order of the source, each followed by its sub-handlers."""
        for position, handler in enumerate(self.handlers):
            record, status = self._record(position), self._status(position)
            yield {
                "id": handler.id,
                "type": handler.type,
                "parent": None,
                "source": str(handler.source),
                "filters": handler.filters,
                "last_call": _last_call(self._notes.calls[position], record),
                "state": status.state,
                "message": clip(status.message),
                "next_at": status.next_at,
            }
            yield from self._sub_handlers(position, record)

    def _status(self, position: int) -> _Status:
        handler = self.handlers[position]
        if call := self._running_call(handler, handler.id):
            is_stopping = handler.id in handling.still_stopping(self._notes.memory)
            return _running(call, is_stopping and handler.type in filters.BACKGROUND_TYPES)
        if (failed := self._notes.failed_pass) and not self._pass:
            verdict = failed.callbacks.get(id(handler.original))
            if verdict and verdict.result == "raised":
                callback = callback_name(handler.conditions[verdict.position])
                return _Status("failed", f"{callback} raised {_sentence(failed.error)}")
        if handler.type in filters.CHANGE_TYPES:
            return self._if_due(position) or self._between_changes(position)
        if handler.type in filters.BACKGROUND_TYPES:
            return self._of_background(position)
        return self._if_filtered_out(position) or self._of_event_or_index(position)

    # The handlers of changes.

    def _if_due(self, position: int) -> _Status | None:
        """Return the handler's status, if kopf has an unfinished change that is meant for it."""
        handler, change, record = self.handlers[position], self._change, self._record(position)
        if change is None:
            return self._if_retried(position)
        if not filters.is_for(handler, change):
            return None
        if (record and record.finished_at) or self._has_just_finished(position):
            return self._if_given_up(position) or self._shadowed(position) or _finished(record)
        verdict = filters.judge(handler, self.obj, (change.old, change.new))
        if verdict.result == "unchanged" and change.reason != "update":
            return None
        if not verdict.is_accepted:
            return _filtered(handler, verdict)
        noted = self._notes.verdicts[position]
        is_noted = noted and noted.reason == change.reason and not self._has_unseen_event()
        if noted and is_noted and noted.result == "returned-false":
            return _filtered(handler, noted)
        if (owner := self._owner_of_record(handler.id)) and owner is not handler:
            return _replaced_by(handler, owner)
        return (
            self._shadowed(position)
            or self._if_retried(position)
            or self._queued(position, CHANGE_NAMES[change.reason])
        )

    def _if_retried(self, position: int) -> _Status | None:
        handler, call = self.handlers[position], self._notes.calls[position]
        if call and call.outcome == "unfinished" and self._change:
            waiting = _Status("waiting", "It waits for its sub-handlers to finish.")
            return self._if_held() or waiting
        if call and not self._is_latest_with_its_id(position):
            return None
        return self._retry(handler.id, call, self._record(position))

    def _queued(self, position: int, change: str) -> _Status:
        """Return the status of a handler that is due. `change` is the words for its cause."""
        if status := self._if_held() or self._if_pass_failed():
            return status
        handler = self.handlers[position]
        has_callback = any(each.is_callback for each in handler.conditions)
        is_unasked = has_callback and not self._record(position)
        due = f"It is due for {change}{', if its filter callbacks return true' * is_unasked}"
        if ahead := next(iter(self._pass.running_calls[:1]), None) if self._pass else None:
            return _Status("queued", f"{due}. It waits behind `{ahead.id}`, which is running.")
        return _Status("queued", f"{due}. kopf has not called it yet.")

    def _between_changes(self, position: int) -> _Status:
        """Return the status of a change handler for which no change is waiting."""
        handler, verdict = self.handlers[position], self._notes.verdicts[position]
        call = self._notes.calls[position]
        if status := self._if_given_up(position):
            return status
        if handler.type == "delete" and not is_terminating(self.obj):
            filtered_out = self._if_filtered_out(position)
            more = f" {filtered_out.message}" if filtered_out else ""
            return _Status("idle", f"The object's deletion has not begun.{more}")
        if call and call.outcome == "ok" and handler.type not in ("update", "field"):
            return _Status("idle", f"It has finished. {_WHEN_CALLED[handler.type]}")
        if is_terminating(self.obj) and handler.type in ("update", "field", "resume"):
            return _DELETING
        # For any change but an update, every field counts as unchanged. Such a verdict says nothing
        # about the last edit.
        is_void = verdict and verdict.result == "unchanged" and verdict.reason != "update"
        if verdict and not (verdict.is_accepted or is_void):
            return _filtered(handler, verdict)
        if status := self._shadowed(position):
            return status
        if call:
            return _Status("idle", f"No change is waiting for it. {_WHEN_CALLED[handler.type]}")
        return self._never_called(position)

    def _never_called(self, position: int) -> _Status:
        """Return the status of a change handler that this manager has not called for the object."""
        handler, verdict = self.handlers[position], self._notes.verdicts[position]
        if handler.type == "delete" and self._change:
            text = "The object does not have kopf's finalizer, so kopf calls no delete handler."
            return self._if_filtered_out(position) or _Status("idle", text)
        if verdict and verdict.reason and verdict.is_accepted:
            text = f"Its filters accepted {CHANGE_NAMES[verdict.reason]}, but this manager has not "
            return self._if_held() or _Status("unknown", f"{text}called it.")
        if self._change is None and (self._notes.memory is None or self._has_unseen_event()):
            return self._if_held() or _Status("unknown", "kopf has yet to look at the object.")
        is_unhandled = self._change is not None and self._change.old is None
        if is_terminating(self.obj) and (handler.type != "create" or is_unhandled):
            return _DELETING
        if handler.type in ("update", "field") and (status := self._if_filtered_out(position)):
            return status
        was_handled = self._change is not None and not is_unhandled
        if handler.type == "create" and was_handled and not handling.was_listed(self._notes.memory):
            text = "The object came with kopf's record of an earlier handling, as a copy does."
            return _Status("idle", f"{text} So kopf did not take it for a new one.")
        return _Status("idle", _NOT_CALLED_HERE[handler.type])

    def _has_just_finished(self, position: int) -> bool:
        """Return whether the handler finished in the current pass, before kopf has stored that."""
        original = self.handlers[position].original
        calls = list(self._pass.calls) if self._pass else []
        own = (c for c in calls if c.purpose.handler is original and c.type != "subhandler")
        return any(each.is_final for each in own)

    def _record(self, position: int) -> ProgressRecord | None:
        handler = self.handlers[position]
        return self._records[handler.id] if self._owner_of_record(handler.id) is handler else None

    def _owner_of_record(self, name: str) -> KopfHandler | None:
        """Return the handler that a progress record is about. Several handlers may share one id."""
        record, change = self._records.get(name), self._change
        if not (record and change and record.reason == change.reason):
            return None
        rivals = [
            (handler, verdict)
            for handler, verdict in zip(self.handlers, self._notes.verdicts, strict=True)
            if handler.id == name and filters.is_for(handler, change)
        ]
        accepted = (each for each, verdict in rivals if verdict is None or verdict.is_accepted)
        called = self._latest_with_id(name, [each.type for each, _ in rivals])
        return called or next(accepted, None) or next((each for each, _ in rivals), None)

    # Timers, daemons, and the handlers of events and indexes.

    def _of_background(self, position: int) -> _Status:
        handler, memory = self.handlers[position], self._notes.memory
        call, started = self._notes.calls[position], handling.started_handler(memory, handler.id)
        has_exited = handling.has_exited(memory, handler.id)
        # kopf starts one timer or daemon for each id.
        holder = next((each for each in self.handlers if each.original is started), None)
        holder = (
            self._latest_with_id(handler.id, filters.BACKGROUND_TYPES) if has_exited else holder
        )
        if holder and holder is not handler:
            return self._if_filtered_out(position) or _replaced_by(handler, holder)
        if has_exited:
            again = "kopf does not start it again until the operator restarts."
            if call and call.error:
                return _Status("given-up", f"It ended with an error. {again}")
            return _Status("exited", f"It has exited. {again}")
        if is_terminating(self.obj):
            return _Status("idle", "The object's deletion has begun, so kopf does not run it.")
        if status := self._if_filtered_out(position):
            return status
        if status := self._if_held() or self._retry(handler.id, call, None):
            return status
        if started:
            return self._before_next_call(handler, call)
        return self._if_pass_failed() or _Status("queued", "kopf has yet to start it.")

    def _before_next_call(self, handler: KopfHandler, call: NotedCall | None) -> _Status:
        if next_at := wall_time(self.progress.due.get(handler.id)):
            return _Status("scheduled", f"Its next call is {_due(next_at)}.", next_at)
        if idle := getattr(handler.original, "idle", None):
            text = f"kopf calls it only once the object has been unchanged for {span(idle)}."
            return _Status("scheduled", text)
        if handler.original.initial_delay and not call:
            return _Status("scheduled", "Its first call comes after its `initial_delay`.")
        return _Status("queued", "kopf has started it, and its call is due.")

    def _of_event_or_index(self, position: int) -> _Status:
        if self.handlers[position].type == "index":
            text = "kopf calls it for each event that passes its filters, but no call is recorded."
            return _Status("unknown", text)
        handler = self.handlers[position]
        for other, call in zip(self.handlers[:position], self._notes.calls, strict=False):
            is_same = (other.function, other.id) == (handler.function, handler.id)
            is_twin = is_same and other.type == "event"
            if is_twin and call and not self._notes.calls[position]:
                return _replaced_by(handler, other)
        if self._has_unseen_event() or not self._notes.calls[position]:
            return self._queued(position, "an event of the object")
        return _Status("idle", "kopf calls it for each event of the object, and never retries it.")

    # Sub-handlers.

    def _sub_handlers(
        self, position: int, parent_record: ProgressRecord | None
    ) -> Iterator[HandlerAnswer]:
        parent = self.handlers[position]
        calls = (self._notes.sub_calls or {}).get(position, {})
        running = (each.id for each in self._running_calls if each.handler is parent.original)
        stored = parent_record.sub_handlers if parent_record else []
        names = {*calls, *running, *stored} - {parent.id}
        # If the list is cut short, it keeps the failed sub-handlers.
        shown = sorted(names, key=lambda name: (name not in self.progress.failures, name))
        for name in sorted(shown[:MAX_LISTED], key=lambda name: name.split("/")):
            record = self._records.get(name) if parent_record else None
            status = self._of_sub_handler(parent, name, calls.get(name), record)
            ancestors = (each for each in names if name.startswith(f"{each}/"))
            yield {
                "id": clip(name, 200),
                "type": "subhandler",
                "parent": clip(max(ancestors, key=len, default=parent.id), 200),
                "source": "",
                "filters": "",
                "last_call": _last_call(calls.get(name), record),
                "state": status.state,
                "message": clip(status.message),
                "next_at": status.next_at,
            }

    def _of_sub_handler(
        self, parent: KopfHandler, name: str, call: NotedCall | None, record: ProgressRecord | None
    ) -> _Status:
        if running_call := self._running_call(parent, name):
            return _running(running_call)
        failure = self.progress.failures.get(name)
        if failure and failure.streak.outcome == "terminal":
            return _given_up(failure.streak.attempts)
        if status := self._retry(name, call, record):
            return status
        if record and not record.finished_at:
            return self._if_held() or _Status(
                "queued", "It has not finished. kopf calls it again through its parent."
            )
        if record or (call and call.outcome == "ok"):
            return _finished(record)
        return _Status("idle", "kopf calls it only through its parent.")

    # Methods that several types of handler share.

    def _running_call(self, handler: KopfHandler, name: str) -> RunningCall | None:
        calls = (each for each in self._running_calls if each.handler is handler.original)
        return next((each for each in calls if each.id == name), None)

    def _has_unseen_event(self) -> bool:
        """Return whether a watch event for the object is queued, or is held by a pause."""
        queue = self.activity.queue
        work = queue.held.get(self.key) or queue.ready.get(self.key)
        return bool(work and any(each.type not in ("period", "daemon") for each in work.causes))

    def _if_filtered_out(self, position: int) -> _Status | None:
        handler, noted = self.handlers[position], self._notes.verdicts[position]
        verdict = filters.judge(handler, self.obj)
        if not verdict.is_accepted and handler.type in ("update", "field"):
            # The next edit may still pass a filter on the field.
            is_field = handler.conditions[verdict.position].subject not in ("label", "annotation")
            verdict = filters.ACCEPTED if is_field else verdict
        if verdict.is_accepted and noted and noted.result == "returned-false":
            verdict = noted
        return None if verdict.is_accepted else _filtered(handler, verdict)

    def _if_held(self) -> _Status | None:
        if self.activity.pauses_on(self.key):
            return _Status("paused", "A pause holds it.")
        if obstacle := waiting_for(self.activity):
            return _Status("waiting", f"No run can start. {_sentence(obstacle)}")
        return None

    def _if_pass_failed(self) -> _Status | None:
        if (failed := self._notes.failed_pass) is None or self._pass:
            return None
        text = f"kopf's last pass over the object failed: {_sentence(failed.error)}"
        return _Status("waiting", f"{text} kopf tries again when the object changes.")

    def _retry(
        self, name: str, call: NotedCall | None, record: ProgressRecord | None
    ) -> _Status | None:
        """Return the status of a handler that kopf will retry, or None if no retry is planned."""
        timer = self.progress.due.get(name)
        if call and timer and timer.type == "retry":
            next_at = wall_time(timer)
            opening = ""
        elif record and record.retry_at and not (call or record.finished_at):
            next_at = record.retry_at
            opening = f"kopf's record on the object shows {counted(record.attempts, 'attempt')}."
        else:
            return None
        assert next_at
        state: HandlerState = "waiting" if call and call.outcome == "waiting" else "backing-off"
        return self._if_held() or _Status(
            state, f"{opening} The retry is {_due(next_at)}.".lstrip(), next_at
        )

    def _if_given_up(self, position: int) -> _Status | None:
        handler = self.handlers[position]
        streak, call = self.progress.failures.get(handler.id, (None, None))
        is_own = call and call.purpose.handler is handler.original
        if streak and is_own and streak.outcome == "terminal":
            return _given_up(streak.attempts)
        return None

    def _shadowed(self, position: int) -> _Status | None:
        """Return a status if kopf called another handler with the same id instead of this one.

        kopf tracks progress by id, so it calls only one handler with that id for each change.
        """
        handler, verdict = self.handlers[position], self._notes.verdicts[position]
        if not (verdict and verdict.is_accepted):
            return None
        for other_position, other in enumerate(self.handlers):
            is_rival = other is not handler and other.id == handler.id
            if is_rival and self._notes.verdicts[other_position] == verdict:
                is_running = self._running_call(other, other.id)
                if is_running or self._called_at(other_position) > self._called_at(position):
                    return _replaced_by(handler, other)
        return None

    def _called_at(self, position: int) -> float:
        call = self._notes.calls[position]
        return call.run_at if call else 0

    def _latest_with_id(self, name: str, types: Sequence[str]) -> KopfHandler | None:
        called = [
            (self._called_at(position), each)
            for position, each in enumerate(self.handlers)
            if each.id == name and each.type in types and self._called_at(position)
        ]
        return max(called, key=lambda each: each[0])[1] if called else None

    def _is_latest_with_its_id(self, position: int) -> bool:
        handler = self.handlers[position]
        return self._latest_with_id(handler.id, filters.CHANGE_TYPES) is handler


_DELETING = _Status("idle", "The object's deletion has begun, so kopf does not call it.")
_WHEN_CALLED = {
    "create": "kopf calls it once for each object.",
    "delete": "kopf calls it once for each object.",
    "resume": "kopf calls it again when the operator restarts.",
    "update": "kopf calls it for the next edit that passes its filters.",
    "field": "kopf calls it when its field next changes.",
}
_NOT_EDITED = "This manager has seen no edit that passes the handler's filters."
_NOT_CALLED_HERE = {
    "create": "kopf had handled the object's creation before this manager saw it.",
    "delete": "kopf has not called it in this manager.",
    "resume": "kopf calls resume handlers only at start-up, for objects that were handled before.",
    "update": _NOT_EDITED,
    "field": _NOT_EDITED,
}


def _last_call(call: NotedCall | None, record: ProgressRecord | None) -> LastCall | None:
    if call:
        return {"at": call.run_at, "outcome": call.outcome, "error": call.error, "is_run": True}
    if record and record.finished_at:
        outcome: CallOutcome = "failed" if record.has_failed else "ok"
        return {"at": record.finished_at, "outcome": outcome, "error": "", "is_run": False}
    return None


def _running(call: RunningCall, is_stopping: bool = False) -> _Status:
    stopping = " kopf has asked it to stop, and waits for that." * is_stopping
    return _Status("running", f"It has been running for {span(time.time() - call.at)}.{stopping}")


def _finished(record: ProgressRecord | None) -> _Status:
    if record and record.has_failed:
        return _given_up(record.attempts)
    return _Status("idle", "It has finished for the current change.")


def _given_up(attempts: int) -> _Status:
    return _Status("given-up", f"kopf gave up on it after {counted(attempts, 'attempt')}.")


def _filtered(handler: KopfHandler, verdict: Verdict) -> _Status:
    return _Status("filtered", why_filtered_out(handler, verdict))


def _replaced_by(handler: KopfHandler, other: KopfHandler) -> _Status:
    if other.function is handler.function:
        text = f"kopf called the same function under its other `{other.type}` decorator."
        return _Status("idle", text)
    text = f"The handler at {other.source} has the same id, and kopf called that one in its place."
    return _Status("shadowed", text)


def _due(at: float) -> str:
    return f"in {span(at - time.time())}" if at > time.time() else "due now"


def _sentence(text: str) -> str:
    return f"{clip(text, 500).rstrip('.')}."
