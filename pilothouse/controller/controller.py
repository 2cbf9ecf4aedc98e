"""A running controller: it feeds the queue, starts runs, and acts on how they end."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.store import Change
from pilothouse.client.connection import Connection
from pilothouse.client.journal import Journal
from pilothouse.client.run_context import RunContext
from pilothouse.client.written import Written
from pilothouse.controller.activity import Activity, Dropped, Hold, Streak
from pilothouse.controller.causes import Cause, cause_of
from pilothouse.controller.late_writes import LateWrites
from pilothouse.controller.observer import Observer
from pilothouse.controller.outcomes import Verdict
from pilothouse.controller.queue import Queue, Timer, Work
from pilothouse.controller.run import Run, Subject
from pilothouse.controller.sources import Sources
from pilothouse.controller.status import waiting_for
from pilothouse.handlers.calls import Handler
from pilothouse.handlers.watch import Filter
from pilothouse.kube.kind import Key, Kind
from pilothouse.registry.registrations import ControllerRegistration
from pilothouse.reports.pauses import PauseScope
from pilothouse.reports.records import FAILURES, ReconcileRecord, Sink
from pilothouse.reports.requests import Queued
from pilothouse.reports.text import object_key

log = logging.getLogger("pilothouse.controller")

# A handler that outlives its timeout gives up its worker, so that other keys go on. Past this
# many, it keeps it, or a dead dependency would collect a thread for every object.
MAX_ABANDONED = 100
_REMEMBERED_CHANGES = 4096
_STARTUP = Cause("startup")


@dataclass(eq=False)
class Controller:
    registration: ControllerRegistration
    operator: str
    connection: Connection
    sink: Sink
    is_leader: Callable[[], bool]
    observer: Observer

    def __post_init__(self) -> None:
        registration = self.registration
        self.field_manager = f"{self.operator}/{registration.name}"
        self.queue = Queue(time.monotonic)
        self.sources = Sources(
            registration, self.connection, self._changed, self._dropped, self._deleted, self.wake
        )
        self.activity = Activity(registration, self.field_manager, self.queue, self.sources)
        self.runs, self.streaks = self.activity.runs, self.activity.streaks
        self._handler = Handler(registration.reconcile)
        self._last_uids: dict[Key, str] = {}  # of deleted objects, until their run starts
        self._late = LateWrites(self.activity, self.sink)
        if not registration.runs_kopf:  # A kopf controller also names the handler behind a task.
            self.activity.gate.on_late_write = self._late.note
        self._abandoned = 0
        self._loop = asyncio.get_running_loop()
        self._woken = False
        self._alarm: asyncio.TimerHandle | None = None

    def set_hold(self, hold: Hold | None) -> None:
        """Start no run while there is a hold."""
        self.activity.hold = hold
        self.wake()

    def stand_down(self, hold: Hold) -> None:
        """Cut every run short. If the controller goes on later, it starts from the whole cache."""
        self.set_hold(hold)
        self.sources.deactivate()
        for run in self.runs.values():
            run.revoke(str(hold))

    async def drain(self, timeout: float | None) -> None:
        if self.runs:
            await asyncio.wait([run.call.result for run in self.runs.values()], timeout=timeout)
        self._late.record_all()

    def set_pauses(self, pauses: Sequence[PauseScope]) -> None:
        current = [pause for pause in pauses if not pause.has_expired()]
        if current != self.activity.pauses:
            self.activity.pauses = current
            self.queue.set_paused(lambda key: bool(self.activity.pauses_on(key)))
            self.wake()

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
        self.wake()
        if keys:
            return Queued(len(keys))
        which = (
            object_key(namespace, name) if name else f"in {namespace or 'any watched namespace'}"
        )
        selection = self.registration.selection
        selected = f" that matches the selector {selection}" if selection else ""
        return Queued(0, f"There is no {kind} {which}{selected}.")

    def advance(self, seconds: float) -> None:
        """For tests: act as if this much time had passed."""
        if not self.registration.runs_kopf:
            self.queue.bring_forward(seconds)
            self.wake()

    def wake(self) -> None:
        """Dispatch soon rather than now, so that changes that arrived together merge."""
        if not self._woken:
            self._woken = True
            self._loop.call_soon(self._dispatch)

    def _changed(self, keys: Collection[Key], kind: Kind, change: Change) -> None:
        if kind != self.registration.kind:
            self.activity.dropped.pop((kind, change.entry.key), None)
        if not keys:
            return
        cause = cause_of(change, kind, self.field_manager)
        self._attribute(cause)
        for key in keys:
            if not cause.own_write or key in self.runs or not self._has_given_up(key):
                self.observer.triggered(Subject(self.registration.name, key), cause, change)
                self.queue.add(key, cause)
        self.wake()

    def _dropped(self, kind: Kind, change: Change, by: Filter) -> None:
        """Keep another writer's change, but let no report of status replace a person's edit."""
        if (
            change.stamp and self.activity.made(change.stamp)
        ) or change.writer == self.field_manager:
            return
        cause, slot = cause_of(change, kind, self.field_manager), (kind, change.entry.key)
        earlier = self.activity.dropped.get(slot)
        if cause.paths and (not earlier or earlier.cause.is_status or not cause.is_status):
            self.activity.dropped[slot] = Dropped(time.time(), cause, by)

    def _wrote(self, key: Key, written: Written) -> None:
        if run := self.runs.get(key):
            self.observer.wrote(run, written)

    def _has_given_up(self, key: Key) -> bool:
        return key in self.streaks and self.streaks[key].outcome == "terminal"

    def _deleted(self, entry: CachedObject) -> None:
        key = entry.key
        self.streaks.pop(key, None)
        self.observer.forget(Subject(self.registration.name, key))
        if self.sources.active:
            self._last_uids[key] = entry.uid
        if run := self.runs.get(key):
            run.replaced = True

    def _attribute(self, cause: Cause) -> None:
        """Mark a change as ours if a journal has it. A deletion, for one, names no writer."""
        if not cause.own_write and cause.stamp and self.activity.made(cause.stamp):
            cause.own_write = True
            # Lifting the last finalizer ends a deletion that anyone may have asked for.
            cause.writer = None if cause.ends_deletion else cause.writer or self.field_manager

    def _dispatch(self) -> None:
        self._woken = False
        if self.activity.pauses:
            self.set_pauses(self.activity.pauses)  # drops the expired
        # Never after the loop: a key made ready then would have neither a worker nor an alarm.
        self.queue.fire_timers()
        if self.activity.hold is None and self.sources.is_synced and self.is_leader():
            if not self.sources.active:
                self.sources.activate(self._found_at_start)
            workers = self.registration.workers + min(self._abandoned, MAX_ABANDONED)
            while len(self.runs) < workers and (work := self.queue.pop()):
                self._start(work)
        self._set_alarm()

    def _found_at_start(self, key: Key) -> None:
        self.activity.unvisited.add(key)
        self.queue.add(key, _STARTUP, is_routine=True)
        self.wake()

    def _set_alarm(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        delays = [
            pause.expires_at - time.time() for pause in self.activity.pauses if pause.expires_at
        ]
        if (at := self.queue.next_timer()) is not None:
            delays.append(at - time.monotonic())
        self._alarm = self._loop.call_later(max(min(delays), 0.001), self.wake) if delays else None

    def _start(self, work: Work) -> None:
        entry, streak = self.sources.own(work.key), self.streaks.get(work.key)
        last_uid = self._last_uids.pop(work.key, "")
        self.activity.dropped.pop((self.registration.kind, work.key), None)
        run = self.runs[work.key] = Run(
            self.registration,
            work,
            attempt=streak.attempts + 1 if streak else 1,
            uid=entry.uid if entry else last_uid,
            is_absent=entry is None,
            context=RunContext(
                self.field_manager,
                may_act=self.is_leader,
                connection=self.connection,
                journal=Journal(self.registration.name, *work.key),
                on_write=partial(self._wrote, work.key),
                follows=partial(self.sources.follows, work.key),
                watch=self.sources.add,
                gate=self.activity.gate,
                period=self.registration.period,
            ),
            sink=self.sink,
            next_timer=self._timer,
            on_outcome=self._count_outcome,
            on_end=self._ended,
        )
        run.start(self._handler)

    def _ended(self, run: Run) -> None:
        key = run.work.key
        self._abandoned -= run.is_revoked
        del self.runs[key]
        run.context.has_ended = True
        pending = self.queue.pending(key)
        if run.journal.changes:
            self._remember_changes(run, pending)
            if (series := self.queue.series.get(key)) is not None:
                series.note_writes(run.journal.writes.items, self.registration.kind, key)
        self.observer.ran(run, pending)
        run.journal.clear()
        self.queue.done(key, run.next_run, drop_own_writes=run.outcome == "terminal")
        if run.is_absent:
            self.queue.forget(key)
        self.wake()

    def _timer(self, run: Run, verdict: Verdict) -> Timer | None:
        key = run.work.key
        if verdict.delay is None:
            return None
        if verdict.trigger == "period" and self.sources.own(key) is None:
            return None
        if verdict.trigger == "requeue" and self.sources.is_deselected(key):
            return None
        return Timer(time.monotonic() + verdict.delay, verdict.trigger, verdict.delay)

    def _remember_changes(self, run: Run, pending: Work | None) -> None:
        changes = self.activity.own_changes
        changes.update(dict.fromkeys(run.journal.changes))
        if len(changes) > 2 * _REMEMBERED_CHANGES:
            self.activity.own_changes = dict.fromkeys(list(changes)[-_REMEMBERED_CHANGES:])
        # A change's event can arrive before the answer to the write that made it.
        for cause in pending.causes if pending else ():
            self._attribute(cause)

    def _count_outcome(self, run: Run, record: ReconcileRecord) -> None:
        if run.is_revoked:
            self._abandoned += 1
            self.wake()
        key, outcome = run.work.key, record["outcome"]
        self.activity.outcomes[outcome] += 1
        self.activity.panics += record["panicked"]
        self.activity.unvisited.discard(key)
        if outcome in ("success", "requeue"):
            self.activity.durations.append(record["duration_ms"] / 1000)
        earlier = self.streaks.pop(key, None)
        is_over = outcome == "terminal" and self.sources.own(key) is None
        if record["error"] and not run.replaced and not is_over:
            since = earlier.since if earlier else run.started_at
            self.streaks[key] = Streak(
                run.attempt, since, outcome, record["error"], run.error_origin
            )
        if outcome in FAILURES:
            is_news = earlier is None or earlier.error != record["error"]
            log.warning(
                "%s failed on %s (attempt %d): %s",
                self.registration.name,
                object_key(*key),
                run.attempt,
                f"\n{record['traceback'].rstrip()}" if is_news else record["error"],
            )
