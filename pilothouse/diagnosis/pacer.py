"""Gives a controller its hot-loop detector, such that a crash in that stops no run."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from pilothouse.controller.causes import Cause
from pilothouse.controller.queue import Work
from pilothouse.diagnosis.hot_loop import HotLoops
from pilothouse.kube.kind import Key


@dataclass(frozen=True)
class GuardedPacer:
    loops: HotLoops
    guard: Callable[[], AbstractContextManager[None]]  # catches what the block raises

    def is_echo(self, key: Key, cause: Cause) -> bool:
        with self.guard():
            return self.loops.is_echo(key, cause)
        return False

    def after_run(self, work: Work, changed: bool, pending: Work | None) -> float | None:
        with self.guard():
            return self.loops.after_run(work, changed, pending)
        return None

    def forget(self, key: Key) -> None:
        self.loops.forget(key)
