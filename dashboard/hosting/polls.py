"""Keeps open pages from starving a manager that shares their process, and so their GIL."""

import asyncio
import sys
from contextlib import AsyncExitStack, suppress

from asgiref.typing import ASGI3Application, ASGIReceiveCallable, ASGISendCallable, Scope

_LONGEST_WAIT = 2  # seconds; past that, a page polls less often
_SWITCH_INTERVAL = 0.0005  # seconds; by default a page would hold the GIL for ten times that


def one_poll_at_a_time(application: ASGI3Application) -> ASGI3Application:
    """Only a page's own refreshes wait. Clicks, searches and the API never do."""
    sys.setswitchinterval(_SWITCH_INTERVAL)
    turn = asyncio.Lock()

    async def paced(scope: Scope, receive: ASGIReceiveCallable, send: ASGISendCallable) -> None:
        async with AsyncExitStack() as stack:
            if scope["type"] == "http" and (b"hx-trigger", b"page") in scope["headers"]:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LONGEST_WAIT):
                        await stack.enter_async_context(turn)
            await application(scope, receive, send)

    return paced
