"""Catches the exceptions of callbacks such as mappers and filters, and keeps them for findings."""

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

# The seconds for which a crash is shown. A `lasting` crash has no such limit.
SHOWN_FOR = 300


class Role(StrEnum):
    """What a callback is for."""

    MAPPER = auto()
    FILTER = auto()
    SELECTOR = auto()
    INDEX = auto()
    DETECTOR = auto()


class Callback(NamedTuple):
    role: Role
    name: str
    kind: Kind | None = None  # The kind of the objects that it is called with.


@dataclass
class Crash:
    since: float
    error: str = ""
    traceback: str = ""
    # Maps each object that the callback crashed on to the time at which that crash expires.
    until: dict[Key | None, float] = field(default_factory=dict)


class Crashes:
    def __init__(self) -> None:
        self._crashes: dict[Callback, Crash] = {}

    @contextmanager
    def guard(
        self, callback: Callback, key: Key | None = None, *, lasting: bool = False
    ) -> Iterator[None]:
        """Catch any exception, and note it as a crash.

        A `lasting` crash is shown until a call for `key` succeeds.
        """
        try:
            yield
        except BaseException as error:
            self.note(callback, error, key, lasting=lasting)
        else:
            if key and (crash := self._crashes.get(callback)):
                crash.until.pop(key, None)

    def current(self) -> dict[Callback, Crash]:
        """Drop the expired crashes, and return the rest."""
        now = time.monotonic()
        for callback, crash in list(self._crashes.items()):
            crash.until = {key: end for key, end in crash.until.items() if end > now}
            if not crash.until:
                del self._crashes[callback]
        return self._crashes

    def clear(self, *roles: Role) -> None:
        self._crashes = {c: crash for c, crash in self._crashes.items() if c.role not in roles}

    def forget(self, kind: Kind, key: Key) -> None:
        """Drop a deleted object's lasting crashes, since no later call on it can succeed."""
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
