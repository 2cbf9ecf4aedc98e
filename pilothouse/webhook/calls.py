"""Calls webhook handlers with a deadline, on a limited number of threads."""

import asyncio

from pilothouse.client.client import Client
from pilothouse.handlers.calls import Handler, HandlerCall, Result


class WebhookTimeout(TimeoutError):
    """The webhook's timeout expired, as opposed to the timeout of a call inside the handler."""


class HandlerPool:
    def __init__(self, client: Client, threads: int) -> None:
        self._client = client
        self._threads = asyncio.Semaphore(threads)

    async def call(self, handler: Handler, request: object, deadline: float) -> Result:
        """Call a handler. At `deadline`, by the event loop's clock, the result is a timeout."""
        call = None
        try:
            async with asyncio.timeout_at(deadline):
                if not handler.is_async:
                    await self._threads.acquire()
                call = HandlerCall(handler, request, self._client)
                if not handler.is_async:
                    call.result.add_done_callback(lambda _: self._threads.release())
                return await asyncio.shield(call.result)
        except TimeoutError:
            error = WebhookTimeout("no answer before the webhook's timeout")
            return Result(error=error.with_traceback(call.position() if call else None))
        finally:
            if call:
                call.interrupt()
