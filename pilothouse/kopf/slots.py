"""Limits how many runs of one kopf controller are under way, since a pause waits for them all."""

import asyncio
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable

from pilothouse.controller.causes import Cause
from pilothouse.controller.queue import Queue, Work
from pilothouse.kopf.run import RunRequest, RunType
from pilothouse.kube.kind import Key

RUNS_AT_ONCE = 64


class RunSlots:
    """Passes, timers and kopf's own writes have a limit each, so that none starves another."""

    def __init__(self, queue: Queue) -> None:
        self.limit = RUNS_AT_ONCE
        self._queue = queue  # It only shows which objects are waiting.
        self._taken: Counter[RunType] = Counter()
        self._waiting: dict[RunType, deque[tuple[Key, asyncio.Future[bool]]]] = defaultdict(deque)

    async def take(self, request: RunRequest, cause: Cause) -> bool:
        """Wait for a free slot. Returns False if the wait was dismissed."""
        key, run_type = request.key, request.run_type
        if run_type is RunType.DAEMON or self._taken[run_type] < self.limit:
            self._taken[run_type] += 1
            return True
        is_given: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting[run_type].append((key, is_given))
        work = Work(key, [cause], ready_at=time.monotonic())
        if run_type is not RunType.BOOKKEEPING:
            self._queue.ready.setdefault(key, work)
        try:
            return await is_given
        finally:
            if self._queue.ready.get(key) is work:
                del self._queue.ready[key]

    def release(self, run_type: RunType) -> None:
        if waiting := self._waiting[run_type]:
            _, is_given = waiting.popleft()
            is_given.set_result(True)
        else:
            self._taken[run_type] -= 1

    def dismiss(self, is_held: Callable[[Key], bool]) -> None:
        """End the waits of the objects for which no run may start now."""
        for run_type, waiting in self._waiting.items():
            self._waiting[run_type] = deque()
            for key, is_given in waiting:
                if is_held(key):
                    is_given.set_result(False)
                else:
                    self._waiting[run_type].append((key, is_given))
