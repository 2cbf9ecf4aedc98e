"""Turns Ctrl-C, SIGTERM and a closed terminal into one orderly shutdown."""

import os
import signal
import threading
from collections.abc import Callable
from types import FrameType


class Signals:
    """The first signal raises KeyboardInterrupt, the second calls `hurry`, and the third exits."""

    def __init__(self) -> None:
        self.hurry: Callable[[], None] = lambda: None
        self.stopping = False
        self._hurried = False

    def install(self) -> None:
        signal.signal(signal.SIGINT, self._handle)
        signal.signal(signal.SIGTERM, self._handle)
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # as under nohup
            signal.signal(signal.SIGHUP, self._handle)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if not self.stopping:
            self.stopping = True
            raise KeyboardInterrupt
        if self._hurried:
            os._exit(128 + number)  # the children's guards end them
        self._hurried = True
        # On a thread, because the code that this signal interrupted may hold the locks it needs.
        threading.Thread(target=self.hurry, daemon=True).start()
