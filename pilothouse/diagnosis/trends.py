"""Which way one field's value has moved, to tell progress from a loop. No value is kept."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pilothouse.kube.diff import Path, digest, steady_digest, steady_json
from pilothouse.kube.kind import Object

_NUMBER = re.compile(rb"\d{1,18}(?:\.\d{1,18})?")
_MIXED_WORD = re.compile(rb"(?=[\w+/=]*\d)(?=[\w+/=]*[A-Za-z])[\w+/=]{8}")
_GOAL = re.compile("total|desired|goal|steps|replicas|batches|pages")
_NEAR_GOAL = re.compile(f"{_GOAL.pattern}|target|max|limit|size|count")  # beside the number itself
_ITEM = re.compile("current|processed|node|pod|host|member|shard")  # being worked on
_PERCENT = re.compile("percent|progress|pct")
_BOOKMARK = re.compile("cursor|continu|page|marker|checkpoint|offset")
_SHORT = 200  # a longer value is only compared as text


class Move(NamedTuple):
    is_up: bool
    may_be_random: (
        bool  # the two values have the same form, and the field's name suggests no progress
    )
    has_end: bool  # a number that nears zero, or a total that the object states


def move_of(old: Object, new: Object, path: Path) -> Move | None:
    """None if the value has changed only in a current time or a UUID."""
    before, after = steady_json(old, path), steady_json(new, path)
    if before == after:
        return None
    name = str(path[-1]).lower()
    may_be_random = bool(before) and not (
        is_bookmark(path) or (path[0] == "status" and _ITEM.search(name))
    )
    if len(after) < _SHORT and _NUMBER.sub(b"0", before) == _NUMBER.sub(b"0", after):
        was, now = ([float(n) for n in _NUMBER.findall(text)] for text in (before, after))
        place = next((n for n, number in enumerate(now) if number != was[n]), 0)
        is_percent = b"%" in after or _PERCENT.search(name)
        goals = [*now[place + 1 :], *_goals(new, path), 100 if is_percent else 0]
        has_end = not after.startswith(b"-") and (now < was or now[place] < max(goals))
        return Move(now > was, may_be_random, has_end)
    is_as_long = abs(len(after) - len(before)) <= len(after) // 50
    is_alike = is_as_long or bool(_MIXED_WORD.search(after[:_SHORT]))
    return Move(after > before, may_be_random and is_alike, False)


def mark_of(obj: Object, path: Path) -> int:
    """A digest of a field that is new only if the field says something new."""
    return hash((path, (digest if is_bookmark(path) else steady_digest)(obj, path)))


def is_bookmark(path: Path) -> bool:
    """Whether the field's name says that it holds a place in a job, which may look random."""
    return path[0] == "status" and bool(_BOOKMARK.search(str(path[-1]).lower()))


def _goals(value: object, progress: Path, path: Path = ()) -> Iterator[float]:
    """The object's other numbers whose names suggest a total."""
    if isinstance(value, dict) and len(path) < 3 and path != ("metadata",):
        for name, child in value.items():
            yield from _goals(child, progress, (*path, name))
    elif path != progress and (_NEAR_GOAL if path[:-1] == progress[:-1] else _GOAL).search(
        str(path[-1]).lower()
    ):
        yield from map(
            float, _NUMBER.findall(str(value).encode()) if type(value) in (int, str) else ()
        )
