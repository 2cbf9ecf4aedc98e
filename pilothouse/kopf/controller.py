"""Presents one of kopf's kinds as a controller.

kopf keeps its own queue. It asks here before each piece of work, so that the work is recorded as
a run and can be paused.
"""

import asyncio
import time
from collections.abc import Callable, Hashable, Sequence
from itertools import chain, islice

from pilothouse.client.written import Written
from pilothouse.controller import late_writes
from pilothouse.controller.activity import Hold, HoldReason
from pilothouse.controller.causes import Cause, cause_of
from pilothouse.controller.core import ControllerCore
from pilothouse.controller.late_writes import BackgroundTask
from pilothouse.controller.outcomes import Verdict
from pilothouse.controller.protocol import (
    Controller,
    ControllerContext,
    Deadline,
    Explanation,
    ObjectLookup,
)
from pilothouse.controller.queue import Timer, Work
from pilothouse.controller.run import Run, Subject
from pilothouse.controller.status import MAX_RUNNING, live_status, running_key, still_running
from pilothouse.explain.queue_state import queue_state, with_series
from pilothouse.explain.relations import Relations
from pilothouse.kopf.answers import adapt_to_kopf
from pilothouse.kopf.pause_history import PauseHistory
from pilothouse.kopf.progress import Progress
from pilothouse.kopf.slots import Slots
from pilothouse.kopf.turn import Errand, LateWrite, Occasion, Refusal, Turn
from pilothouse.kube.kind import Key
from pilothouse.registry.kopf_handlers import PlannedKind
from pilothouse.registry.registrations import ControllerRegistration
from pilothouse.reports.explanations import Answer
from pilothouse.reports.pauses import PauseScope
from pilothouse.reports.records import FAILURES, ReconcileRecord
from pilothouse.reports.snapshot import MAX_KEYS, RunningKey, Snapshot


