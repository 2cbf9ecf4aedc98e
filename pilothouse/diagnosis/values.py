"""Reduces a field's value to a digest and its numbers, leaving out any current times."""

import re
from datetime import datetime
from typing import NamedTuple

_HOUR, _DAY = 3600, 86400
_EDGE = 2048  # Only this many bytes at each end of a value are searched.
_NUMBER = re.compile(rb"\d+(?:\.\d+)?")
_TIME = re.compile(
    rb"(?P<text>\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d([.,]\d+)?)?(Z|[+-]\d\d:?\d\d)?)"
    rb"|(?<![\d.])(?P<date>20\d{6})[T_-]?(?P<clock>\d{6})(\d{3}){0,2}(?!\d)"
    rb"|(?<![\d.])(?P<epoch>\d{10})(\d{3}){0,3}(\.\d+)?(?!\d)"
    rb"|\d\d:\d\d:\d\d(\.\d+)?"
    rb"| m=\+[\d.]+"  # Go prints its monotonic clock after a time.
    rb'|"observedGeneration":\d+'  # Like the time, it changes with every write to the spec.
)


class Value(NamedTuple):
    """A value without the current times in it."""

    digest: int
    # Key 0 holds the value's size. The other keys are the positions of its numbers, and negative
    # positions count from the end of the text.
    numbers: dict[int, float]


def read_value(json: bytes, now: float, ignored: re.Pattern[bytes] | None = None) -> Value:
    middle = json[_EDGE:-_EDGE]
    edges = json[:_EDGE] + b" " + json[-_EDGE:] if middle else json
    text = _TIME.sub(lambda match: b"" if _is_current(match, now) else match[0], edges)
    if ignored:
        text = ignored.sub(b"", text)
    found = _NUMBER.findall(text)
    numbered = [*enumerate(found[:50], 1), *zip(range(-1, -6, -1), reversed(found), strict=False)]
    numbers = {0: len(text) + len(middle)} | {place: float(each) for place, each in numbered}
    return Value(hash((text, middle)), numbers)


def _is_current(match: re.Match[bytes], now: float) -> bool:
    """Return whether a time looks as if it was read from the clock. An older time is just data."""
    if match["epoch"]:
        return -_HOUR < int(match["epoch"]) - now < _DAY  # A larger number may be a counter.
    if not (match["text"] or match["date"]):
        return True
    try:
        time = datetime.fromisoformat(
            (match["text"] or match["date"] + b"T" + match["clock"]).decode()
        )
        ahead = time.timestamp() - now
    except (ValueError, OverflowError):
        return False
    # A time with no zone may be in any zone. A formatted time in the future is taken to be an
    # expiry that was computed from the clock, such as "now + 1 year".
    return ahead > -(_HOUR if time.tzinfo else _DAY) and (ahead < _DAY or bool(match["text"]))
