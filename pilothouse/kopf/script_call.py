"""Holds a script's own call of kopf until the manager is ready, and then lets the manager stop it.

kopf runs on the script's event loop, because the script's clients and tasks belong to that loop.
"""

import asyncio
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from pilothouse.kopf.self_start import Spawn, Tasks

POLL = 0.1  # The seconds between checks of a flag that another thread or a signal handler sets.


class ScriptCall:
    """One call of `kopf.spawn_tasks`. It is created on the script's event loop."""

    def __init__(self, arguments: dict[str, Any], modules: set[str]) -> None:
        self.arguments = {name: value for name, value in arguments.items() if value is not None}
        self.modules = modules  # The modules that the script had imported before this call.
        self.thread = threading.current_thread()
        self.has_started = False
        self.error: BaseException | None = None  # The error that kopf failed with, if any.
        self._loop = asyncio.get_running_loop()
        self._spawn: Spawn | None = None
        self._is_stopping = False
        self._has_ended = False

    @property
    def has_ended(self) -> bool:
        """Whether kopf has stopped, or will never start."""
        return self._has_ended or self._loop.is_closed() or not self.thread.is_alive()

    def start(self, spawn: Spawn) -> None:
        """Let the waiting call start kopf with `spawn`. Any thread may call this."""
        self._spawn = spawn

    def stop(self) -> None:
        """Stop kopf as its stop flag would. If it has not started, the call raises SystemExit."""
        self._is_stopping = True

    def note_script_ended(self) -> None:
        """Mark the call as ended if the calling thread made it, as its event loop has stopped."""
        if self.thread is threading.current_thread():
            self._has_ended = True

    async def spawn_tasks(self) -> Tasks:
        """Wait for the manager, and return the tasks that the script gives to `kopf.run_tasks`."""
        flag = asyncio.Event()
        try:
            await _until(lambda: self._spawn or self._should_stop())
            if self._is_stopping:
                raise SystemExit
            tasks = []
            if self._spawn and not self._should_stop():
                self.has_started = True
                with _signal_handlers_kept(self._loop):
                    tasks = await self._spawn(self.arguments | {"stop_flag": flag})
        except BaseException:
            self._has_ended = True
            raise
        tasks.append(asyncio.create_task(self._relay_stop(flag)))
        asyncio.gather(*tasks, return_exceptions=True).add_done_callback(self._note_end)
        return tasks

    def _should_stop(self) -> bool:
        return self._is_stopping or _is_flag_set(self.arguments.get("stop_flag"))

    async def _relay_stop(self, flag: asyncio.Event) -> None:
        """Set kopf's stop flag when the script sets its own flag, or when the manager stops.

        kopf is not given the script's flag. It would wait for a `threading.Event` on a thread, and
        that thread would never end if kopf stopped for another reason.
        """
        try:
            await _until(self._should_stop)
            # The rest of the script may be waiting for its own flag.
            _set_flag(self.arguments.get("stop_flag"))
        finally:
            flag.set()

    def _note_end(self, results: asyncio.Future[list[Any]]) -> None:
        self.error = next((each for each in results.result() if isinstance(each, Exception)), None)
        self._has_ended = True


async def _until(condition: Callable[[], object]) -> None:
    while not condition():  # noqa: ASYNC110 (Other threads and signal handlers make it true.)
        await asyncio.sleep(POLL)


@contextmanager
def _signal_handlers_kept(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """Keep kopf from installing its signal handlers, which would bypass the manager's shutdown."""
    add, task = loop.add_signal_handler, asyncio.current_task()
    vars(loop)["add_signal_handler"] = lambda *given: (
        None if asyncio.current_task(loop) is task else add(*given)
    )
    try:
        yield
    finally:
        del vars(loop)["add_signal_handler"]


def _is_flag_set(flag: Any) -> bool:
    """Return whether a flag is set. kopf accepts events and futures, of asyncio or of threads."""
    if flag is None:
        return False
    return bool(flag.is_set() if hasattr(flag, "is_set") else flag.done())


def _set_flag(flag: Any) -> None:
    if flag is None or _is_flag_set(flag):
        return
    if hasattr(flag, "set"):
        flag.set()
    else:
        flag.set_result(None)
