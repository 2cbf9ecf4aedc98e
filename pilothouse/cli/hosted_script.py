"""Hosts an operator that starts kopf itself.

The script keeps the main thread, because only there can it install signal handlers. When it calls
kopf, the manager and the dashboard start on another thread. They stop when kopf ends.
"""

import argparse
import asyncio
import logging
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from pilothouse.cli import process_exit
from pilothouse.cli.host import Host
from pilothouse.inputs.errors import StartupError
from pilothouse.kopf import installed, self_start
from pilothouse.kopf.script import Script
from pilothouse.kopf.script_call import POLL
from pilothouse.kopf.self_start import Tasks
from pilothouse.kopf.stopped import stopped_by

logger = logging.getLogger("pilothouse")

# After kopf has been stopped, a script gets this many seconds to end before it is interrupted. It
# then gets the same time again before the process exits.
GRACE = 10
_SECOND_CALL = (
    "The operator has started kopf a second time. Pilothouse hosts one kopf in each process, so "
    "let the process end and have Kubernetes restart it."
)


def serve(options: argparse.Namespace, start: Callable[[Host], object]) -> None:
    """Run until the process is stopped. `start` loads the operator and starts the components.

    If the operator starts kopf while it loads, `start` is called again on another thread.
    """
    host = Host()
    options.host = host
    # --reload must replace the operator, and a running script cannot be replaced.
    options.script = None if options.reload else HostedScript(host, start, options.log_format)
    with self_start.intercepting(partial(_refuse_late_call, host)):
        host.serve(start, options.log_format)


async def _refuse_late_call(host: Host, arguments: dict[str, Any]) -> Tasks:
    """Handle a call of kopf that comes after the operator has loaded.

    If the manager hosts kopf, stop the process. A second kopf would handle each object again, and
    would ignore pauses.
    """
    if not installed.count_handlers():  # This manager hosts no kopf.
        with self_start.bypassing():
            return list(await sys.modules["kopf"].spawn_tasks(**arguments))

    def fail() -> None:
        raise StartupError(
            "The operator has started kopf itself, some time after it was imported. "
            "Add --as-script, so that Pilothouse waits for that call."
        )

    host.checks.append(fail)
    raise SystemExit


class HostedScript(Script):
    def __init__(self, host: Host, start: Callable[[Host], object], log_format: str) -> None:
        super().__init__()
        self._host, self._start, self._log_format = host, start, log_format
        self._failure: BaseException | None = None  # The error that made Pilothouse stop.
        self._is_stopping = False
        self._has_returned = False
        self._host_stopped = threading.Event()
        self._pass_signal_on: Callable[[], object] = lambda: None
        self._calling = threading.Lock()

    def run(self, code: Callable[[], object], *, is_main: bool = False) -> None:
        """Run the operator's code. If the code starts kopf, exit the process when the code ends."""
        error = None
        with self._intercepting():
            try:
                self._run_interruptibly(code, is_main)
            except BaseException as raised:
                if not self.call:
                    raise
                # The loader reports a sys.exit() during an import as a failure of that import.
                is_exit = isinstance(raised, StartupError) and isinstance(
                    raised.__context__, SystemExit
                )
                error = raised.__context__ if is_exit else raised
            if self.call:
                self._finish(error)

    async def _on_call(self, arguments: dict[str, Any]) -> Tasks:
        if not self._calling.acquire(blocking=False):
            self._note_failure(StartupError(_SECOND_CALL))
            self._stop()
            raise SystemExit
        self.call = self._new_call(arguments)
        signals = self._host.signals
        self._is_stopping, signals.on_first = signals.stopping, self._stop
        if threading.current_thread() is threading.main_thread():
            self._take_signals()
        threading.Thread(target=self._supervise, name="pilothouse-host", daemon=True).start()
        return await self.call.spawn_tasks()

    def _take_signals(self) -> None:
        """Handle SIGINT and SIGTERM in kopf's place.

        If the script has its own handler, the signal is passed to it after the manager has stopped.
        """
        loop = asyncio.get_running_loop()

        def pass_on(number: int, own: Callable[..., object]) -> None:
            # uvicorn raises the signal again when it has stopped, which must not force an exit.
            self._host.signals.reset()
            loop.call_soon_threadsafe(own, number, None)

        def handle(number: int, own: Callable[..., object] | None) -> None:
            if own:
                self._pass_signal_on = partial(pass_on, number, own)
            self._host.signals.handle(number, None)

        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, handle, number, _scripts_handler(number))

    def _note_failure(self, error: BaseException) -> None:
        if self._failure is None:
            self._failure = error

    def _stop(self) -> None:
        self._is_stopping = True

    def _wait_for_threads(self, is_main: bool) -> None:
        """Wait for the script's non-daemon threads. After an import, also wait for kopf to end."""
        super()._wait_for_threads(is_main)
        if call := self.call:
            call.note_script_ended()
            _wait_until(lambda: (is_main or call.has_ended) and not self._has_awaited_threads())

    def _has_awaited_threads(self) -> bool:
        return not all(each.daemon for each in self.threads())

    def _supervise(self) -> None:
        """Run the manager while kopf runs. After a signal or a failure, make the script end too."""
        call = self.call
        assert call
        self._host.should_stop = lambda: self._is_stopping or call.has_ended
        try:
            self._host.run(self._start, self._log_format)
        except BaseException as error:
            self._note_failure(error)
        call.stop()
        self._host_stopped.set()
        _wait_until(
            lambda: self._is_stopping or self._failure is not None or call.error is not None
        )
        with suppress(RuntimeError):  # The script's event loop has closed.
            self._pass_signal_on()
        if _wait_until(lambda: self._has_returned, GRACE if call.has_started else POLL * 3):
            return
        if call.has_started:
            logger.warning("The script is still running after kopf has stopped: interrupting it")
        self.interrupt()
        if not _wait_until(lambda: self._has_returned, GRACE):
            logger.error("The script has ignored the interrupt, so the process exits without it")
            if self._failure is not None:
                logger.error("%s", self._failure)
            self._host.close()
            process_exit.exit_now(1)

    def _finish(self, error: BaseException | None) -> NoReturn:
        """Stop the manager, and exit with a status that reflects how the script ended."""
        call = self.call
        assert call
        self._has_returned = True
        call.note_script_ended()
        self._host.signals.install()  # The script or its event loop may have replaced the handlers.
        self._stop()
        _wait_until(self._host_stopped.is_set)
        if not isinstance(error, KeyboardInterrupt):
            _wait_until(lambda: not self._has_awaited_threads(), GRACE)
        if self._failure is not None:
            raise self._failure
        if isinstance(error, SystemExit) and error.code is not None:
            raise error
        if call.error is not None:
            raise stopped_by(call.error)
        if isinstance(error, Exception):
            raise error
        raise SystemExit(0)


def _scripts_handler(number: int) -> Callable[..., object] | None:
    """Return the signal's handler, if the script or its web server has installed one."""
    if not callable(handler := signal.getsignal(number)):
        return None
    module = getattr(getattr(handler, "func", handler), "__module__", None) or ""
    is_foreign = module.partition(".")[0] in ("pilothouse", "asyncio", "uvloop", "_signal")
    return None if is_foreign else handler


def _wait_until(condition: Callable[[], bool], seconds: float = float("inf")) -> bool:
    """Wait until the condition holds or the time is up, and return whether it holds.

    This polls, because signal handlers set the conditions and cannot safely take a lock.
    """
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(POLL)
    return condition()
