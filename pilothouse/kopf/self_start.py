"""Refuses an operator that starts kopf itself, with `kopf.run()` or `kopf.operator()`.

That kopf would run with no history and no pauses. Ours would run beside it or after it, without the
namespaces that the call names. This module works with any version of kopf, and does not import it.
"""

import ast
import logging
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, InvalidStateError
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any

from pilothouse.inputs.errors import StartupError
from pilothouse.kopf import installed

log = logging.getLogger("pilothouse.kopf")

_THREAD_WAIT = 0.5  # seconds

is_ours: ContextVar[bool] = ContextVar("is_ours", default=False)  # It is set where we start kopf.
_guard: "Guard | None" = None


class Guard:
    def __init__(self) -> None:
        self.refusal: Future[str] = Future()
        self.refusal.set_running_or_notify_cancel()  # Now no waiter can cancel it.
        # Set this for a kopf operator, as a thread that it has started may start kopf later.
        self.stays = False


@contextmanager
def refusing() -> Iterator[Guard]:
    """Raise `StartupError` if the code inside tries to start kopf, even if it catches the error."""
    global _guard
    earlier, threads = _guard, set(threading.enumerate())
    _guard = guard = Guard()
    try:
        with installed.after_import(_intercept):
            yield guard
        started = set(threading.enumerate()) - threads if guard.stays else set()
        for thread in started:
            with suppress(RuntimeError):  # Python cannot wait for a thread that it did not start.
                thread.join(_THREAD_WAIT / len(started))
    except BaseException:
        guard.stays = False
        raise
    finally:
        if guard.refusal.done() or not guard.stays:
            _guard = earlier
        if guard.refusal.done():
            raise StartupError(guard.refusal.result()) from None


def refuse_namespaced_call(files: Iterable[Path]) -> None:
    """Refuse to watch all namespaces if the operator's own `kopf.run()` call names some."""
    for file in sorted(each for each in files if each.suffix == ".py"):
        with suppress(OSError, SyntaxError, ValueError):
            for node in ast.walk(ast.parse(file.read_bytes())):
                if (
                    isinstance(node, ast.Call)
                    and ast.unparse(node.func) in ("kopf.run", "kopf.operator")
                    and any(each.arg in ("namespace", "namespaces") for each in node.keywords)
                ):
                    raise StartupError(
                        f"{file}:{node.lineno} gives kopf its namespaces, but Pilothouse does not "
                        "run that call. Give --namespace for each of them, or set "
                        "KOPF_RUN_CLUSTERWIDE=true to watch all."
                    )


def _intercept(kopf: ModuleType) -> None:
    """Guard `spawn_tasks`, which every way of starting kopf goes through."""
    spawn_tasks = getattr(kopf, "spawn_tasks", None)
    if spawn_tasks is None or spawn_tasks.__module__ == __name__:
        return

    async def guarded(**given: Any) -> Any:
        if (guard := _guard) is None or is_ours.get():
            return await spawn_tasks(**given)
        message = _message(given)
        with suppress(InvalidStateError):
            guard.refusal.set_result(message)
        if threading.current_thread() is not threading.main_thread():
            log.error("%s", message)  # The main thread may be waiting for this one.
        raise SystemExit(message)

    for module in (kopf, sys.modules[spawn_tasks.__module__]):
        vars(module)["spawn_tasks"] = guarded


def _message(given: dict[str, Any]) -> str:
    namespaces = given.get("namespaces") or filter(None, [given.get("namespace")])
    options = " ".join(f"--namespace {each}" for each in namespaces)
    return (
        "The operator starts kopf itself, with kopf.run() or kopf.operator(). Pilothouse has to "
        'start it. Remove the call, or move it under `if __name__ == "__main__":`.'
        + f" To keep to the call's namespaces, give `pilothouse run` {options}."
        * bool(options)
    )
