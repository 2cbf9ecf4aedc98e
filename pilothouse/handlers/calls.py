"""Calls an operator's functions, `async` or not, so that no exception can stop the manager."""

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
    """What a handler returned, or the exception that it raised."""

    value: object = None
    error: BaseException | None = None


class Handler:
    """A reconciler or a webhook's function, with its name and whether it is `async`."""

    def __init__(self, function: Callable[[Any, Any], Any], kind: Kind | None = None) -> None:
        self.kind = kind  # For a webhook, this decides whether it gets dicts or class instances.
        self.function = function
        self.name = handler_name(function)
        self.is_async = is_async(function)


class HandlerTask(asyncio.Task[Result]):
    """A task that knows its run, so that a blocked event loop can be traced to that run."""

    run: dict[str, str] | None = None
    inner: "HandlerCall | None" = None  # The call that this task is waiting for in `call_inside`.


class HandlerCall:
    """One call of a handler. `result` is done only once the handler has really ended."""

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
            with suppress(RuntimeError):  # The manager has stopped.
                loop.call_soon_threadsafe(self.result.set_result, result)

        # An executor's threads are joined at exit, so one hung handler would keep the process
        # alive.
        run = contextvars.copy_context().run
        self._thread = threading.Thread(target=run, args=[work], name=handler.name, daemon=True)
        try:
            self._thread.start()
        except RuntimeError as no_thread:
            self.result.set_result(Result(error=no_thread))

    def interrupt(self) -> None:
        """Cancel an `async` handler. A handler in a thread cannot be stopped."""
        if self._inner:
            self._inner.interrupt()
        elif self._thread is None:
            self.result.cancel()

    def position(self) -> TracebackType | None:
        """Return the handler's current stack, as a traceback."""
        if self._inner:
            return self._inner.position()
        return current_stack(self._thread.ident or 0 if self._thread else self._coroutine)

    @property
    def _inner(self) -> "HandlerCall | None":
        return self.result.inner if isinstance(self.result, HandlerTask) else None

    async def _await(self, request: object, client: Client) -> Result:
        try:
            return Result(await self._handler.function(request, client))
        except BaseException as error:  # A SystemExit would otherwise stop the event loop.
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


async def call_inside(handler: Handler, argument: object, client: Client) -> object:
    """Call a handler from inside an `async` handler.

    Until it returns, the outer call's `position` and `interrupt` apply to this inner call.
    """
    task = asyncio.current_task()
    assert isinstance(task, HandlerTask)
    task.inner = HandlerCall(handler, argument, client)
    try:
        result = await task.inner.result
    finally:
        task.inner = None
    if result.error is not None:
        raise result.error
    return result.value


def current_stack(work: object) -> TracebackType | None:
    """Return the current stack of a coroutine, or of the thread with this id, as a traceback."""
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
