"""Enters an operator's lifespans in order before its work, and leaves them in reverse after it."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager

from pilothouse.client.client import Client
from pilothouse.handlers.tracebacks import user_traceback
from pilothouse.inputs.errors import StartupError
from pilothouse.registry.registrations import LifespanRegistration
from pilothouse.reports.snapshot import LifespanStatus

log = logging.getLogger("pilothouse")

_LEAVE_TIMEOUT = 5  # The seconds that each lifespan gets for its clean-up.


class LifespanFailed(StartupError):
    """A lifespan has raised. The `__cause__` is the lifespan's own error."""


class Lifespans:
    def __init__(self, registrations: Sequence[LifespanRegistration], client: Client) -> None:
        self.statuses: list[LifespanStatus] = [
            {"name": each.name, "source": str(each.source), "state": "waiting"}
            for each in registrations
        ]
        self.entered = asyncio.Event()
        self._registrations, self._client = registrations, client
        self._may_enter = asyncio.Event()
        if not registrations:
            self.entered.set()

    @property
    def detail(self) -> str:
        entering = (each["name"] for each in self.statuses if each["state"] == "entering")
        return next((f"Waiting for the lifespan {name}" for name in entering), "")

    async def enter(self) -> None:
        self._may_enter.set()
        await self.entered.wait()

    async def run(self) -> None:
        """Keep the lifespans open until cancelled. Task groups need one task to enter and leave."""
        await self._may_enter.wait()
        async with AsyncExitStack() as stack:
            for registration, status in zip(self._registrations, self.statuses, strict=True):
                await stack.enter_async_context(self._one(registration, status))
            self.entered.set()
            await asyncio.Event().wait()

    @asynccontextmanager
    async def _one(
        self, registration: LifespanRegistration, status: LifespanStatus
    ) -> AsyncIterator[None]:
        """Leave the lifespan as after a success, so that its clean-up runs without a `finally`."""
        status["state"], ending = "entering", None
        try:
            async with asyncio.timeout(None) as limit, registration.context(self._client):
                status["state"] = "entered"
                try:
                    yield
                except BaseException as caught:
                    ending = caught
                limit.reschedule(asyncio.get_running_loop().time() + _LEAVE_TIMEOUT)
        except (Exception, SystemExit) as error:
            text = f"The lifespan {registration.name} failed:\n{user_traceback(error).rstrip()}"
            if isinstance(ending, LifespanFailed):
                log.error("%s", text)
            else:
                raise LifespanFailed(text) from error
        finally:
            status["state"] = "left"
        if ending is not None:
            raise ending
