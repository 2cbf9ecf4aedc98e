"""Records what a task or a thread writes after the run that started it has ended."""

import asyncio
import time
from contextlib import suppress
from contextvars import Context
from typing import NamedTuple

from pilothouse.client.run_context import RunContext
from pilothouse.controller.activity import Activity
from pilothouse.controller.causes import Cause
from pilothouse.controller.outcomes import Decision
from pilothouse.controller.queue import Work
from pilothouse.controller.run import Run
from pilothouse.reports.records import Sink

RECORD_EVERY = 10.0  # seconds


class BackgroundTask(NamedTuple):
    """Names the code that made the writes, where that is known."""

    name: str
    source: str
    error: BaseException | None = None  # Why the task's latest write was refused.


class LateWrites:
    """Gathers each finished run's later writes into one record every `RECORD_EVERY` seconds."""

    def __init__(self, activity: Activity, sink: Sink) -> None:
        self._activity, self._sink = activity, sink
        self._loop = asyncio.get_running_loop()
        # The keys are the ids of the contexts, which cannot be hashed.
        self._unrecorded: dict[int, tuple[RunContext, BackgroundTask | None]] = {}
        self._timer: asyncio.TimerHandle | None = None

    def note_from_any_thread(self, context: RunContext) -> None:
        """Call `note` on the manager's loop. A client for another cluster has its own thread."""
        with suppress(RuntimeError):  # The manager has stopped.
            self._loop.call_soon_threadsafe(self.note, context, context=Context())

    def note(self, context: RunContext, task: BackgroundTask | None = None) -> None:
        """Schedule a record of the context's journal. A refused write is recorded at once."""
        if task or id(context) not in self._unrecorded:
            self._unrecorded[id(context)] = context, task
        self._timer = self._timer or self._loop.call_later(RECORD_EVERY, self.record_all)
        if task and task.error is not None:
            self.record_all()

    def record_all(self) -> None:
        if self._timer:
            self._timer.cancel()
        unrecorded, self._unrecorded, self._timer = self._unrecorded, {}, None
        for context, task in unrecorded.values():
            if context.journal.writes.items or (task and task.error is not None):
                self.record(context, task)

    def record(self, context: RunContext, task: BackgroundTask | None) -> None:
        """Record and clear the context's journal.

        The record repeats the object's error and next run, which only a real run may change.
        """
        activity, about = self._activity, context.journal.run
        key, error = (about["namespace"], about["name"]), task.error if task else None
        entry, streak = activity.sources.own(key), activity.streaks.get(key)
        run = Run(
            activity.registration,
            Work(key, [Cause("daemon")], ready_at=time.monotonic()),
            uid=entry.uid if entry else "",
            is_absent=entry is None,
            context=context,
        )
        run.still_failing = streak.error if streak and not streak.is_waiting else ""
        if under_way := activity.runs.get(key):
            run.started_at = under_way.started_at - 0.001  # That run's record must be the latest.
        decision = Decision("success" if error is None else "error", error)
        record = run.finish(decision, activity.queue.timers.get(key))
        context.journal.clear()
        # What a task goes on writing is no answer to an edit or a start.
        context.origin = "routine"
        if task:
            record["triggers"][0]["handler"] = task.name
            record["tasks"] = [
                {
                    "name": task.name,
                    "result": "running" if error is None else "failed",
                    "duration_ms": 0,
                    "message": record["error"],
                    "source": task.source,
                }
            ]
        self._sink(record)
