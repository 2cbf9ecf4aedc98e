"""Limits page auto-refreshes, so that a manager in the same process still gets the GIL."""

import asyncio
import sys
from contextlib import AsyncExitStack, suppress

from asgiref.typing import ASGI3Application, ASGIReceiveCallable, ASGISendCallable, Scope

_LONGEST_WAIT = 2  # The most seconds that a refresh waits for the lock.
# The seconds that a thread may hold the GIL. The default is 10 times as long.
_SWITCH_INTERVAL = 0.0005


def one_poll_at_a_time(application: ASGI3Application) -> ASGI3Application:
    """Serve one auto-refresh at a time. Clicks, searches and API calls never wait."""
    sys.setswitchinterval(_SWITCH_INTERVAL)
    lock = asyncio.Lock()

    async def paced(scope: Scope, receive: ASGIReceiveCallable, send: ASGISendCallable) -> None:
        async with AsyncExitStack() as stack:
            if scope["type"] == "http" and (b"hx-trigger", b"page") in scope["headers"]:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LONGEST_WAIT):
                        await stack.enter_async_context(lock)
            await application(scope, receive, send)

    return paced
