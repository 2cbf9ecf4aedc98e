"""Where in the user's code a handler stands."""

import sysconfig
import traceback
from collections.abc import Iterable
from types import FrameType
from typing import NamedTuple

from pilothouse.handlers.tracebacks import is_ours

_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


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
