"""Limits how many kopf runs start at once, so that a pause can still hold most of a backlog.

kopf starts work on every object at once. Here a run needs a slot. It frees the slot when it ends,
or once its handler has run for `HELD_FOR` seconds. So any number of slow handlers can still run
together.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

from pilothouse.controller.queue import Queue, Work
from pilothouse.kopf.run import KopfRun, RunType
from pilothouse.kube.kind import Key

SLOTS = 64
HELD_FOR = 0.1  # The seconds for which a running handler keeps its slot.


class _Waiter(NamedTuple):
    work: Work
    # This is called when a slot is free, or when the wait is dismissed. It returns the run, if one
    # has started.
    start: Callable[[], KopfRun | None]


class RunSlots:
    """Gives out slots. Each `RunType` has its own, so that no type can starve another."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue  # The queue is used only to show which objects are waiting.
        self._holders: dict[RunType, set[KopfRun]] = defaultdict(set)
        self._waiting: dict[RunType, deque[_Waiter]] = defaultdict(deque)
        self._next_check: asyncio.TimerHandle | None = None

    def when_free(self, run_type: RunType, work: Work, start: Callable[[], KopfRun | None]) -> None:
        self._waiting[run_type].append(_Waiter(work, start))
        if run_type is not RunType.BOOKKEEPING:
            self._queue.ready.setdefault(work.key, work)
        self._fill(run_type)

    def release(self, run: KopfRun) -> None:
        self._holders[run.request.run_type].discard(run)
        self._fill(run.request.run_type)

    def dismiss(self, is_held: Callable[[Key], bool]) -> None:
        """End the waits of the objects for which no run may start now."""
        for run_type, waiting in self._waiting.items():
            self._waiting[run_type] = deque()
            for waiter in waiting:
                if is_held(waiter.work.key):
                    self._start(run_type, waiter)
                else:
                    self._waiting[run_type].append(waiter)

    def _fill(self, run_type: RunType) -> None:
        waiting, holders = self._waiting[run_type], self._holders[run_type]
        while waiting and len(holders) < SLOTS:
            self._start(run_type, waiting.popleft())
        if waiting and self._next_check is None:
            self._next_check = asyncio.get_running_loop().call_later(
                HELD_FOR, self._release_slow_runs
            )

    def _start(self, run_type: RunType, waiter: _Waiter) -> None:
        if self._queue.ready.get(waiter.work.key) is waiter.work:
            del self._queue.ready[waiter.work.key]
        if (run := waiter.start()) and run_type is not RunType.DAEMON:
            self._holders[run_type].add(run)

    def _release_slow_runs(self) -> None:
        self._next_check, horizon = None, time.monotonic() - HELD_FOR
        for run_type, holders in self._holders.items():
            holders -= {run for run in holders if (run.in_handler_since or horizon) < horizon}
            self._fill(run_type)
