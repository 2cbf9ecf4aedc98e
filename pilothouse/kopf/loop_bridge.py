"""Calls functions on another thread's event loop, such as the manager's from kopf's thread."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import Context
from functools import lru_cache
from typing import Any, TypeVar

T = TypeVar("T")


class LoopBridge:
    """Schedules calls on one event loop. They run in order, without the caller's context."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._calls: deque[tuple[Callable[..., object], tuple[object, ...]]] = deque()
        self._is_woken = False
        self._is_yielding = False

    @property
    def is_closed(self) -> bool:
        return self._loop.is_closed()

    def call_soon(self, function: Callable[..., object], *arguments: object) -> None:
        """Schedule a call, and do not wait for it.

        Calls share one wake-up of the loop. Each wake-up releases the GIL, and resuming a pause
        makes thousands of calls.
        """
        self._calls.append((function, arguments))
        if not self._is_woken:
            self._is_woken = True
            with suppress(RuntimeError):  # The other loop has stopped.
                self._loop.call_soon_threadsafe(self._schedule_calls, context=Context())

    def let_tasks_run(self) -> None:
        """Delay later calls until the tasks that earlier calls have woken have run one step."""
        self.call_soon(self._resume)

    def _schedule_calls(self) -> None:
        self._is_woken = False
        while self._calls and not self._is_yielding:
            function, arguments = self._calls.popleft()
            if function == self._resume:
                self._is_yielding = True
                self._loop.call_soon(self._loop.call_soon, self._resume)
            else:
                self._loop.call_soon(function, *arguments, context=Context())

    def _resume(self) -> None:
        self._is_yielding = False
        self._schedule_calls()

    async def call(self, home: "LoopBridge", function: Callable[[], T]) -> T:
        """Call a function on the other loop, and return its result."""
        return await self.ask(home, lambda reply: reply(function()))

    async def ask(
        self,
        home: "LoopBridge",
        request: Callable[[Callable[[T], None]], object],
        undo: Callable[[T], object] | None = None,
    ) -> T:
        """Call `request(reply)` on the other loop, and return the value that is given to `reply`.

        `home` is the bridge to the caller's loop. If the caller is cancelled, `undo` is called with
        that value, on the other loop.
        """
        answer: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        def send() -> None:
            try:
                request(lambda value: home.call_soon(deliver, value))
            except Exception as error:
                home.call_soon(_fail, answer, error)

        def deliver(value: T) -> None:
            if not answer.done():
                answer.set_result(value)
            elif undo:
                self.call_soon(undo, value)

        self.call_soon(send)
        try:
            return await answer
        except asyncio.CancelledError:
            if undo and not answer.cancelled() and answer.exception() is None:
                self.call_soon(undo, answer.result())
            raise


# A handler may run loops of its own. The cache is bounded, as each bridge keeps its loop alive.
@lru_cache(maxsize=8)
def bridge_to(loop: asyncio.AbstractEventLoop) -> LoopBridge:
    return LoopBridge(loop)


def _fail(answer: asyncio.Future[Any], error: Exception) -> None:
    if not answer.done():
        answer.set_exception(error)