class KopfController(Controller):
    """Our own watch of the kind queues nothing. It only serves findings and explanations."""

    supports_pause = True

    def __init__(
        self,
        planned: PlannedKind,
        registration: ControllerRegistration,
        context: ControllerContext,
        kopf_has_stopped: asyncio.Event,
    ) -> None:
        self.name, self.planned, self.registration = planned.name, planned, registration
        self._context, self._kopf_has_stopped = context, kopf_has_stopped
        self.core = ControllerCore(registration, context, self._dispatch)
        self.activity, self.queue = self.core.activity, self.core.activity.queue
        self.slots = Slots(self.queue)
        self._pause_history = PauseHistory()
        self._objects: dict[Key, Progress] = {}
        self._turns: dict[Key, list[Turn]] = {}  # Oldest first, and without the daemons.
        # Each running daemon, with the function that asks it to stop until that has been called.
        self._daemons: dict[Turn, Callable[[], None] | None] = {}
        self._waiting: dict[Key, dict[Hashable, Callable[[], None]]] = {}
        # For a paused object and a handler: whether its background task's write was refused.
        self._held_tasks: dict[tuple[Key, str], bool] = {}

    # The runtime calls these.

    async def start(self) -> None:
        """Keep recording what running daemons write and log."""
        while True:
            await asyncio.sleep(late_writes.RECORD_EVERY)
            for turn in self._daemons:
                if turn.journal.writes.items or turn.journal.logs.items:
                    self._remember_changes(turn)
                    task = BackgroundTask(turn.errand.handler, turn.errand.source)
                    self.core.late_writes.record(turn.context, task)

    async def stop(self, deadline: Deadline) -> None:
        await self._kopf_has_stopped.wait()  # Daemons may write until then.
        self.set_hold(Hold(HoldReason.STOPPING, cancels_runs=True))
        self.core.late_writes.record_all()

    def add_status(self, snapshot: Snapshot) -> None:
        status = live_status(self.planned.describe(self.registration.kind), self.activity)
        status["daemon_count"] = len(self._daemons)
        status["held_tasks"] = [
            {"namespace": key[0], "name": key[1], "handler": handler, "refused": is_refused}
            for (key, handler), is_refused in islice(self._held_tasks.items(), MAX_KEYS)
        ]
        snapshot["controllers"].append(status)

    def explain(self, lookup: ObjectLookup) -> Explanation:
        return Relations(self.activity, lookup, self._state_of).explain()

    def _state_of(self, key: Key) -> Answer:
        daemons = [turn.errand.handler for turn in self._daemons if turn.work.key == key]
        state = queue_state(self.activity, key)
        state = adapt_to_kopf(state, self._objects.get(key), self.planned.handlers, daemons)
        note = "kopf sets its own pace, so they are not rate-limited."
        return with_series(state, self.activity, key, pace_note=note)

    def set_hold(self, hold: Hold | None) -> None:
        self.activity.hold = hold
        self.core.wake()
        if hold and hold.cancels_runs:
            self.activity.sources.deactivate()
            for turn in chain(self._daemons, *self._turns.values()):
                turn.revoke(str(hold))

    def apply_pauses(self, pauses: Sequence[PauseScope]) -> dict[int, list[RunningKey]]:
        self._set_pauses(pauses)
        return {pause.id: self._still_running(pause) for pause in pauses}

    def _set_pauses(self, pauses: Sequence[PauseScope]) -> None:
        self._pause_history.update(pauses)
        self.core.set_pauses(pauses)

    def _still_running(self, pause: PauseScope) -> list[RunningKey]:
        found = still_running(self.activity, pause)
        for turn in self._daemons:
            if pause.covers(*turn.work.key):
                daemon = running_key(turn.work.key, turn.started_at)
                found.append(daemon | {"daemon": turn.errand.handler})
        return found[:MAX_RUNNING]

    # The wrappers on kopf's thread have these called on the manager's loop.

    async def begin(self, errand: Errand, stop: Callable[[], None] | None = None) -> Turn | Refusal:
        """Wait for a free slot, and start a run. For a daemon, `stop` asks it to end."""
        key, cause = errand.key, self._cause_of(errand)
        has_slot = not self._is_held(key) and await self.slots.take(errand, cause)
        if not has_slot or self._is_held(key):
            if has_slot:
                self.slots.release(errand.occasion)
            if not self._context.is_leader():
                return Refusal.STANDBY
            self._show_as_held(errand, cause)
            return Refusal.HELD
        turn = self._new_run(errand, cause)
        if stop:
            self._daemons[turn] = stop
        else:
            self._turns.setdefault(key, []).append(turn)
            self.activity.runs.setdefault(key, turn)
        return turn

    def when_free(self, key: Key, waiter: Hashable, wake: Callable[[], None]) -> None:
        """Call `wake` once a run may start for the object."""
        if self._is_held(key):
            self._waiting.setdefault(key, {})[waiter] = wake
        else:
            wake()

    def end(self, turn: Turn | Refusal) -> None:
        """Finish what `begin` returned, and record it if it called a handler or wrote anything."""
        if isinstance(turn, Refusal):
            return
        key, errand = turn.work.key, turn.errand
        turn.context.has_ended = True
        self._release(turn)
        if turn.is_withdrawn:
            self._show_as_held(errand, turn.work.causes[0])
            return
        self.core.remember_changes(turn.journal, turn.work)
        progress = self._progress_of(errand) or Progress(errand.uid)
        turn.work.causes = progress.causes_of(turn, self.registration.kind)
        is_self_triggered = progress.is_self_triggered(turn)
        verdict = progress.take_in(turn)
        streak, _ = progress.worst()
        turn.still_failing = streak.error if streak and not errand.is_gone else ""
        turn.attempt = max((each.retry for each in turn.calls), default=0) + 1
        has_written = turn.journal.changes and errand.occasion is not Occasion.BOOKKEEPING
        if turn.calls or turn.error or has_written or (errand.is_gone and progress.is_selected):
            turn.conclude(verdict)
            if errand.occasion is Occasion.EVENT:
                self._count_in_series(turn, is_self_triggered)
            self._context.observer.ran(turn, None)
            turn.journal.clear()  # Background tasks may go on writing to it.
        if errand.is_gone:
            self.forget(key, errand.uid)
        else:
            self._publish(key)

    def drop_handler(self, errand: Errand) -> None:
        """Forget a timer or a daemon that kopf has stopped, as it is neither due nor failing."""
        if progress := self._progress_of(errand):
            progress.due.pop(errand.handler, None)
            progress.failures.pop(errand.handler, None)
            self._publish(errand.key)

    def forget(self, key: Key, uid: str) -> None:
        if key in self._objects and self._objects[key].uid == uid:
            del self._objects[key]
            self.queue.series.end(key)
            self._waiting.get(key, {}).pop(uid, None)
            if not self._waiting.get(key, True):
                del self._waiting[key]
            self._context.observer.forget(Subject(self.name, key))
            self._publish(key)

    def _is_held(self, key: Key) -> bool:
        return not self.core.may_start_runs() or bool(self.activity.pauses_on(key))

    def _show_as_held(self, errand: Errand, cause: Cause) -> None:
        key = errand.key
        if self.activity.pauses_on(key) and errand.occasion is not Occasion.BOOKKEEPING:
            self.queue.held.setdefault(key, Work(key, ready_at=time.monotonic())).add(cause)

    def _progress_of(self, errand: Errand) -> Progress | None:
        progress = self._objects.get(errand.key)
        return progress if progress and progress.uid == errand.uid else None

    def _cause_of(self, errand: Errand) -> Cause:
        """Return why kopf wants the run, and remember the change that it has seen."""
        if errand.occasion is not Occasion.EVENT:
            return Cause("daemon" if errand.occasion is Occasion.DAEMON else "period")
        key, kind, change = errand.key, self.registration.kind, errand.change
        progress = self._progress_of(errand)
        if progress is None:
            progress = self._objects[key] = Progress(errand.uid)
        if change is None:
            last = progress.edits[-1] if progress.edits else Cause("startup")
            return Cause("deleted", kind, key) if errand.is_gone else last
        # Every kopf operator writes as `kopf`, so only our journals tell which writes are ours.
        self.core.mark_if_own(cause := cause_of(change, kind, ""))
        self._context.observer.triggered(Subject(self.name, key), cause, change)
        if not cause.own_write or any(map(_may_call_handlers, cause.paths)):
            progress.edits.append(cause)
        return cause

    def _new_run(self, errand: Errand, cause: Cause) -> Turn:
        key = errand.key

        def on_write(written: Written) -> None:
            if not turn.context.has_ended and errand.occasion in (Occasion.EVENT, Occasion.TIMER):
                self._context.observer.wrote(turn, written)

        turn: Turn = Turn(
            self.registration,
            Work(key, [cause], ready_at=time.monotonic()),
            attempt=1,
            uid=errand.uid,
            is_absent=errand.is_gone,
            context=self.core.new_run_context(key, on_write),
            sink=self._context.sink,
            next_timer=self._next_timer,
            on_outcome=self._count_outcome,
            on_end=lambda run: None,
            errand=errand,
            paused_since=lambda start: self._pause_history.seconds_paused(key, start),
            is_paused=lambda: bool(self.activity.pauses_on(key)),
            on_late_write=self._note_late_write,
        )
        return turn

    def _release(self, turn: Turn) -> None:
        key = turn.work.key
        self.slots.release(turn.errand.occasion)
        if turn in self._daemons:
            del self._daemons[turn]
            return
        self._turns[key].remove(turn)
        if self._turns[key]:
            self.activity.runs[key] = self._turns[key][0]
        else:
            del self._turns[key], self.activity.runs[key]

    def _publish(self, key: Key) -> None:
        """Copy the object's failure and next call to where status and diagnosis read them."""
        streak, timer = self._objects[key].worst() if key in self._objects else (None, None)
        self.activity.streaks.pop(key, None)
        self.queue.timers.pop(key, None)
        if streak:
            self.activity.streaks[key] = streak
        if timer:
            self.queue.timers[key] = timer

    def _next_timer(self, run: Run, verdict: Verdict) -> Timer | None:
        if verdict.delay is not None:
            return Timer(time.monotonic() + verdict.delay, verdict.trigger)
        progress = self._objects.get(run.work.key)
        timers = progress.due.values() if progress and not (verdict.error or run.is_absent) else ()
        return min(timers, key=lambda timer: timer.at, default=None)

    def _count_outcome(self, run: Run, record: ReconcileRecord) -> None:
        self.activity.outcomes[record["outcome"]] += 1
        if record["outcome"] not in FAILURES and record["tasks"] and not run.is_aside:
            self.activity.durations.append(record["duration_ms"] / 1000)

    def _count_in_series(self, turn: Turn, is_self_triggered: bool) -> None:
        key, table = turn.work.key, self.queue.series
        if series := table.run_started(key, is_self_triggered=is_self_triggered):
            series.note_writes(turn.journal.writes.items, self.registration.kind, key)
        table.run_ended(key)

    def _remember_changes(self, turn: Turn) -> None:
        """Move the changes out of a journal that stays in use, so that it does not grow."""
        self.core.remember_changes(turn.journal)
        turn.journal.changes.clear()

    def _note_late_write(self, turn: Turn, write: LateWrite) -> None:
        self._remember_changes(turn)
        keys = (key for key in (turn.work.key, write.target) if self.activity.pauses_on(key))
        if paused := next(keys, None):
            self._held_tasks[paused, write.origin.id] = write.refusal is not None
        name = f"{write.origin.id} (background task)"
        task = BackgroundTask(name, write.origin.source, write.refusal)
        self.core.late_writes.note(turn.context, task)

    def _dispatch(self) -> None:
        """Release the work that a pause no longer holds, and stop the daemons that one covers."""
        activity = self.activity
        self._set_pauses(activity.pauses)  # This drops the expired ones.
        if activity.hold is None and activity.sources.is_synced and not activity.sources.active:
            activity.sources.activate(lambda key: None)
        for key in [each for each in self.queue.held if not activity.pauses_on(each)]:
            del self.queue.held[key]
        self._held_tasks = {
            (key, handler): is_refused
            for (key, handler), is_refused in self._held_tasks.items()
            if activity.pauses_on(key)
        }
        self.slots.dismiss(self._is_held)
        for key in [each for each in self._waiting if not self._is_held(each)]:
            for wake in self._waiting.pop(key).values():
                wake()
        for turn, stop in self._daemons.items():
            if stop and (activity.pauses_on(turn.work.key) or not self._context.is_leader()):
                self._daemons[turn] = None
                stop()


def _may_call_handlers(path: str) -> bool:
    """Return false for the fields in which kopf keeps its own notes."""
    return not path.startswith(("metadata.finalizers", "metadata.annotations[kopf.zalando.org/"))
