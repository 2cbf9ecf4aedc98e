"""Ties a background task to an exit stack."""

import asyncio
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from typing import Any


def spawn(stack: AsyncExitStack, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    """Run a task until the stack unwinds."""

    async def cancel() -> None:
        task.cancel()
        await asyncio.wait([task])

    task = asyncio.create_task(work)
    stack.push_async_callback(cancel)
    return task
