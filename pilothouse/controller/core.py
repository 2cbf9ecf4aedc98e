"""Defines `ControllerCore`, the state and logic that native and kopf controllers share."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from pilothouse.client.connection import Connection, PendingWrite
from pilothouse.client.effects import version_of
from pilothouse.client.journal import Journal
from pilothouse.client.recorder import read_if_unseen
from pilothouse.client.run_context import RunContext
from pilothouse.client.written import Written
from pilothouse.controller.activity import Activity, Blocker
from pilothouse.controller.canary import Canary
from pilothouse.controller.causes import Cause
from pilothouse.controller.late_writes import LateWrites
from pilothouse.controller.origins import Origins
from pilothouse.controller.protocol import ControllerContext
from pilothouse.controller.queue import Queue, Work
from pilothouse.controller.run import ObjectRef, Run
from pilothouse.controller.sources import ChangeListener, Sources
from pilothouse.kube.kind import Key
from pilothouse.registry.registrations import ControllerRegistration
from pilothouse.reports.pauses import PauseScope
from pilothouse.reports.records import Origin


class ControllerCore:
    """Keeps a controller's watches, pauses and own writes, and tells it when to look for work."""

    def __init__(
        self,
        registration: ControllerRegistration,
        context: ControllerContext,
        dispatch: Callable[[], None],
        listener: ChangeListener | None = None,
    ) -> None:
        """`dispatch` is called whenever something has happened that may let work start."""
        self._context, self._dispatch = context, dispatch
        self._loop = asyncio.get_running_loop()
        self._is_woken = False
        self._alarm: asyncio.TimerHandle | None = None
        self.activity = context.activities[registration.name] = Activity(
            registration,
            f"{context.operator}/{registration.name}",
            Queue(time.monotonic, registration.rate),
            Sources(registration, context.connection, listener or ChangeListener(), self.wake),
            Canary(registration.kind) if context.has_canary else None,
        )
        self.origins = Origins(
            context.operator, registration.kind, context.write_origins, self._is_operators
        )
        self.late_writes = LateWrites(self.activity, context.sink)
        self.activity.gate.on_late_write = self.late_writes.note_from_any_thread

    def may_start_runs(self) -> bool:
        activity = self.activity
        return activity.blocker is None and activity.sources.is_synced and self._context.is_leader()

    def set_blocker(self, blocker: Blocker | None, runs: Iterable[Run]) -> None:
        """Store the blocker, and revoke the given runs if it asks for that."""
        self.activity.blocker = blocker
        self.wake()
        if blocker and blocker.cancels_runs:
            self.activity.sources.deactivate()  # A restart then reconciles every cached object.
            self.origins.clear()
            for run in runs:
                run.revoke(str(blocker))

    def set_pauses(self, pauses: Sequence[PauseScope]) -> bool:
        """Keep the pauses that have not expired, and return whether that changed anything."""
        current = [pause for pause in pauses if not pause.has_expired()]
        if current == self.activity.pauses:
            return False
        self.activity.pauses = current
        self.late_writes.record_all()  # Earlier writes must not be dated within the pause.
        self.wake()
        return True

    def wake(self) -> None:
        """Dispatch soon rather than now, so that changes that arrived together merge."""
        if not self._is_woken:
            self._is_woken = True
            self._loop.call_soon(self._on_wake)

    def _on_wake(self) -> None:
        self._is_woken = False
        self._dispatch()
        self._set_alarm()

    def _set_alarm(self) -> None:
        """Wake again when the queue has work that falls due, or the next pause expires."""
        if self._alarm:
            self._alarm.cancel()
        delays = [
            pause.expires_at - time.time() for pause in self.activity.pauses if pause.expires_at
        ]
        if (at := self.activity.queue.next_wake()) is not None:
            delays.append(at - time.monotonic())
        self._alarm = self._loop.call_later(max(min(delays), 0.001), self.wake) if delays else None

    def new_run_context(
        self, key: Key, origin: Origin, on_write: Callable[[Written], None]
    ) -> RunContext:
        activity = self.activity

        def note_write(written: Written) -> None:
            if written.changed != [] and (version := version_of(written.stored)):
                activity.possible_changes[written.uid, version] = None
            self._context.listener.wrote_for(ObjectRef(activity.registration.name, key), written)
            on_write(written)

        return RunContext(
            activity.field_manager,
            may_act=self._context.is_leader,
            connection=self._context.connection,
            journal=Journal(activity.registration.name, *key),
            on_write=note_write,
            follows=partial(activity.sources.follows, key),
            child_informer=activity.sources.child_informer,
            watch=activity.sources.add,
            gate=activity.gate,
            before_write=self._before_write,
            origin=origin,
            leading_since=self._context.leading_since(),
            period=activity.registration.period,
        )

    async def _before_write(
        self, run: RunContext, connection: Connection, write: PendingWrite
    ) -> None:
        request, canary = write.request, self.activity.canary
        if canary and not canary.is_accepted:
            await canary.check(run, connection, write)
        if connection is not run.connection:
            return
        if run.origin == "start" and not version_of(write.known):
            # A deploy's page shows what the write changed, so it needs the earlier version.
            await read_if_unseen(run, connection, request)
        if request.subresource != "status":
            self._context.write_origins.note(request.resource.kind, request.target, run.origin)
        elif run.kept_ready and run.kept_ready.covers(request.resource.kind, request.key):
            self.activity.sources.ready_changes.reported.add(request.key)

    def _is_operators(self, cause: Cause) -> bool:
        """Return whether any controller of this manager made the change."""
        if cause.writer and cause.writer.startswith(f"{self._context.operator}/"):
            return True
        activities = self._context.activities.values()
        return any(each.made(cause.stamp) for each in activities if cause.stamp)

    def mark_if_own(self, cause: Cause) -> None:
        """Mark a change as our own write if a journal has it. A deletion names no writer."""
        if not cause.own_write and cause.stamp and self.activity.made(cause.stamp):
            cause.own_write = True
            # Removing the last finalizer ends a deletion, but someone else may have started it.
            own_name = cause.writer or self.activity.field_manager
            cause.writer = None if cause.ends_deletion else own_name

    def remember_changes(self, journal: Journal, pending: Work | None = None) -> None:
        """Keep a finished run's changes, so that their watch events are known as our own."""
        self.activity.own_changes.update(dict.fromkeys(journal.changes))
        # A change's event can arrive before the answer to the write that made it.
        for cause in pending.causes if pending else ():
            self.mark_if_own(cause)
