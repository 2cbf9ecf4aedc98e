"""Which way one field's value has moved, to tell progress from a loop. No value is kept."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pilothouse.kube.diff import Path, steady_json
from pilothouse.kube.kind import Object

_NUMBER = re.compile(rb"\d{1,18}(?:\.\d{1,18})?")
_MIXED_WORD = re.compile(rb"(?=[\w+/=]*\d)(?=[\w+/=]*[A-Za-z])[\w+/=]{8}")
_GOAL = re.compile("total|target|desired|goal|max|limit|steps|replicas|size|count|batches|pages")
_PERCENT = re.compile("percent|progress|pct")
_BOOKMARK = re.compile("cursor|continu|page|marker|checkpoint|offset")
_SHORT = 200  # a longer value is only compared as text


class Move(NamedTuple):
    is_up: bool
    may_be_random: bool  # the two values have the same form, and neither is a known bookmark
    has_end: bool  # a number that nears zero, or a total that the object states


def move_of(old: Object, new: Object, path: Path) -> Move | None:
    """None if the value has changed only in a current time or a UUID."""
    before, after = steady_json(old, path), steady_json(new, path)
    if before == after:
        return None
    name = str(path[-1]).lower()
    if len(after) < _SHORT and _NUMBER.sub(b"0", before) == _NUMBER.sub(b"0", after):
        was, now = ([float(n) for n in _NUMBER.findall(text)] for text in (before, after))
        place = next(
            (i for i, pair in enumerate(zip(was, now, strict=True)) if len({*pair}) > 1), 0
        )
        is_percent = b"%" in after or _PERCENT.search(name)
        goals = [*now[place + 1 :], *_goals(new, path), 100 if is_percent else 0]
        return Move(
            now > was, True, b"-" not in after[:1] and (now < was or now[place] < max(goals))
        )
    is_alike = abs(len(after) - len(before)) <= len(after) // 50 or _MIXED_WORD.search(
        after[:_SHORT]
    )
    return Move(after > before, bool(before and is_alike and not is_bookmark(path)), False)


def is_bookmark(path: Path) -> bool:
    """Whether the field's name says that it holds a place in a job, which may look random."""
    return path[0] == "status" and bool(_BOOKMARK.search(str(path[-1]).lower()))


def _goals(value: object, progress: Path, path: Path = ()) -> Iterator[float]:
    """The object's other numbers whose names suggest a total."""
    if isinstance(value, dict) and len(path) < 3 and path != ("metadata",):
        for name, child in value.items():
            yield from _goals(child, progress, (*path, name))
    elif path != progress and _GOAL.search(str(path[-1]).lower()):
        yield from map(
            float, _NUMBER.findall(str(value).encode()) if type(value) in (int, str) else ()
        )
