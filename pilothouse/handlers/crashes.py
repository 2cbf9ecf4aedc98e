"""Exceptions in code that runs for each event. They are caught and kept, to become findings."""

import math
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple

from pilothouse.handlers.tracebacks import user_traceback
from pilothouse.kube.kind import Key, Kind
from pilothouse.reports.crashes import crash_log
from pilothouse.reports.text import clip, summary

SHOWN_FOR = 300  # seconds, for a crash that no later call can show to be over


class Role(StrEnum):
    MAPPER = auto()
    FILTER = auto()
    SELECTOR = auto()
    INDEX = auto()
    DETECTOR = auto()


class Callback(NamedTuple):
    role: Role
    name: str
    kind: Kind | None = None  # of the objects that it is given


@dataclass
class Crash:
    since: float
    error: str = ""
    traceback: str = ""
    # The objects that it crashed on, each with when to stop showing that.
    until: dict[Key | None, float] = field(default_factory=dict)


class Crashes:
    def __init__(self) -> None:
        self._crashes: dict[Callback, Crash] = {}

    @contextmanager
    def guard(
        self, callback: Callback, key: Key | None = None, *, lasting: bool = False
    ) -> Iterator[None]:
        """Catch whatever the block raises. A `lasting` crash stands until `key` passes."""
        try:
            yield
        except BaseException as error:
            self.note(callback, error, key, lasting=lasting)
        else:
            if key and (crash := self._crashes.get(callback)):
                crash.until.pop(key, None)

    def current(self) -> dict[Callback, Crash]:
        now = time.monotonic()
        for callback, crash in list(self._crashes.items()):
            crash.until = {key: end for key, end in crash.until.items() if end > now}
            if not crash.until:
                del self._crashes[callback]
        return self._crashes

    def clear(self, *roles: Role) -> None:
        self._crashes = {c: crash for c, crash in self._crashes.items() if c.role not in roles}

    def forget(self, kind: Kind, key: Key) -> None:
        """The object has gone, so no later call on it can pass."""
        for callback, crash in self._crashes.items():
            if callback.kind == kind and callback.role in (Role.SELECTOR, Role.INDEX):
                crash.until.pop(key, None)

    def note(
        self,
        callback: Callback,
        error: BaseException,
        key: Key | None = None,
        *,
        lasting: bool = False,
    ) -> None:
        crash = self._crashes.setdefault(callback, Crash(time.time()))
        if (text := clip(summary(error), 500)) != crash.error:
            is_ours = callback.role is Role.DETECTOR
            stack = "".join(traceback.format_exception(error)) if is_ours else user_traceback(error)
            crash.error, crash.traceback = text, stack
            crash_log.error("The %s %s failed:\n%s", callback.role, callback.name, stack.rstrip())
        crash.until[key] = math.inf if lasting else time.monotonic() + SHOWN_FOR
