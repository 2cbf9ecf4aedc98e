"""Wraps kopf's timers and daemons, so that each call is recorded as a run and can be paused."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

from pilothouse.kopf import internals
from pilothouse.kopf.events import (
    EventWrappers,
    ObjectTask,
    Wrapped,
    current_object_task,
    until_free,
)
from pilothouse.kopf.registration import source_of
from pilothouse.kopf.run import KopfRun, Refused, RunRequest, RunType, current_kopf_run

_CATCH_UP = 0.05  # The seconds between checks that the object's held event has been handled.

# In a daemon's task, this holds the function that asks the daemon to end.
_stop: ContextVar[Callable[[], None] | None] = ContextVar("stop", default=None)


class BackgroundWrappers:
    def __init__(self, events: EventWrappers) -> None:
        self._events = events

    async def on_background(self, original: Wrapped, **given: Any) -> None:
        spawner = current_object_task.get()
        handler, stopper = given["handler"], given["cause"].stopper
        is_daemon = internals.type_of(handler) == "daemon"
        stream, key, uid = spawner.stream, spawner.request.key, spawner.request.uid
        run_type = RunType.DAEMON if is_daemon else RunType.TIMER
        source = str(source_of(handler.fn))
        request = RunRequest(run_type, key, uid, handler=handler.id, source=source)
        current_object_task.set(task := ObjectTask(stream, request))
        current_kopf_run.set(None)
        stop = partial(self._events.stop, given["settings"], given["daemons"][handler.id])
        _stop.set(partial(stream.kopf.call_soon, stop) if is_daemon else None)
        try:
            await original(**given)
        finally:
            task.end()
            if handler.id not in given["memory"].forever_stopped:
                stream.manager.call_soon(stream.controller.drop_handler, request)
            if internals.was_stopped_for_a_pause(stopper):
                stream.hold_event(key, uid, None)  # The replayed event starts it again.

    async def on_handlers(self, execute: Wrapped, **given: Any) -> Any:
        if (stopper := getattr(given["cause"], "stopper", None)) is None:
            return await execute(**given)
        task = current_object_task.get()
        stream, request = task.stream, task.request
        while not stopper.is_set():
            # A held event comes first, since it may be one that stops this very handler.
            is_behind = request.uid in stream.held
            if not is_behind and isinstance(await task.begin(stop=_stop.get()), KopfRun):
                with suppress(Refused):
                    if not stopper.is_set():  # It may have been set during the wait for a slot.
                        return await execute(**given)
                task.end()
            if is_behind:
                await asyncio.sleep(_CATCH_UP)
            free = until_free(stream.manager, stream.controller, request.key)
            waits = [asyncio.create_task(each) for each in (free, stopper.async_event.wait())]
            try:
                await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for each in waits:
                    each.cancel()
        return {}
