"""Tracebacks and stacks as an operator's author reads them: their own frames, without ours."""

import sysconfig
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType
from typing import NamedTuple

PACKAGE = f"{Path(__file__).parents[1]}/"
_MACHINERY = (
    "/importlib/__init__.py",
    "/concurrent/futures/_base.py",
    "/asyncio/timeouts.py",
    "/contextlib.py",
    "/threading.py",
)
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


def is_ours(filename: str) -> bool:
    return filename.startswith((PACKAGE, "<frozen ")) or filename.endswith(_MACHINERY)


def user_traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    unvisited = [report]
    while unvisited:
        each = unvisited.pop()
        each.stack[:] = [frame for frame in each.stack if not is_ours(frame.filename)]
        unvisited += filter(None, [each.__cause__, each.__context__, *(each.exceptions or ())])
    return "".join(report.format())


class Position(NamedTuple):
    where: str  # "file:line"
    stack: str


def position(frames: Iterable[tuple[FrameType, int]]) -> Position | None:
    """From frames and their lines, the outermost first. None if all of them are ours."""
    stack = [f for f in traceback.StackSummary.extract(iter(frames)) if not is_ours(f.filename)]
    if not stack:
        return None
    # The user's last line says more than the library call under it. An installed operator's
    # lines are all in site-packages, and then its handler's will do.
    own = next((f for f in reversed(stack) if not f.filename.startswith(_LIBRARIES)), stack[0])
    return Position(f"{own.filename}:{own.lineno}", "".join(traceback.format_list(stack[:15])))
