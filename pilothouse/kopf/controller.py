"""One of kopf's kinds as a controller. kopf keeps its own queue, and asks here for each turn."""

import asyncio
import time
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.store import Change
from pilothouse.client.journal import Journal
from pilothouse.client.run_context import RunContext
from pilothouse.client.written import Written
from pilothouse.controller.activity import Hold
from pilothouse.controller.causes import Cause, cause_of
from pilothouse.controller.controller import Controller
from pilothouse.controller.outcomes import Verdict
from pilothouse.controller.queue import Timer, Work
from pilothouse.controller.run import Run, Subject
from pilothouse.kopf.progress import Progress
from pilothouse.kopf.slots import Slots
from pilothouse.kopf.standing import reword
from pilothouse.kopf.turn import Errand, LateWrite, Occasion, Refusal, Turn
from pilothouse.kube.kind import Key, Kind
from pilothouse.registry.kopf_handlers import PlannedKind
from pilothouse.reports.pauses import PauseScope
from pilothouse.reports.records import FAILURES, ReconcileRecord
from pilothouse.reports.requests import NO_RECONCILE_FOR_KOPF, Queued
from pilothouse.reports.snapshot import MAX_KEYS, HeldTask

DAEMON_RECORD_EVERY = 10.0  # seconds, if it has written or logged anything
_REMEMBERED_PAUSES = 400


