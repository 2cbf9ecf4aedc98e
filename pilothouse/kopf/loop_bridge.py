"""Calls functions on another thread's event loop, such as the manager's from kopf's thread."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


class LoopBridge:
    """Calls keep their order, and take none of the caller's context variables along."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._calls: deque[Callable[[], object]] = deque()
        self._is_woken = False

    def call_soon(self, function: Callable[..., object], *arguments: object) -> None:
        """Schedule a call, and do not wait for it.

        Calls share one wake-up, because each wake-up yields the GIL and a resume makes thousands.
        """
        self._calls.append(partial(function, *arguments))
        if not self._is_woken:
            self._is_woken = True
            with suppress(RuntimeError):  # The other loop has stopped.
                self._loop.call_soon_threadsafe(self._schedule_calls, context=Context())

    def _schedule_calls(self) -> None:
        self._is_woken = False
        for _ in range(len(self._calls)):
            self._loop.call_soon(self._calls.popleft(), context=Context())

    def start(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        try:
            return Context().run(asyncio.run_coroutine_threadsafe, work, self._loop)
        except RuntimeError:
            work.close()
            raise

    async def call(
        self, work: Coroutine[Any, Any, T], undo: Callable[[T], object] | None = None
    ) -> T:
        """Run a coroutine on the other loop. If the caller is cancelled, `undo` gets its result."""
        answer = self.start(work)
        try:
            return await asyncio.shield(asyncio.wrap_future(answer))
        except asyncio.CancelledError:
            if undo:
                answer.add_done_callback(lambda done: self.call_soon(undo, done.result()))
            raise
