"""Exceptions as their author wants to read them: the user's own frames, without ours."""

import traceback
from pathlib import Path

PACKAGE = f"{Path(__file__).parents[1]}/"


def is_ours(filename: str) -> bool:
    return filename.startswith((PACKAGE, "<frozen ")) or filename.endswith(_MACHINERY)


_MACHINERY = (
    "/importlib/__init__.py",
    "/concurrent/futures/_base.py",
    "/asyncio/timeouts.py",
    "/contextlib.py",
    "/threading.py",
)


def user_traceback(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    unvisited = [report]
    while unvisited:
        each = unvisited.pop()
        each.stack[:] = [frame for frame in each.stack if not is_ours(frame.filename)]
        unvisited += filter(None, [each.__cause__, each.__context__, *(each.exceptions or ())])
    return "".join(report.format())
