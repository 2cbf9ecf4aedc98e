"""A native controller: it feeds the queue, starts runs, and acts on how they end."""

import asyncio
import logging
import time
from collections.abc import Collection, Sequence
from functools import partial

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.store import Change
from pilothouse.client.written import Written
from pilothouse.controller.activity import Blocker, BlockReason, Dropped
from pilothouse.controller.causes import Cause, cause_of
from pilothouse.controller.core import ControllerCore
from pilothouse.controller.finalizer import handler_for
from pilothouse.controller.outcomes import Decision
from pilothouse.controller.protocol import (
    Controller,
    ControllerContext,
    Deadline,
    Explanation,
    ObjectLookup,
)
from pilothouse.controller.queue import Timer, Work
from pilothouse.controller.run import WITHDRAWN, ObjectRef, Run
from pilothouse.controller.sources import ChangeListener
from pilothouse.controller.status import idle_status, live_status, still_running, waiting_for
from pilothouse.controller.streaks import FailureStreak, extend
from pilothouse.explain.queue_state import queue_state, with_series
from pilothouse.explain.relations import Relations
from pilothouse.handlers.error_signatures import signature_of, signature_of_stack
from pilothouse.handlers.watch import Filter
from pilothouse.kube.kind import Key, Kind
from pilothouse.registry.controllers import PlannedController
from pilothouse.reports.explanations import Answer
from pilothouse.reports.pauses import PauseScope
from pilothouse.reports.records import FAILURES
from pilothouse.reports.requests import Queued
from pilothouse.reports.snapshot import RunningKey, Snapshot
from pilothouse.reports.text import object_key

log = logging.getLogger("pilothouse.controller")

# A handler that outlives its timeout gives up its worker, so that other keys go on. Past this many
# such handlers, each keeps its worker. Otherwise a dead service would cost a thread per object.
MAX_ABANDONED = 100
_TIME_TO_RECORD = 0.2  # The seconds that a stop waits for the runs that it has cut short.
_STARTUP = Cause("startup")


class RefusedController(Controller):
    """A registration that lost a conflict. It never runs, and only appears in the snapshot."""

    def __init__(self, planned: PlannedController) -> None:
        self.name, self._info = planned.key, planned.describe()

    def add_status(self, snapshot: Snapshot) -> None:
        snapshot["controllers"].append(idle_status(self._info))


