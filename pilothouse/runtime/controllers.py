"""A manager's list of controllers. It knows them only through the `Controller` protocol."""

import asyncio
import time
from collections.abc import Iterator, Sequence

from pilothouse.controller.activity import Blocker, BlockReason
from pilothouse.controller.protocol import Controller, Deadline
from pilothouse.reports.pauses import PauseScope
from pilothouse.reports.requests import Queued
from pilothouse.reports.snapshot import RunningKey


class ControllerList:
    """Keeps the latest pauses and blocker, so that a controller added later gets them too."""

    def __init__(self) -> None:
        self._controllers: list[Controller] = []
        self._unstarted: asyncio.Queue[Controller] = asyncio.Queue()
        self._blocker: Blocker | None = Blocker(BlockReason.STARTING)
        self._pauses: Sequence[PauseScope] = ()

    def __iter__(self) -> Iterator[Controller]:
        return iter(self._controllers)

    def __getitem__(self, name: str) -> Controller:
        return {each.name: each for each in self}[name]

    def add(self, controller: Controller) -> None:
        self._controllers.append(controller)
        self._give_pauses(controller)
        controller.set_blocker(self._blocker)
        self._unstarted.put_nowait(controller)

    async def next_unstarted(self) -> Controller:
        return await self._unstarted.get()

    async def stop(self, deadline: Deadline) -> None:
        """Let all runs finish first, since a native run may need one of kopf's webhooks."""
        # It polls, because the deadline can move.
        while any(each.is_busy() for each in self) and time.monotonic() < deadline():  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        await asyncio.gather(*(each.stop(deadline) for each in self))

    def set_blocker(self, blocker: Blocker | None) -> None:
        self._blocker = blocker
        for controller in self:
            controller.set_blocker(blocker)

    def apply_pauses(self, pauses: Sequence[PauseScope]) -> dict[int, list[RunningKey]]:
        """Replace all pauses. Returns, by pause id, the covered work that is still under way."""
        self._pauses = pauses
        under_way: dict[int, list[RunningKey]] = {pause.id: [] for pause in pauses}
        for controller in self:
            under_way |= self._give_pauses(controller)
        return under_way

    def _give_pauses(self, controller: Controller) -> dict[int, list[RunningKey]]:
        if not controller.supports_pause:
            return {}
        return controller.apply_pauses([p for p in self._pauses if p.controller == controller.name])

    def reconcile_now(self, controller: str, namespace: str, name: str) -> Queued:
        try:
            found = self[controller]
        except KeyError:
            return Queued(0, f"The leading manager has no controller {controller}.")
        if not found.supports_reconcile_now:
            return Queued(0, f"The controller {controller} does not support Reconcile now.")
        return found.reconcile_now(namespace, name)
