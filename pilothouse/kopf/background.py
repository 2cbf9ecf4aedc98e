"""Makes each call of a timer or a daemon a run that can be paused."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from pilothouse.kopf import internals
from pilothouse.kopf.object_task import ObjectTask, current_object_task, until_free
from pilothouse.kopf.registration import source_of
from pilothouse.kopf.run import KopfRun, Refused, RunRequest, RunType, current_kopf_run

_CATCH_UP = 0.05  # The seconds between checks that the object's held event has been handled.

_stopping: set[asyncio.Task[None]] = set()


async def call_when_free(call: Callable[[], Awaitable[Any]], given: dict[str, Any]) -> Any:
    """Wait until a run may start, and call the handler. The run ends with kopf's next patch."""
    handler, stopper = given["handler"], given["cause"].stopper
    task = current_object_task.get()
    if task.request.run_type is RunType.EVENT:
        task = _adopt_current_task(task, handler, stopper)
    stream, ask_to_stop = task.stream, None
    daemon = task.memory.daemons_memory.running_daemons[handler.id]
    if task.request.run_type is RunType.DAEMON:
        ask_to_stop = partial(
            stream.kopf.call_soon, _stop, given["settings"], daemon, internals.PAUSING
        )
    while not stopper.is_set():
        if task.watched.is_gone:
            _stop(given["settings"], daemon, internals.DELETED)
        # An event that a pause has held must be handled first, since it may stop this handler.
        is_behind = task.watched.held is not None or task.watched.is_gone
        if not is_behind and isinstance(run := await task.begin(stop=ask_to_stop), KopfRun):
            run.context.note_read(task.watched.latest.load(), task.watched.latest)
            with suppress(Refused):
                if not stopper.is_set():  # kopf may have stopped it while it waited for a slot.
                    return await call()
            task.end()
        if is_behind:
            await asyncio.sleep(_CATCH_UP)
        free = until_free(stream.manager, stream.kopf, stream.controller, task.request.key)
        waits = [asyncio.create_task(each) for each in (free, stopper.async_event.wait())]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for each in waits:
                each.cancel()
    return internals.Outcome(final=True)


def stop_all(memory: Any, settings: Any, reason: Any) -> None:
    """Ask an object's timers and daemons to end. `memory` is None if kopf has not seen it yet."""
    for daemon in list(memory.daemons_memory.running_daemons.values()) if memory else ():
        _stop(settings, daemon, reason)


def _stop(settings: Any, daemon: Any, reason: Any) -> None:
    if not (daemon.task.done() or daemon.stopper.is_set()):
        task = asyncio.create_task(
            internals.stop_daemon(settings=settings, daemon=daemon, reason=reason)
        )
        _stopping.add(task)
        task.add_done_callback(_stopping.discard)


def _adopt_current_task(spawner: ObjectTask, handler: Any, stopper: Any) -> ObjectTask:
    """Give a new timer or daemon its own `ObjectTask`.

    Until then it has the inherited `spawner`, which belongs to the pass that started it.
    """
    run_type = RunType.DAEMON if internals.type_of(handler) == "daemon" else RunType.TIMER
    key, uid, source = spawner.request.key, spawner.request.uid, str(source_of(handler.fn))
    request = RunRequest(run_type, key, uid, handler=handler.id, source=source)
    task = ObjectTask(spawner.stream, spawner.watched, request, memory=spawner.memory)
    current_object_task.set(task)
    current_kopf_run.set(None)

    def ended(_: object) -> None:
        task.end()
        if handler.id not in task.memory.daemons_memory.forever_stopped:
            task.stream.manager.call_soon(task.stream.controller.drop_handler, request)
        if stopper.is_set(reason=internals.PAUSING):
            task.hold_event(None)  # The replayed event makes kopf start the handler again.

    own = asyncio.current_task()
    assert own
    own.add_done_callback(ended)
    return task
