"""Handles the signals that stop `run`."""

import os
import signal
import threading
from collections.abc import Callable
from types import FrameType


def _interrupt() -> None:
    raise KeyboardInterrupt


class Signals:
    """The first signal starts a clean stop, the second calls `stop_now`, and the third exits."""

    def __init__(self) -> None:
        self.on_first: Callable[[], None] = _interrupt
        self.stop_now: Callable[[], None] = lambda: None
        self.stopping = False
        self._is_forced = False

    def install(self) -> None:
        signal.signal(signal.SIGINT, self.handle)
        signal.signal(signal.SIGTERM, self.handle)
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # nohup ignores it.
            signal.signal(signal.SIGHUP, self.handle)

    def reset(self) -> None:
        """Count the next signal as the first."""
        self.stopping = self._is_forced = False

    def handle(self, number: int, frame: FrameType | None) -> None:
        if not self.stopping:
            self.stopping = True
            self.on_first()
            return
        if self._is_forced:
            os._exit(128 + number)  # The guard of each child process then stops that process.
        self._is_forced = True
        # Use a thread, because the interrupted code may hold locks that stopping needs.
        threading.Thread(target=self.stop_now, daemon=True).start()
