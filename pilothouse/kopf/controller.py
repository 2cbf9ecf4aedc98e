"""Presents the kopf handlers of one kind as a controller.

kopf keeps its own queue. Our wrappers ask this controller before each piece of kopf's work, so that
the work is recorded as a run and can be paused.
"""

import asyncio
import time
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from pilothouse.client.written import Written
from pilothouse.controller import late_writes
from pilothouse.controller.activity import Blocker, BlockReason
from pilothouse.controller.causes import Cause, cause_of
from pilothouse.controller.clean_up import CleanUp
from pilothouse.controller.core import ControllerCore
from pilothouse.controller.late_writes import BackgroundTask
from pilothouse.controller.outcomes import Decision
from pilothouse.controller.protocol import Controller, ControllerContext, Explanation, ObjectLookup
from pilothouse.controller.queue import Timer, Work
from pilothouse.controller.run import WITHDRAWN, ObjectRef
from pilothouse.controller.status import MAX_RUNNING, live_status, running_key, still_running
from pilothouse.kopf.answers import KopfAnswers, ObjectWork
from pilothouse.kopf.callbacks import note_callbacks
from pilothouse.kopf.clean_up import clean_up_of
from pilothouse.kopf.fixes import FIXES
from pilothouse.kopf.internals import handling
from pilothouse.kopf.pause_history import PauseHistory
from pilothouse.kopf.progress import STORED_REASONS, ObjectProgress
from pilothouse.kopf.run import KopfRun, Refusal, RunRequest, RunType
from pilothouse.kopf.slots import RunSlots
from pilothouse.kube.kind import Key
from pilothouse.registry.kopf_handlers import PlannedKind
from pilothouse.registry.registrations import ControllerRegistration
from pilothouse.reports.pauses import PauseScope
from pilothouse.reports.records import FAILURES, Origin
from pilothouse.reports.snapshot import MAX_KEYS, RunningKey, Snapshot

# The detectors are not told of these runs' writes.
_UNDIAGNOSED = RunType.DAEMON, RunType.BOOKKEEPING


