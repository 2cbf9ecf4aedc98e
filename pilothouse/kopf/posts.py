"""Delays the Events that kopf posts about an object until a pause on that object has ended.

kopf posts Events from a queue, after the run that asked for them has ended.
"""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any

from pilothouse.kopf.controller import KopfController
from pilothouse.kopf.internals.wrapping import Wrapped
from pilothouse.kopf.loop_bridge import LoopBridge
from pilothouse.kopf.object_task import until_free
from pilothouse.kopf.run import KopfRun, Refusal, RunRequest, RunType
from pilothouse.kopf.writes import posted_events


class PostWrappers:
    def __init__(
        self,
        controller_of: Callable[[str, str], KopfController | None],
        manager: LoopBridge,
        kopf: LoopBridge,
    ) -> None:
        self._controller_of, self._manager, self._kopf = controller_of, manager, kopf
        self._posting = asyncio.Lock()  # It keeps the Events in their order.
        self._held = asyncio.TaskGroup()

    async def keep_held_posts(self) -> None:
        """Run until kopf stops, and then drop the Events that are still held."""
        async with self._held:
            await asyncio.Event().wait()

    async def on_post_event(self, post: Wrapped, **given: Any) -> None:
        ref = given["ref"]
        controller = self._controller_of(ref.get("apiVersion") or "", ref.get("kind") or "")
        if controller is None:
            await post(**given)
            return
        key = ref.get("namespace") or "", ref.get("name") or ""
        begin = partial(controller.begin, RunRequest(RunType.BOOKKEEPING, key, ""))

        async def try_to_post() -> bool:
            async with self._posting:
                run: KopfRun | Refusal = await self._manager.ask(self._kopf, begin, controller.end)
                if isinstance(run, Refusal):
                    return False
                token = posted_events.set(run.context.connection.events)
                try:
                    await post(**given)
                finally:
                    posted_events.reset(token)
                    self._manager.call_soon(controller.end, run)
                return True

        async def post_when_free() -> None:
            await until_free(self._manager, self._kopf, controller, key)
            while not await try_to_post():
                await until_free(self._manager, self._kopf, controller, key)

        if not await try_to_post():
            self._held.create_task(post_when_free())  # Other objects' Events are not delayed.
