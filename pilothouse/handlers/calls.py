"""Calling users' functions, async or plain, such that nothing they do can end the manager."""

import asyncio
import contextvars
import inspect
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import FrameType, TracebackType
from typing import Any, NamedTuple

from pilothouse.client.blocking import BlockingClient
from pilothouse.client.client import Client
from pilothouse.client.run_context import current_run
from pilothouse.handlers.signatures import handler_name, is_async
from pilothouse.kube.kind import Kind


class Result(NamedTuple):
    value: object = None
    error: BaseException | None = None


class Handler:
    """A reconciler or a webhook, inspected once."""

    def __init__(self, function: Callable[[Any, Any], Any], kind: Kind | None = None) -> None:
        self.kind = kind  # a webhook's, which says what form it takes objects in
        self.function = function
        self.name = handler_name(function)
        self.is_async = is_async(function)


class HandlerTask(asyncio.Task[Result]):
    """Says which reconcile it is, to a thread that finds it blocking the event loop."""

    run: dict[str, str] | None = None


class HandlerCall:
    """A reconciler or webhook under way. `result` is done only when it has really ended."""

    def __init__(self, handler: Handler, request: object, client: Client) -> None:
        self._handler = handler
        self._thread: threading.Thread | None = None
        self.result: asyncio.Future[Result]
        if handler.is_async:
            self._coroutine = self._await(request, client)
            self.result = HandlerTask(self._coroutine)
            self.result.run = current_run()
            return
        loop = asyncio.get_running_loop()
        self.result = loop.create_future()

        def work() -> None:
            result = self._call(request, BlockingClient(client, loop))
            with suppress(RuntimeError):  # the manager has stopped
                loop.call_soon_threadsafe(self.result.set_result, result)

        # Not an executor's: those are joined at exit, so one hung handler would hold the process.
        run = contextvars.copy_context().run
        self._thread = threading.Thread(target=run, args=[work], name=handler.name, daemon=True)
        try:
            self._thread.start()
        except RuntimeError as no_thread:
            self.result.set_result(Result(error=no_thread))

    def interrupt(self) -> None:
        """Cancel a coroutine. Nothing can stop a thread."""
        if self._thread is None:
            self.result.cancel()

    def position(self) -> TracebackType | None:
        """Where the handler stands just now, as a traceback."""
        return current_stack(self._thread.ident or 0 if self._thread else self._coroutine)

    async def _await(self, request: object, client: Client) -> Result:
        try:
            return Result(await self._handler.function(request, client))
        except BaseException as error:  # a SystemExit would otherwise stop the event loop
            return Result(error=error)

    def _call(self, request: object, client: BlockingClient) -> Result:
        try:
            value = self._handler.function(request, client)
            if inspect.iscoroutine(value):
                value.close()
                raise TypeError(
                    f"{self._handler.name} returned a coroutine; make it an `async def`"
                )
        except BaseException as error:
            return Result(error=error)
        return Result(value)


def current_stack(work: object) -> TracebackType | None:
    """Where a coroutine, or the thread with this id, stands just now."""
    frames: list[FrameType] = []
    if isinstance(work, int):
        frame = sys._current_frames().get(work)
        frames = [frame for frame, _ in traceback.walk_stack(frame)] if frame else []
    while frame := getattr(work, "cr_frame", None):
        frames.insert(0, frame)
        work = getattr(work, "cr_await", None)
    position = None
    for frame in frames:
        position = TracebackType(position, frame, frame.f_lasti, frame.f_lineno)
    return position
