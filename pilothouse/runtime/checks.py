"""Calls an operator's own health checks, for the probes and for the dashboard."""

import asyncio
import logging
from contextlib import suppress
from typing import Any

from pilothouse.client.client import Client
from pilothouse.handlers.calls import Handler, HandlerCall
from pilothouse.handlers.signatures import is_async, needs_an_argument
from pilothouse.registry.registrations import CheckRegistration
from pilothouse.reports.snapshot import CheckStatus
from pilothouse.reports.text import clip, summary

log = logging.getLogger("pilothouse")

TIMEOUT = 5
EVERY = 10  # The seconds between calls, so that the dashboard has a result without any probe.


class Check:
    def __init__(
        self, registration: CheckRegistration, client: Client, may_run: asyncio.Event
    ) -> None:
        self.status: CheckStatus = {
            "name": registration.name,
            "source": str(registration.source),
            "liveness": registration.liveness,
            "passing": None,
            "detail": "",
        }
        check, count = registration.check, int(needs_an_argument(registration.check))

        def call(request: None, client: Any) -> Any:
            return check(*[client][:count])

        self._handler = Handler(call)
        self._handler.name, self._handler.is_async = registration.name, is_async(check)
        self._client, self._may_run = client, may_run
        self._call: HandlerCall | None = None

    async def passes(self) -> bool:
        """Call the check. Concurrent probes share a call, so a check that hangs is called once."""
        if not self._may_run.is_set():
            return self.status["liveness"]  # A slow start is no reason for a restart.
        if self._call is None or self._call.result.done():
            self._call = HandlerCall(self._handler, None, self._client)
        call, detail = self._call, f"It gave no answer in {TIMEOUT} s"
        with suppress(TimeoutError):
            value, error = await asyncio.wait_for(asyncio.shield(call.result), TIMEOUT)
            detail = "" if value is None or value else f"It returned {value!r}"
            if error is not None and not isinstance(error, asyncio.CancelledError):
                detail = clip(summary(error), 500)
            elif error is not None:
                detail = self.status["detail"] or "It was cancelled"
        call.interrupt()
        if detail and detail != self.status["detail"]:
            log.warning("The check %s fails: %s", self.status["name"], detail)
        self.status |= {"passing": not detail, "detail": detail}
        return not detail

    async def run(self) -> None:
        await self._may_run.wait()
        while True:
            await self.passes()
            await asyncio.sleep(EVERY)
