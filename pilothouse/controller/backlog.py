"""Calls an operator's filters and mappers a few at a time, so that the event loop stays free."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager

SLICE = 0.01  # After this many seconds of calls, the backlog rests, and other tasks can run.
REST = 0.25  # The length of that rest, as a share of the time spent on calls.


class Backlog:
    """Keeps a lane of calls for each watch. Lanes take turns, so a slow mapper delays no other."""

    def __init__(self, guard: Callable[[], AbstractContextManager[None]]) -> None:
        self._guard = guard  # The guard catches what a call raises.
        self._lanes: dict[Hashable, deque[Callable[[], object]]] = {}
        self._spent = 0.0
        self._resting = False

    def __bool__(self) -> bool:
        return bool(self._lanes)

    def length(self, lane: Hashable) -> int:
        return len(self._lanes.get(lane, ()))

    def add(self, lane: Hashable, call: Callable[[], object]) -> None:
        """Make the call at once, or queue it if this slice of time is used up."""
        self._lanes.setdefault(lane, deque()).append(call)
        if not self._resting:
            self._work()

    def drop(self, lane: Hashable) -> None:
        self._lanes.pop(lane, None)

    def clear(self) -> None:
        self._lanes.clear()

    def _work(self) -> None:
        while self._lanes and self._spent < SLICE:
            lane = next(iter(self._lanes))
            calls = self._lanes.pop(lane)
            call = calls.popleft()
            if calls:
                self._lanes[lane] = calls
            began = time.monotonic()
            with self._guard():
                call()
            self._spent += time.monotonic() - began
        self._resting = self._spent >= SLICE
        if self._resting:
            asyncio.get_running_loop().call_later(self._spent * REST, self._work)
            self._spent = 0
