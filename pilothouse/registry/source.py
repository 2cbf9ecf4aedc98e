"""Where in the user's code a registration was made."""

import inspect
import linecache
from dataclasses import dataclass
from types import FrameType
from typing import Self

from pilothouse.handlers.tracebacks import is_ours
from pilothouse.reports.snapshot import Claimant, SourceLine
from pilothouse.reports.text import clip


@dataclass(frozen=True)
class Source:
    call: SourceLine
    called_from: SourceLine | None = None

    @classmethod
    def of_caller(cls) -> Self:
        frame = inspect.currentframe()
        assert frame is not None
        while frame.f_back and is_ours(frame.f_code.co_filename):
            frame = frame.f_back
        # A shared helper is the same line for every claimant; its caller tells them apart.
        caller = frame.f_back
        is_users = caller is not None and not is_ours(caller.f_code.co_filename)
        return cls(_line(frame), _line(caller) if caller and is_users else None)

    def claimant(self, name: str, *, serving: bool) -> Claimant:
        return {**self.call, "name": name, "serving": serving, "called_from": self.called_from}

    def __str__(self) -> str:
        return f"{self.call['file']}:{self.call['line']}"


def _line(frame: FrameType) -> SourceLine:
    file, first = frame.f_code.co_filename, frame.f_lineno
    # The whole call, since the first line of a long one says only "manager.add_controller(".
    positions = inspect.getframeinfo(frame, context=0).positions
    last = positions.end_lineno if positions and positions.end_lineno else first
    code = " ".join(linecache.getline(file, n).strip() for n in range(first, last + 1))
    code = code.replace("( ", "(").replace(", )", ")").replace(" )", ")")
    return {"file": file, "line": first, "code": clip(code, 300)}
