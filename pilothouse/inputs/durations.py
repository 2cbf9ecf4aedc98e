"""Durations: seconds or a `timedelta` in code, and text such as 1h30m in files and options."""

import math
import re
from collections.abc import Collection
from contextlib import suppress
from datetime import timedelta
from typing import TypeAlias

import durationpy

Duration: TypeAlias = float | timedelta

_GO_UNITS = ("ns", "us", "\u00b5s", "\u03bcs", "ms", "s", "m", "h")
_LONGEST = timedelta(days=3650).total_seconds()


def seconds(value: Duration, what: str, *, allow_zero: bool = False) -> float:
    """Validate a duration and return it in seconds. `what` names the value in errors."""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{what} must be seconds or a timedelta, not {value!r}")
    if math.isnan(value) or value < 0 or (value == 0 and not allow_zero):
        raise ValueError(f"{what} must be {'0 or more' if allow_zero else 'above 0'}, not {value}")
    if value > _LONGEST:
        raise ValueError(f"{what} must be at most ten years, not {value} seconds")
    return float(value)


def parse_go_duration(text: str) -> float:
    """Parse a Go duration into seconds, which may be 0 or negative."""
    text = text.strip()
    if re.fullmatch(r"[0-9.]+", text) and text != "0":
        raise ValueError("a duration needs a unit, as in 30s, 5m or 1h")
    if (length := read_duration(text, _GO_UNITS)) is None:
        raise ValueError("a duration is like 30s, 5m or 1h30m, and its largest unit is h")
    seconds(abs(length), "a duration", allow_zero=True)
    return length.total_seconds()


def read_duration(text: str, units: Collection[str]) -> timedelta | None:
    """Parse a duration, or return None if it is malformed or uses a unit outside `units`.

    The units are checked because durationpy would read a typo such as 5mm as five months.
    """
    with suppress(durationpy.DurationError, OverflowError):
        if all(unit in units for unit in re.findall(r"[^-+.0-9]+", text)):
            return durationpy.from_str(text)
    return None
