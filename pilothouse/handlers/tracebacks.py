"""Formats tracebacks and stacks with the operator's own frames, and without Pilothouse's."""

import re
import sysconfig
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from types import FrameType
from typing import NamedTuple

from pilothouse.masking.masks import mask
from pilothouse.reports.records import MAX_TRACEBACK_CHARS
from pilothouse.reports.text import clip, clip_middle

PACKAGE = f"{Path(__file__).parents[1]}/"
_CALLING_MODULES = (
    "/importlib/__init__.py",
    "/concurrent/futures/_base.py",
    "/concurrent/futures/thread.py",
    "/asyncio/timeouts.py",
    "/contextlib.py",
    "/threading.py",
)
_FRAME = re.compile(r'  File "[^"]*", line \d+, in \S+\n')
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


def is_ours(filename: str) -> bool:
    """Whether a file belongs to Pilothouse, or to other code that calls handlers, such as kopf."""
    calls_handlers = filename.endswith(_CALLING_MODULES) or "/kopf/_core/" in filename
    return calls_handlers or filename.startswith((PACKAGE, "<frozen "))


def is_library(filename: str) -> bool:
    return filename.startswith(_LIBRARIES)


def _installed_package(filename: str) -> str:
    """Return the top-level package or module that a library's file belongs to."""
    root = max(filter(filename.startswith, _LIBRARIES), key=len, default="")
    return filename.removeprefix(root).lstrip("/").partition("/")[0]


def previous_error(error: BaseException) -> BaseException | None:
    """Return the exception that `error` was raised from, or else the one that was being handled."""
    return error.__context__ if error.__cause__ is None else error.__cause__


def direct_cause(error: BaseException) -> BaseException:
    """Return the exception that `error` was raised from, or `error` itself if there is none."""
    return error if error.__cause__ is None else error.__cause__


def user_traceback(error: BaseException, limit: int = MAX_TRACEBACK_CHARS) -> str:
    """Format an exception's traceback, with the values of Secrets masked.

    To fit the limit, it first cuts long messages, then drops libraries' frames, and last cuts the
    middle.
    """
    report = traceback.TracebackException.from_exception(error)
    _keep_frames(report, lambda filename: not is_ours(filename))
    if len(text := "".join(map(_masked, report.format()))) > limit:
        text = _format_clipped(report, limit)
    if len(text) > limit:
        _keep_frames(report, lambda filename: not is_library(filename))
        text = f"[Frames in libraries are left out]\n{_format_clipped(report, limit)}"
    return clip_middle(text, limit)


def _masked(part: str) -> str:
    """Mask a part of a traceback. A frame's path is kept, as a Secret's value may be just `app`."""
    place = match[0] if (match := _FRAME.match(part)) else ""
    return place + mask(part.removeprefix(place))


def _format_clipped(report: traceback.TracebackException, limit: int) -> str:
    parts = (clip(_masked(part), limit // 8) for part in report.format())
    return "".join(part.rstrip("\n") + "\n" for part in parts)


def _keep_frames(report: traceback.TracebackException, wanted: Callable[[str], bool]) -> None:
    """Drop the unwanted frames from a traceback and from those chained to it.

    The operator's first frame always stays, because an installed operator looks like a library.
    """
    unvisited = [report]
    while unvisited:
        each = unvisited.pop()
        first = next((frame for frame in each.stack if not is_ours(frame.filename)), None)
        each.stack[:] = [frame for frame in each.stack if frame is first or wanted(frame.filename)]
        unvisited += filter(None, [each.__cause__, each.__context__, *(each.exceptions or ())])


class Position(NamedTuple):
    """The line that a running handler has reached, and the stack around that line."""

    where: str  # "file:line"
    stack: str


def position(frames: Iterable[tuple[FrameType, int]]) -> Position | None:
    """Return the position for a stack, given outermost first, or None if no frame is the user's."""
    stack = [f for f in traceback.StackSummary.extract(iter(frames)) if not is_ours(f.filename)]
    if not stack:
        return None
    # The user's last line is more useful than the library call under it. An installed operator is
    # wholly in site-packages, so for it this takes the last line in the handler's own package.
    package = _installed_package(stack[0].filename)
    in_package = [f for f in stack if _installed_package(f.filename) == package]
    own = next((f for f in reversed(stack) if not is_library(f.filename)), in_package[-1])
    shown = stack[max(stack.index(own) - 10, 0) :][:15]
    return Position(
        f"{own.filename}:{own.lineno}", "".join(map(_masked, traceback.format_list(shown)))
    )