class KopfController(Controller):
    """The controller for one kind. Its informer also feeds kopf."""

    supports_pause = True

    def __init__(
        self,
        planned: PlannedKind,
        registration: ControllerRegistration,
        context: ControllerContext,
        settings: Any,
    ) -> None:
        self.name, self.planned, self.registration = planned.name, planned, registration
        self._context, self._settings = context, settings  # The settings are kopf's.
        note_callbacks(planned.handlers)
        self.core = ControllerCore(registration, context, self._dispatch)
        self.activity, self.queue = self.core.activity, self.core.activity.queue
        self.activity.fixes, self.activity.handles = FIXES, self._handles
        self.activity.read_clean_up = self._clean_up_of
        self.activity.unseen_keys = self._unseen_keys
        self.informer = self.activity.sources.primary
        self._answers = KopfAnswers(
            planned.handlers, self.activity, context.activities, settings, self._work_on
        )
        self._slots = RunSlots(self.queue)
        self._manager_blocker = self.activity.blocker
        self._peer_blocker: Blocker | None = None
        self._pause_history = PauseHistory()
        self._objects: dict[Key, ObjectProgress] = {}
        self._runs: dict[Key, list[KopfRun]] = {}  # Oldest first, and without the daemons.
        # Maps each running daemon to the function that stops it, or to None once that was called.
        self._daemons: dict[KopfRun, Callable[[], None] | None] = {}
        self._waiting: dict[Key, dict[Hashable, Callable[[], None]]] = {}
        # The background tasks that a pause holds, by object and handler. The value is true if the
        # task's write was refused, and false if it is waiting.
        self._held_tasks: dict[tuple[Key, str], bool] = {}

    # The runtime and the runner call these methods.

    async def start(self) -> None:
        """Periodically record daemons' writes and logs, and drop state that is out of date."""
        while True:
            await asyncio.sleep(late_writes.RECORD_EVERY)
            for run in self._daemons:
                if run.journal.writes.items or run.journal.logs.items:
                    self._remember_changes(run)
                    task = BackgroundTask(run.request.handler, run.request.source)
                    self.core.late_writes.record(run.context, task)
            self.core.wake()  # This restarts any daemon that the canary has withdrawn.
            self._forget_the_deleted()
            if self._peer_blocker:
                self._drop_work_done_by_peer()

    def close(self) -> None:
        """Revoke the remaining runs. Call this after kopf stops, as daemons write until then."""
        self.set_blocker(Blocker(BlockReason.STOPPING, cancels_runs=True))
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
        return self._answers.explain(lookup)

    def _work_on(self, key: Key) -> ObjectWork:
        daemons = [run for run in self._daemons if run.work.key == key]
        return ObjectWork(self._objects.get(key), self._runs.get(key, ()), daemons)

    def _clean_up_of(self, key: Key) -> CleanUp:
        if (entry := self.informer.get(key)) is None:
            return CleanUp(has_finalizer=False)
        finalizer, runs = self._settings.persistence.finalizer, self._runs.get(key, ())
        return clean_up_of(entry.load(), finalizer, self._objects.get(key), runs)

    def set_blocker(self, blocker: Blocker | None) -> None:
        self._manager_blocker = blocker
        runs = chain(self._daemons, *self._runs.values())
        self.core.set_blocker(blocker or self._peer_blocker, runs)

    def yield_to_peer(self, reason: str) -> None:
        """Start no run while kopf has paused itself for a peer. An empty `reason` ends that."""
        self._peer_blocker = Blocker(BlockReason.PEER, reason) if reason else None
        self.set_blocker(self._manager_blocker)

    def apply_pauses(self, pauses: Sequence[PauseScope]) -> dict[int, list[RunningKey]]:
        self._set_pauses(pauses)
        return {pause.id: self._still_running(pause) for pause in pauses}

    def _set_pauses(self, pauses: Sequence[PauseScope]) -> None:
        self._pause_history.update(pauses)
        self.core.set_pauses(pauses)

    def _still_running(self, pause: PauseScope) -> list[RunningKey]:
        found = still_running(self.activity, pause)
        for run in self._daemons:
            if pause.covers(*run.work.key):
                daemon = running_key(run.work.key, run.started_at)
                found.append(daemon | {"daemon": run.request.handler})
        return found[:MAX_RUNNING]

    # The wrappers on kopf's thread schedule these methods on the manager's loop.

    def begin(
        self,
        request: RunRequest,
        reply: Callable[[KopfRun | Refusal], None],
        stop: Callable[[], None] | None = None,
    ) -> None:
        """Start a run once a slot is free, and pass the run or a `Refusal` to `reply`.

        `stop` is given only for a daemon, and asks that daemon to end.
        """
        key = request.key
        work = Work(key, [self._cause_of(request)], ready_at=time.monotonic())

        def start() -> KopfRun | None:
            if self._is_held(key):
                if is_leader := self._context.is_leader():
                    self._show_as_held(request, work.causes[0])
                reply(Refusal.HELD if is_leader else Refusal.STANDBY)
                return None
            run = self._new_run(request, work)
            if stop:
                self._daemons[run] = stop
            else:
                self._runs.setdefault(key, []).append(run)
                self.activity.runs.setdefault(key, run)
            reply(run)
            return run

        # A refusal needs no slot. A pass for kopf's own write continues work that has begun, so it
        # does not wait behind the backlog again.
        if self._is_held(key) or (request.changes and work.causes[0].own_write):
            start()
        else:
            self._slots.when_free(request.run_type, work, start)

    def when_free(self, key: Key, waiter: Hashable, wake: Callable[[], None]) -> None:
        """Call `wake` once a run may start for the object."""
        if self._is_held(key):
            self._waiting.setdefault(key, {})[waiter] = wake
        else:
            wake()

    def end(self, run: KopfRun | Refusal) -> None:
        """End a run from `begin`, and record it if it called a handler or wrote anything."""
        if isinstance(run, Refusal):
            return
        key, request = run.work.key, run.request
        run.context.has_ended = True
        if (canary := self.activity.canary) and run.cycle:
            has_failed = run.error is not None or any(each.error is not None for each in run.calls)
            canary.note_pass(key, has_more=not (run.has_ended_cycle or has_failed))
        self._release(run)
        if run.is_withdrawn:
            self._show_as_held(request, run.work.causes[0])
            if run.context.withdrawn_because:
                self.core.remember_changes(run.journal)
                self._record(run, WITHDRAWN._replace(delay=None))
            return
        self.core.remember_changes(run.journal, run.work)
        progress = self._progress_of(request) or ObjectProgress(request.uid)
        progress.version = request.version or progress.version
        run.work.causes = progress.causes_of(run, self.registration.kind)
        is_self_triggered = progress.is_self_triggered(run)
        before = progress.is_selected, len(progress.failures)
        decision = progress.update(run)
        if (progress.is_selected, len(progress.failures)) != before:
            self._context.listener.state_changed(ObjectRef(self.name, key))
        streak, _ = progress.failure_and_timer()
        if streak and not (streak.is_waiting or request.is_gone):
            run.still_failing = streak.error
        run.attempt = max((each.retry for each in run.calls), default=0) + 1
        has_written = run.journal.changes and request.run_type is not RunType.BOOKKEEPING
        was_ours = request.is_gone and progress.is_selected is not False
        is_recorded = run.calls or run.error is not None or has_written or was_ours
        if is_recorded:
            self._record(run, decision)
        progress.notes.add(run, self.planned.handlers)  # Recording sets a daemon's `started_at`.
        if request.run_type is RunType.EVENT:
            self.core.origins.end(run)
        elif request.handler:
            self.core.origins.end_timer(run, request.handler)
        if is_recorded:
            if request.run_type is RunType.EVENT:
                self._count_in_series(run, is_self_triggered)
            self._publish(key)  # Listeners read the failures as this run has left them.
            self._context.listener.ran(run, None)
            run.journal.clear()  # Background tasks may go on writing to it.
        if request.is_gone:
            self.forget(key, request.uid)
        else:
            self._publish(key)

    def drop_handler(self, request: RunRequest) -> None:
        """Forget the failure and the next call of a timer or daemon that kopf has stopped."""
        if progress := self._progress_of(request):
            self._drop(request.key, progress, request.handler)

    def _drop(self, key: Key, progress: ObjectProgress, handler: str) -> None:
        progress.drop(handler)
        self._publish(key)
        self._context.listener.state_changed(ObjectRef(self.name, key))

    def forget(self, key: Key, uid: str) -> None:
        if key in self._objects and self._objects[key].uid == uid:
            del self._objects[key]
            self.queue.series.end(key)
            self.core.origins.forget(key)
            self._waiting.get(key, {}).pop(uid, None)
            if not self._waiting.get(key, True):
                del self._waiting[key]
            self._context.listener.forget(ObjectRef(self.name, key))
            self._publish(key)

    def _forget_the_deleted(self) -> None:
        """Forget deleted objects whose deletion kopf has missed.

        That happens while kopf yields to a peer, or when a whole namespace is deleted.
        """
        for key, progress in list(self._objects.items()):
            is_awaited = key in self._runs or key in self.queue.held or key in self.queue.ready
            if not (is_awaited or self.informer.get(key)):
                self.forget(key, progress.uid)

    def _drop_work_done_by_peer(self) -> None:
        """Drop the failures of changes that a peer has since handled.

        kopf makes no pass while it yields, so this reads the progress that is stored on the object.
        """
        originals = [each.original for each in self.planned.handlers]
        for key in list(self.activity.streaks):
            progress, entry = self._objects[key], self.informer.get(key)
            if entry and (retried := progress.retried_changes()):
                memory = progress.notes.memory
                stored = handling.read_stored(entry.load(), self._settings, originals, memory)
                if stored and stored.change.reason not in STORED_REASONS:
                    for handler in retried:
                        self._drop(key, progress, handler)

    def _handles(self, key: Key) -> bool | None:
        return self._objects[key].is_selected if key in self._objects else None

    def _unseen_keys(self) -> Iterator[Key]:
        """Yield the unpaused objects whose latest version or deletion kopf has not processed."""
        seen = {key: progress.version for key, progress in self._objects.items()}
        cached = {entry.key: entry.version for entry in self.informer.entries()}
        for key in seen.keys() | cached.keys():
            if seen.get(key) != cached.get(key) and not self.activity.pauses_on(key):
                yield key

    def _is_held(self, key: Key) -> bool:
        return not self.core.may_start_runs() or bool(self.activity.pauses_on(key))

    def _show_as_held(self, request: RunRequest, cause: Cause) -> None:
        """List the object among those that a pause holds, so that the status shows it."""
        key = request.key
        if self.activity.pauses_on(key) and request.run_type is not RunType.BOOKKEEPING:
            self.queue.held.setdefault(key, Work(key, ready_at=time.monotonic())).add(cause)

    def _progress_of(self, request: RunRequest) -> ObjectProgress | None:
        progress = self._objects.get(request.key)
        return progress if progress and progress.uid == request.uid else None

    def _cause_of(self, request: RunRequest) -> Cause:
        """Return the cause of a run, and remember the changes that its pass is for."""
        if request.run_type is not RunType.EVENT:
            return Cause("daemon" if request.run_type is RunType.DAEMON else "period")
        key, kind = request.key, self.registration.kind
        progress = self._progress_of(request)
        if progress is None:
            progress = self._objects[key] = ObjectProgress(request.uid)
        causes = [cause_of(change, kind, "") for change in request.changes]
        for cause, change in zip(causes, request.changes, strict=True):
            # Every kopf operator writes as `kopf`, so only our journals tell which writes are ours.
            self.core.mark_if_own(cause)
            self._context.listener.triggered(ObjectRef(self.name, key), cause, change)
            if not cause.own_write or any(map(_may_call_handlers, cause.paths)):
                progress.edits.append(cause)
        if request.is_gone:
            return causes[-1] if causes else Cause("deleted", kind, key)
        from_others = [each for each in causes if not each.own_write]
        return (from_others or causes or progress.edits or [Cause("startup")])[-1]

    def _origin_of(self, request: RunRequest, work: Work) -> Origin:
        key, origins = request.key, self.core.origins
        if request.handler:
            return origins.begin_timer(key, request.handler)
        if request.run_type is RunType.BOOKKEEPING:
            return "routine"
        # kopf's first pass over a listed object may be for a later change, so the start always
        # counts as a cause too.
        listed = [Cause("startup")] * (work.causes[0].type != "created")
        origin = origins.begin(key, [*listed, *work.causes], self.informer.get(key))
        if origin == "edit" and work.causes[0].is_request:
            for daemon in (each for each in self._daemons if each.work.key == key):
                daemon.context.origin = origin  # A daemon sees each edit in its arguments.
        return origin

    def _new_run(self, request: RunRequest, work: Work) -> KopfRun:
        key = request.key

        def on_write(written: Written) -> None:
            run = weak_run()
            if run and not (run.context.has_ended or run.request.run_type in _UNDIAGNOSED):
                self._context.listener.wrote(run, written)

        run: KopfRun = KopfRun(
            self.registration,
            work,
            uid=request.uid,
            is_absent=request.is_gone,
            context=self.core.new_run_context(key, self._origin_of(request, work), on_write),
            request=request,
            paused_since=lambda start: self._pause_history.seconds_paused(key, start),
            is_paused=lambda: bool(self.activity.pauses_on(key)),
            on_late_write=self._note_late_write,
        )
        # A reference cycle would keep each run alive until a full garbage collection.
        weak_run = weakref.ref(run)
        if progress := self._progress_of(request):
            run.failed = progress.failed_changes()
        return run

    def _release(self, run: KopfRun) -> None:
        key = run.work.key
        self._slots.release(run)
        if run in self._daemons:
            del self._daemons[run]
            return
        self._runs[key].remove(run)
        if self._runs[key]:
            self.activity.runs[key] = self._runs[key][0]
        else:
            del self._runs[key], self.activity.runs[key]

    def _publish(self, key: Key) -> None:
        """Copy the object's failure and next timer to `Activity`, for the status and detectors."""
        streak, timer = (
            self._objects[key].failure_and_timer() if key in self._objects else (None, None)
        )
        self.activity.streaks.pop(key, None)
        self.queue.timers.pop(key, None)
        if streak:
            self.activity.streaks[key] = streak
        if timer:
            self.queue.timers[key] = timer

    def _next_timer(self, run: KopfRun, decision: Decision) -> Timer | None:
        if decision.delay is not None:
            return Timer(time.monotonic() + decision.delay, decision.trigger)
        progress = self._objects.get(run.work.key)
        has_timers = decision.error is None and not run.is_absent
        timers = progress.due.values() if progress and has_timers else ()
        return min(timers, key=lambda timer: timer.at, default=None)

    def _record(self, run: KopfRun, decision: Decision) -> None:
        self._context.sink(record := run.finish(decision, self._next_timer(run, decision)))
        self.activity.outcomes[record["outcome"]] += 1
        if record["outcome"] not in FAILURES and record["tasks"] and not run.is_background:
            self.activity.durations.append(record["duration_ms"] / 1000)

    def _count_in_series(self, run: KopfRun, is_self_triggered: bool) -> None:
        key, table = run.work.key, self.queue.series
        if series := table.run_started(key, is_self_triggered=is_self_triggered):
            series.note_writes(run.journal.writes.items, self.registration.kind, key)
        table.run_ended(key)

    def _remember_changes(self, run: KopfRun) -> None:
        """Move the changes out of a long-lived journal, so that it does not keep growing."""
        self.core.remember_changes(run.journal)
        run.journal.changes.clear()

    def _note_late_write(self, run: KopfRun, task: BackgroundTask, target: Key) -> None:
        """Note a write to `target` by a background task that has outlived its run."""
        self._remember_changes(run)
        keys = (key for key in (run.work.key, target) if self.activity.pauses_on(key))
        if paused := next(keys, None):
            self._held_tasks[paused, task.name] = task.error is not None
        shown = task._replace(name=f"{task.name} (background task)")
        self.core.late_writes.note(run.context, shown)

    def _dispatch(self) -> None:
        """Release the work that a pause no longer holds, and stop the daemons that one covers."""
        activity = self.activity
        self._set_pauses(activity.pauses)  # This drops the expired pauses.
        if activity.blocker is None and activity.sources.is_synced and not activity.sources.active:
            activity.sources.activate(lambda key: None)
        for key in [each for each in self.queue.held if not activity.pauses_on(each)]:
            del self.queue.held[key]
        self._held_tasks = {
            (key, handler): is_refused
            for (key, handler), is_refused in self._held_tasks.items()
            if activity.pauses_on(key)
        }
        self._slots.dismiss(self._is_held)
        for key in [each for each in self._waiting if not self._is_held(each)]:
            for wake in self._waiting.pop(key).values():
                wake()
        for run, stop in self._daemons.items():
            is_held = activity.pauses_on(run.work.key) or run.context.withdrawn_because
            if stop and (is_held or not self._context.is_leader()):
                self._daemons[run] = None
                stop()


def _may_call_handlers(path: str) -> bool:
    """Return false for the fields in which kopf keeps its finalizer and its progress."""
    return not path.startswith(("metadata.finalizers", "metadata.annotations[kopf.zalando.org/"))
