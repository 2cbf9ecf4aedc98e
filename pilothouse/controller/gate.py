"""Holds the writes of tasks and threads that outlive their run, while a pause covers them."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from itertools import count
from typing import NamedTuple

from pilothouse.client.run_context import RunContext
from pilothouse.kube.errors import backoff
from pilothouse.kube.kind import Key


class WriteUnderWay(NamedTuple):
    run: Key  # The object whose run made the write.
    target: Key
    started_at: float


class WriteGate:
    """A context manager that surrounds every write of a controller's runs.

    A held write polls, because a client for a second cluster may run on another thread.
    """

    def __init__(self, is_held: Callable[[Key], bool], is_running: Callable[[Key], bool]) -> None:
        self._is_held, self._is_running = is_held, is_running
        self._under_way: dict[object, WriteUnderWay] = {}
        self.on_late_write: Callable[[RunContext], None] = lambda run: None

    def under_way(self) -> list[WriteUnderWay]:
        return list(self._under_way.values())

    @asynccontextmanager
    async def __call__(self, run: RunContext, target: Key) -> AsyncIterator[None]:
        ticket, key = object(), (run.journal.run["namespace"], run.journal.run["name"])
        try:
            for tries in count(1):
                # The write is noted before the check, so that a pause set in between waits for it.
                self._under_way[ticket] = WriteUnderWay(key, target, time.time())
                if _is_in_a_run(run) or not (self._must_wait(key) or self._must_wait(target)):
                    break
                del self._under_way[ticket]
                await asyncio.sleep(backoff(tries, 0.05, 1))
                run.check()
            yield
        finally:
            self._under_way.pop(ticket, None)
            if run.has_ended:
                run.journal.changes.clear()  # Nothing reads the changes after the run's end.
                self.on_late_write(run)

    def _must_wait(self, key: Key) -> bool:
        # A pause lets a run under way finish, and that run may be waiting for this write.
        return self._is_held(key) and not self._is_running(key)


def _is_in_a_run(run: RunContext) -> bool:
    """Return whether a run of this controller waits for the write. A pause lets it finish."""
    calling = RunContext.current() or run
    return not run.has_ended or (calling.gate is run.gate and not calling.has_ended)
