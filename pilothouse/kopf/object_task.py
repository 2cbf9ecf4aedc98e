"""Begins and ends the runs of one of kopf's asyncio tasks: a pass, a timer or a daemon."""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from pilothouse.kopf import internals
from pilothouse.kopf.controller import KopfController
from pilothouse.kopf.loop_bridge import LoopBridge
from pilothouse.kopf.run import KopfRun, Refusal, RunRequest, current_kopf_run
from pilothouse.kopf.watch_stream import HeldEvent, WatchedObject, WatchEvent, WatchStream
from pilothouse.kube.errors import error_from
from pilothouse.kube.kind import Key
from pilothouse.masking.masks import current_masks, mask


@dataclass(slots=True)
class ObjectTask:
    stream: WatchStream
    watched: WatchedObject
    request: RunRequest
    event: WatchEvent | None = None  # The event of a pass.
    held: HeldEvent | None = None  # The held event that this pass replaces.
    memory: Any = None  # kopf's memory of the object.
    run: KopfRun | None = None

    async def begin(
        self, request: RunRequest | None = None, stop: Callable[[], None] | None = None
    ) -> KopfRun | Refusal:
        stream, controller = self.stream, self.stream.controller
        begin = partial(controller.begin, request or self.request, stop=stop)
        run: KopfRun | Refusal = await stream.manager.ask(stream.kopf, begin, controller.end)
        if isinstance(run, KopfRun):
            self.run = run
            current_kopf_run.set(run)
            # The masks outlast the run, because kopf logs a pass's failure after its end.
            current_masks.set(run.context.masks)
        return run

    def end(self, error: BaseException | None = None) -> None:
        if run := self.run:
            self.run = None
            current_kopf_run.set(None)
            run.error = _as_api_error(error) if isinstance(error, Exception) else None
            self.stream.manager.call_soon(self.stream.controller.end, run)

    def hold_event(self, event_type: str | None) -> None:
        self.stream.hold_event(self.watched, event_type)

    def mark_handled(self) -> None:
        if self.watched.held is self.held:
            self.watched.held = None


current_object_task: ContextVar[ObjectTask] = ContextVar("object_task")


async def until_free(
    manager: LoopBridge, kopf: LoopBridge, controller: KopfController, key: Key
) -> None:
    """Wait until a run may start for the object."""
    free = asyncio.Event()
    manager.call_soon(controller.when_free, key, free, partial(kopf.call_soon, free.set))
    await free.wait()


def _as_api_error(error: Exception) -> Exception:
    """Convert kopf's API error, which prints the whole Status and so buries the message."""
    if not isinstance(error, internals.ApiRefusal):
        return error
    status = {"kind": "Status", "message": mask(error.message or ""), "details": error.details}
    return error_from(error.status, status)
