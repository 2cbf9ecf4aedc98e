"""Intercepts an operator's own call of `kopf.run()`, `kopf.operator()` or `kopf.spawn_tasks()`.

This module works with any version of kopf, and does not import it.
"""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType
from typing import Any, TypeAlias

from pilothouse.kopf import import_hooks

Tasks: TypeAlias = list[asyncio.Task[Any]]
# It takes the arguments of `kopf.spawn_tasks`, and returns kopf's tasks.
Spawn: TypeAlias = Callable[[dict[str, Any]], Awaitable[Tasks]]

_is_ours: ContextVar[bool] = ContextVar("is_ours", default=False)
_interceptors: list[Spawn] = []


@contextmanager
def intercepting(interceptor: Spawn) -> Iterator[None]:
    """Call `interceptor` in place of `kopf.spawn_tasks`, on any thread, until the block ends."""
    _interceptors.append(interceptor)
    try:
        with import_hooks.after_import(_patch):
            yield
    finally:
        _interceptors.remove(interceptor)


@contextmanager
def bypassing() -> Iterator[None]:
    """Let this task call the real `kopf.spawn_tasks`."""
    token = _is_ours.set(True)
    try:
        yield
    finally:
        _is_ours.reset(token)


def _patch(kopf: ModuleType) -> None:
    """Wrap `spawn_tasks`, which every way of starting kopf goes through."""
    spawn_tasks = getattr(kopf, "spawn_tasks", None)
    if spawn_tasks is None or spawn_tasks.__module__ == __name__:
        return

    async def intercepted(**given: Any) -> Any:
        if _is_ours.get() or not _interceptors:
            return await spawn_tasks(**given)
        return await _interceptors[-1](given)

    for module in (kopf, sys.modules[spawn_tasks.__module__]):
        vars(module)["spawn_tasks"] = intercepted