@dataclass(eq=False)
class KopfController(Controller):
    planned: PlannedKind

    def __post_init__(self) -> None:
        super().__post_init__()
        self._objects: dict[Key, Progress] = {}
        self._turns: dict[Key, list[Turn]] = {}  # the oldest first, and no daemons
        self._waiting: dict[Key, dict[Hashable, Callable[[], None]]] = {}
        self._stoppers: dict[Run, Callable[[], None]] = {}  # of daemons not yet asked to stop
        self.slots = Slots(self.queue)
        # By the turn that they outlived: writes that are not yet in a record.
        self._late_writes: dict[Turn, LateWrite] = {}
        # By the paused object and the handler: whether a write of its task was refused.
        self._held_tasks: dict[tuple[Key, str], bool] = {}
        self._past_pauses: list[PauseScope] = []  # kopf's thread reads it, so it is only replaced
        self._paused_at: dict[int, float] = {}
        self._flush: asyncio.TimerHandle | None = None
        self.activity.reword = lambda key, answer: reword(
            answer, self.activity, key, self._objects.get(key), self.planned.handlers
        )

    # What the manager asks.

    def set_pauses(self, pauses: Sequence[PauseScope]) -> None:
        now = time.time()
        current = [pause for pause in pauses if not pause.has_expired(now)]
        # An expired one may have ended before this manager started.
        ended = [each for each in pauses if each.since and each not in current]
        if current != self.activity.pauses:
            began = self._paused_at
            lifted = (each for each in self.activity.pauses if each not in current)
            ended += [replace(each, since=began[each.id], expires_at=now) for each in lifted]
            self._paused_at = {p.id: began.get(p.id) or min(p.since or now, now) for p in current}
            self.activity.pauses = current
            self._record_late_writes()  # They were made before the pause.
            self.wake()
        if ended:
            # If a pause is listed twice, keep the later end, which is when it stopped holding here.
            by_end = sorted([*self._past_pauses, *ended], key=lambda each: each.expires_at or 0)
            distinct = {(each.id, each.since): each for each in by_end}
            self._past_pauses = list(distinct.values())[-_REMEMBERED_PAUSES:]

    def stand_down(self, hold: Hold) -> None:
        super().stand_down(hold)
        for run in (*self.activity.daemons, *(t for some in self._turns.values() for t in some)):
            run.revoke(str(hold))

    async def drain(self, timeout: float | None) -> None:
        """kopf has been stopped by then."""
        self._record_late_writes()

    def reconcile_now(self, namespace: str, name: str) -> Queued:
        return Queued(0, NO_RECONCILE_FOR_KOPF)

    def held_tasks(self) -> list[HeldTask]:
        return [
            {"namespace": key[0], "name": key[1], "handler": handler, "refused": is_refused}
            for (key, handler), is_refused in islice(self._held_tasks.items(), MAX_KEYS)
        ]

    # What kopf asks.

    async def begin(self, errand: Errand, stop: Callable[[], None] | None = None) -> Turn | Refusal:
        """Wait until there is room for another turn. `stop` asks a daemon to end."""
        key, cause = errand.key, self._note(errand)
        has_slot = not self._is_held(key) and await self.slots.take(errand, cause)
        if not has_slot or self._is_held(key):
            if has_slot:
                self.slots.release(errand.occasion)
            if not self.is_leader():
                return Refusal.STANDBY
            self._show_as_held(errand, cause)
            return Refusal.HELD
        turn = self._new_turn(errand, cause)
        if stop:
            self.activity.daemons[turn], self._stoppers[turn] = errand.handler, stop
            self._record_soon()
        else:
            self._turns.setdefault(key, []).append(turn)
            self.runs.setdefault(key, turn)
        return turn

    def when_free(self, key: Key, waiter: Hashable, wake: Callable[[], None]) -> None:
        """Call `wake` once the object may have a turn."""
        if self._is_held(key):
            self._waiting.setdefault(key, {})[waiter] = wake
        else:
            wake()

    def end(self, turn: Turn | Refusal) -> None:
        if isinstance(turn, Refusal):
            return
        key, errand = turn.work.key, turn.errand
        turn.context.has_ended = True
        self._release(turn)
        if turn.is_withdrawn:
            self._show_as_held(errand, turn.work.causes[0])
            return
        self._remember_changes(turn, turn.work)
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
            self.observer.ran(turn, None)
            self._start_journal(turn)  # for the tasks that its handlers have left behind
        if errand.is_gone:
            self.forget(key, errand.uid)
        else:
            self._publish(key)

    def drop_handler(self, errand: Errand) -> None:
        """kopf has stopped a timer or a daemon, so it is neither due nor failing."""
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
            self.observer.forget(Subject(self.registration.name, key))
            self._publish(key)

    # The rest.

    def _changed(self, keys: Collection[Key], kind: Kind, change: Change) -> None:
        """kopf has a watch of its own. Ours serves the findings and the explanations."""

    def _deleted(self, entry: CachedObject) -> None:
        """Likewise."""

    def _count_in_series(self, turn: Turn, is_self_triggered: bool) -> None:
        key, table = turn.work.key, self.queue.series
        if series := table.run_started(key, is_self_triggered=is_self_triggered):
            series.note_writes(turn.journal.writes.items, self.registration.kind, key)
        table.run_ended(key)

    def _is_held(self, key: Key) -> bool:
        is_ready = self.activity.hold is None and self.sources.is_synced and self.is_leader()
        return not is_ready or bool(self.activity.pauses_on(key))

    def _show_as_held(self, errand: Errand, cause: Cause) -> None:
        key = errand.key
        if self.activity.pauses_on(key) and errand.occasion is not Occasion.BOOKKEEPING:
            self.queue.held.setdefault(key, Work(key, ready_at=time.monotonic())).add(cause)

    def _progress_of(self, errand: Errand) -> Progress | None:
        progress = self._objects.get(errand.key)
        return progress if progress and progress.uid == errand.uid else None

    def _note(self, errand: Errand) -> Cause:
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
        self._attribute(cause := cause_of(change, kind, ""))
        self.observer.triggered(Subject(self.registration.name, key), cause, change)
        if not cause.own_write or any(map(_may_start_a_cycle, cause.paths)):
            progress.edits.append(cause)
        return cause

    def _new_turn(self, errand: Errand, cause: Cause) -> Turn:
        key = errand.key
        turn: Turn = Turn(
            self.registration,
            Work(key, [cause], ready_at=time.monotonic()),
            attempt=1,
            uid=errand.uid,
            is_absent=errand.is_gone,
            context=RunContext(
                self.field_manager,
                may_act=self.is_leader,
                connection=self.connection,
                journal=Journal(self.registration.name, *key),
                on_write=lambda written: self._wrote_in(turn, written),
                watch=self.sources.add,
                gate=self.activity.gate,
            ),
            sink=self.sink,
            next_timer=self._timer,
            on_outcome=self._count_outcome,
            on_end=lambda run: None,
            errand=errand,
            past_pauses=self._past_pauses,
            is_paused=lambda: bool(self.activity.pauses_on(key)),
            on_late_write=self._note_late_write,
        )
        return turn

    def _wrote_in(self, turn: Turn, written: Written) -> None:
        if not turn.context.has_ended and turn.errand.occasion in (Occasion.EVENT, Occasion.TIMER):
            self.observer.wrote(turn, written)

    def _release(self, turn: Turn) -> None:
        key = turn.work.key
        self.slots.release(turn.errand.occasion)
        self._stoppers.pop(turn, None)
        if self.activity.daemons.pop(turn, None) is None:
            self._turns[key].remove(turn)
            if self._turns[key]:
                self.runs[key] = self._turns[key][0]
            else:
                del self._turns[key], self.runs[key]

    def _publish(self, key: Key) -> None:
        streak, timer = self._objects[key].worst() if key in self._objects else (None, None)
        self.streaks.pop(key, None)
        self.queue.timers.pop(key, None)
        if streak:
            self.streaks[key] = streak
        if timer:
            self.queue.timers[key] = timer

    def _timer(self, run: Run, verdict: Verdict) -> Timer | None:
        if verdict.delay is not None:
            return Timer(time.monotonic() + verdict.delay, verdict.trigger)
        progress = self._objects.get(run.work.key)
        timers = progress.due.values() if progress and not (verdict.error or run.is_absent) else ()
        return min(timers, key=lambda timer: timer.at, default=None)

    def _count_outcome(self, run: Run, record: ReconcileRecord) -> None:
        self.activity.outcomes[record["outcome"]] += 1
        if record["outcome"] not in FAILURES and record["tasks"] and not run.is_aside:
            self.activity.durations.append(record["duration_ms"] / 1000)

    def _note_late_write(self, turn: Turn, write: LateWrite) -> None:
        self._remember_changes(turn, None)
        self._late_writes[turn] = write
        keys = (key for key in (turn.work.key, write.target) if self.activity.pauses_on(key))
        if paused := next(keys, None):
            self._held_tasks[paused, write.origin.id] = write.refusal is not None
        if write.refusal:
            self._record_late_writes()
        self._record_soon()

    def _record_soon(self) -> None:
        self._flush = self._flush or self._loop.call_later(DAEMON_RECORD_EVERY, self._record_all)

    def _record_all(self) -> None:
        self._flush = None
        self._record_late_writes()
        for turn in self.activity.daemons:
            assert isinstance(turn, Turn)
            if turn.journal.writes.items or turn.journal.logs.items:
                self._record_so_far(turn, Verdict("success"))
            self._record_soon()

    def _record_late_writes(self) -> None:
        """A task that a handler has left behind is recorded as a daemon is."""
        late, self._late_writes = self._late_writes, {}
        for turn, (origin, _, refusal) in late.items():
            if refusal or turn.context.journal.writes.items:
                key, name = turn.work.key, f"{origin.id} (background task)"
                errand = Errand(Occasion.DAEMON, key, turn.uid, handler=name, source=origin.source)
                task = replace(turn, errand=errand, work=Work(key, [Cause("daemon")]), attempt=1)
                task.is_absent = self._progress_of(errand) is None
                self._record_so_far(task, Verdict("error" if refusal else "success", refusal))
                turn.journal = task.journal

    def _record_so_far(self, turn: Turn, verdict: Verdict) -> None:
        self._remember_changes(turn, None)
        streak, started_at = self.streaks.get(turn.work.key), turn.started_at
        turn.still_failing = streak.error if streak else ""
        turn.conclude(verdict, goes_on=True)
        turn.started_at = started_at
        self._start_journal(turn)

    def _start_journal(self, turn: Turn) -> None:
        turn.journal = turn.context.journal = Journal(self.registration.name, *turn.work.key)

    def _dispatch(self) -> None:
        self._woken = False
        self.set_pauses(self.activity.pauses)  # drops the expired
        if self.activity.hold is None and self.sources.is_synced and not self.sources.active:
            self.sources.activate(lambda key: None)
        for key in [each for each in self.queue.held if not self.activity.pauses_on(each)]:
            del self.queue.held[key]
        self._held_tasks = {
            (key, handler): is_refused
            for (key, handler), is_refused in self._held_tasks.items()
            if self.activity.pauses_on(key)
        }
        self.slots.dismiss(self._is_held)
        for key in [each for each in self._waiting if not self._is_held(each)]:
            for wake in self._waiting.pop(key).values():
                wake()
        for run in list(self._stoppers):
            if self.activity.pauses_on(run.work.key) or not self.is_leader():
                self._stoppers.pop(run)()
        self._set_alarm()


def _may_start_a_cycle(path: str) -> bool:
    return not path.startswith(("metadata.finalizers", "metadata.annotations[kopf.zalando.org/"))
