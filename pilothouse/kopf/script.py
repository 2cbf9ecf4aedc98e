"""Runs an operator's code up to the point at which it starts kopf itself, if it does."""

import logging
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import thread as pools
from contextlib import contextmanager
from typing import Any

from pilothouse.kopf import self_start
from pilothouse.kopf.script_call import POLL, ScriptCall
from pilothouse.kopf.self_start import Tasks

_THREAD_WAIT = 0.5  # The seconds that a thread has to start kopf, after an import has ended.
# Scripts replace the handlers of SIGINT and SIGTERM, but have no use for this signal.
_INTERRUPT = signal.SIGURG


class Script:
    """Runs code, and ends it at its call that starts kopf. No handler is called."""

    def __init__(self) -> None:
        self.call: ScriptCall | None = None
        self._thread = threading.current_thread()
        self._earlier_modules: set[str] = set()
        self._earlier_threads: set[threading.Thread] = set()
        self._is_interruptible = False

    def run(self, code: Callable[[], object], *, is_main: bool = False) -> None:
        """Run the code. If it tried to start kopf, `call` describes that attempt afterwards.

        With `is_main`, wait for the code's threads as Python does when a program ends.
        """
        with self._intercepting():
            try:
                self._run_interruptibly(code, is_main)
            except BaseException:
                if not self.call:
                    raise

    def threads(self) -> list[threading.Thread]:
        """Return the code's threads that still run, apart from the workers of thread pools."""
        started = set(threading.enumerate()) - self._earlier_threads
        return [each for each in started if each not in pools._threads_queues]

    def interrupt(self) -> None:
        """Raise KeyboardInterrupt in the code, if it is still running on the main thread."""
        if self._is_interruptible and (main := threading.main_thread().ident):
            signal.pthread_kill(main, _INTERRUPT)

    async def _on_call(self, arguments: dict[str, Any]) -> Tasks:
        self.call = self.call or self._new_call(arguments)
        if threading.current_thread() is not self._thread:
            self.interrupt()  # The main thread may be waiting for kopf.
        raise SystemExit

    def _new_call(self, arguments: dict[str, Any]) -> ScriptCall:
        _remove_kopfs_log_handlers()
        return ScriptCall(arguments, sys.modules.keys() - self._earlier_modules)

    @contextmanager
    def _intercepting(self) -> Iterator[None]:
        self._earlier_modules = sys.modules.keys() - {"__main__"}
        self._earlier_threads = set(threading.enumerate())
        with self_start.intercepting(self._on_call):
            yield

    def _run_interruptibly(self, code: Callable[[], object], is_main: bool) -> None:
        if self._thread is not threading.main_thread():
            code()
            return
        earlier = signal.signal(_INTERRUPT, self._on_interrupt)
        try:
            self._is_interruptible = True
            code()
            self._wait_for_threads(is_main)
        finally:
            self._is_interruptible = False
            signal.signal(_INTERRUPT, earlier)

    def _wait_for_threads(self, is_main: bool) -> None:
        """Give the code's threads time to start kopf."""
        deadline = time.monotonic() + _THREAD_WAIT
        while not self.call and (threads := self.threads()):
            is_awaited = is_main and not all(each.daemon for each in threads)
            if not is_awaited and (time.monotonic() > deadline or "kopf" not in sys.modules):
                return
            time.sleep(POLL)

    def _on_interrupt(self, *_: object) -> None:
        if self._is_interruptible:
            raise KeyboardInterrupt


def _remove_kopfs_log_handlers() -> None:
    """Undo `kopf.configure()`, whose log handler would repeat each line with secrets unmasked."""
    root = logging.getLogger()
    for handler in list(root.handlers):
        if type(handler.formatter).__module__.startswith("kopf."):
            root.removeHandler(handler)
