"""Ends the process even if an operator's threads are still running."""

import atexit
import os
import sys
import threading
from contextlib import suppress
from typing import NoReturn

_WAIT = 2  # How many seconds the threads get to end.


def exit_now(status: int) -> NoReturn:
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(status)


def limit_wait_for_threads(status: int) -> None:
    """Exit with `status` if non-daemon threads are still running after a short wait.

    Call this as the command ends. Python itself would wait for those threads for ever.
    """
    if _has_awaited_threads():
        timer = threading.Timer(_WAIT, lambda: _has_awaited_threads() and exit_now(status))
        timer.daemon = True
        timer.start()


def _has_awaited_threads() -> bool:
    others = set(threading.enumerate()) - {threading.main_thread()}
    return not all(each.daemon for each in others)