class NativeController(Controller, ChangeListener):
    """Runs a reconciler. It has no task: watch events, timers and finished runs wake it."""

    supports_pause = True
    supports_reconcile_now = True

    def __init__(self, planned: PlannedController, context: ControllerContext) -> None:
        self.name, self.registration = planned.key, planned.registration
        self._info, self._sink, self._listener = planned.describe(), context.sink, context.listener
        self._core = ControllerCore(self.registration, context, self._dispatch, listener=self)
        self.activity = activity = self._core.activity
        self.queue, self.sources = activity.queue, activity.sources
        self.runs, self.streaks = activity.runs, activity.streaks
        self._handler, self._finalizer = handler_for(self.sources, context.operator)
        self._deleted_uids: dict[Key, str] = {}  # Kept until the run for the deletion starts.
        self._abandoned = 0

    def is_busy(self) -> bool:
        return bool(self.runs)

    async def stop(self, deadline: Deadline) -> None:
        self.set_blocker(Blocker(BlockReason.STOPPING, cancels_runs=True))
        if results := [run.last_step for run in self.runs.values()]:
            await asyncio.wait(results, timeout=_TIME_TO_RECORD)
        self._core.late_writes.record_all()

    def add_status(self, snapshot: Snapshot) -> None:
        snapshot["controllers"].append(live_status(self._info, self.activity))

    def explain(self, lookup: ObjectLookup) -> Explanation:
        return Relations(self.activity, lookup, self._state_of).explain()

    def _state_of(self, key: Key) -> Answer:
        return with_series(queue_state(self.activity, key), self.activity, key)

    def set_blocker(self, blocker: Blocker | None) -> None:
        self._core.set_blocker(blocker, self.runs.values())

    def apply_pauses(self, pauses: Sequence[PauseScope]) -> dict[int, list[RunningKey]]:
        self._set_pauses(pauses)
        return {pause.id: still_running(self.activity, pause) for pause in pauses}

    def _set_pauses(self, pauses: Sequence[PauseScope]) -> None:
        if self._core.set_pauses(pauses):
            self.queue.set_paused(lambda key: bool(self.activity.pauses_on(key)))

    def reconcile_now(self, namespace: str, name: str) -> Queued:
        sources, kind = self.sources, self.registration.kind.kind
        if not sources.active:
            return Queued(
                None,
                f"Every object runs once it starts. {waiting_for(self.activity) or ''}".strip(),
            )
        if namespace and sources.primary.reflector(namespace) is None:
            return Queued(0, f"The manager does not watch the namespace {namespace}.")
        if name:
            keys = [key for key in [sources.key(namespace, name)] if not sources.is_deselected(key)]
        else:
            keys = [key for key in sources.own_keys() if namespace in ("", key[0])]
        if not (namespace or name):
            sources.map_again()
        for key in keys:
            self.queue.add(key, Cause("manual"), is_routine=not name)
        self._core.wake()
        if keys:
            return Queued(len(keys))
        which = (
            object_key(namespace, name) if name else f"in {namespace or 'any watched namespace'}"
        )
        selection = self.registration.selection
        selected = f" that matches the selector {selection}" if selection else ""
        return Queued(0, f"There is no {kind} {which}{selected}.")

    def advance(self, seconds: float) -> None:
        """Act as if this much time had passed. `pilothouse.testing` calls it."""
        self.queue.bring_forward(seconds)
        self._core.wake()

    def on_change(self, keys: Collection[Key], kind: Kind, change: Change) -> None:
        if kind != self.registration.kind:
            self.activity.dropped.pop((kind, change.entry.key), None)
        if not keys:
            return
        cause = cause_of(change, kind, self.activity.field_manager)
        self._core.mark_if_own(cause)
        for key in keys:
            if not cause.own_write or key in self.runs or not self._has_given_up(key):
                self._listener.triggered(ObjectRef(self.name, key), cause, change)
                self.queue.add(key, cause)
        self._core.wake()

    def on_filtered(self, kind: Kind, change: Change, by: Filter) -> None:
        """Remember another writer's change. A change of status never replaces an edit."""
        activity = self.activity
        if change.writer == activity.field_manager or (
            change.stamp and activity.made(change.stamp)
        ):
            return
        cause, slot = cause_of(change, kind, activity.field_manager), (kind, change.entry.key)
        earlier = activity.dropped.get(slot)
        if cause.paths and (not earlier or earlier.cause.is_status or not cause.is_status):
            activity.dropped[slot] = Dropped(time.time(), cause, by)

    def on_gone(self, entry: CachedObject) -> None:
        key = entry.key
        self.streaks.pop(key, None)
        self._listener.forget(ObjectRef(self.name, key))
        if self.sources.active:
            self._deleted_uids[key] = entry.uid
        if run := self.runs.get(key):
            run.was_deleted = True

    def _has_given_up(self, key: Key) -> bool:
        return key in self.streaks and self.streaks[key].outcome == "terminal"

    def _has_lost_namespace(self, key: Key) -> bool:
        """Return whether the object's namespace is gone.

        The manager's permissions there are gone too, so a retry could only fail.
        """
        return self.sources.primary.namespaces.is_gone(key[0])

    def _dispatch(self) -> None:
        if self.activity.pauses:
            self._set_pauses(self.activity.pauses)  # This drops the expired ones.
        # Timers fire first: a key made ready after the loop would have no worker and no alarm.
        self.queue.fire_timers()
        if self._core.may_start_runs():
            if not self.sources.active:
                self.sources.activate(self._found_at_start)
                if self._finalizer:
                    self._finalizer.find_deselected(self._found_at_start)
            workers = self.registration.workers + min(self._abandoned, MAX_ABANDONED)
            while len(self.runs) < workers and (work := self.queue.pop()):
                self._start_run(work)

    def _found_at_start(self, key: Key) -> None:
        self.activity.awaiting_first_run.add(key)
        self.queue.add(key, _STARTUP, is_routine=True)
        self._core.wake()

    def _start_run(self, work: Work) -> None:
        key = work.key
        entry, streak = self.sources.own(key), self.streaks.get(key)
        deleted_uid = self._deleted_uids.pop(key, "")
        self.activity.dropped.pop((self.registration.kind, key), None)
        origin = self._core.origins.begin(key, work.causes, entry)
        run = self.runs[key] = Run(
            self.registration,
            work,
            uid=entry.uid if entry else deleted_uid,
            is_absent=entry is None,
            context=self._core.new_run_context(key, origin, partial(self._wrote, key)),
        )
        if streak:
            run.attempt = streak.runs + 1
            run.failures = streak.failures.attempts if streak.failures else 0
        run.start(self._handler, entry, self._record, self._run_ended)

    def _wrote(self, key: Key, written: Written) -> None:
        if run := self.runs.get(key):
            self._listener.wrote(run, written)

    def _run_ended(self, run: Run) -> None:
        key = run.work.key
        self._abandoned -= run.is_revoked
        del self.runs[key]
        run.context.has_ended = True
        pending = self.queue.pending(key)
        if run.journal.changes:
            self._core.remember_changes(run.journal, pending)
        if series := self.queue.series.get(key):
            series.note_writes(run.journal.writes.items, self.registration.kind, key)
        self._listener.ran(run, pending)
        self._core.origins.end(run)
        run.journal.clear()
        self.queue.done(key, run.next_run, drop_own_writes=run.outcome == "terminal")
        if run.is_absent:
            self.queue.forget(key)
            if not self.activity.will_run(key):
                self._core.origins.forget(key)
                if self._finalizer:
                    self._finalizer.forget(key)
        self._core.wake()

    def _next_timer(self, key: Key, decision: Decision) -> Timer | None:
        if decision.delay is None or self._has_lost_namespace(key):
            return None
        if decision.trigger == "period" and self.sources.own(key) is None:
            return None
        # `on_delete` may need several runs for an object that has left the selector.
        if (
            decision.trigger == "requeue"
            and self.sources.is_deselected(key)
            and not self._finalizer
        ):
            return None
        at = time.monotonic() + decision.delay
        return Timer(at, decision.trigger, decision.delay, follows_failure=decision.has_failed)

    def _record(self, run: Run, decision: Decision) -> None:
        """Record how the run ended, and update the counters and the object's failures."""
        streak, is_withdrawn = self.streaks.get(run.work.key), decision is WITHDRAWN
        if is_withdrawn and not self.activity.pauses_on(run.work.key):
            # No pause explains why nothing happens, so the object's health must.
            decision = decision._replace(reason=run.context.withdrawn_because)
        if is_withdrawn and streak and not streak.is_waiting:
            run.still_failing = streak.error
        record = run.finish(decision, self._next_timer(run.work.key, decision))
        if run.is_revoked:
            self._abandoned += 1
            self._core.wake()
        key, outcome = run.work.key, record["outcome"]
        self.activity.outcomes[outcome] += 1
        if is_withdrawn:
            self._sink(record)
            return
        self.activity.panics += record["panicked"]
        self.activity.awaiting_first_run.discard(key)
        if outcome in ("success", "requeue"):
            self.activity.durations.append(record["duration_ms"] / 1000)
        earlier = self.streaks.pop(key, None)
        is_over = outcome == "terminal" and self.sources.own(key) is None
        is_over = is_over or self._has_lost_namespace(key)
        if record["error"] and not run.was_deleted and not is_over:
            latest = FailureStreak(
                attempts=1,
                since=run.started_at,
                outcome=outcome,
                error=record["error"],
                origin=run.error_origin,
                run_at=run.started_at,
                is_waiting=decision.is_waiting,
                signature=_signature(run, decision),
            )
            self.streaks[key] = extend(earlier, latest)
        if decision.is_waiting:
            log.info("%s waits on %s: %s", self.name, object_key(*key), record["error"])
        elif outcome in FAILURES:
            is_new_error = earlier is None or earlier.error != record["error"]
            log.warning(
                "%s failed on %s (attempt %d): %s",
                self.name,
                object_key(*key),
                run.attempt,
                f"\n{record['traceback'].rstrip()}" if is_new_error else record["error"],
            )
        self._sink(record)


def _signature(run: Run, decision: Decision) -> str:
    if decision.error is None or decision.is_waiting:
        return ""
    if run.is_revoked:  # Every run that is cut short has the same error, whatever held it up.
        return signature_of_stack(decision.error.__traceback__)
    return signature_of(decision.error)
