"""Durations, which the API takes as seconds or as `timedelta`."""

import math
from datetime import timedelta
from typing import TypeAlias

Duration: TypeAlias = float | timedelta

_LONGEST = timedelta(days=3650).total_seconds()


def seconds(value: Duration, what: str, *, allow_zero: bool = False) -> float:
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise TypeError(f"{what} must be seconds or a timedelta, not {value!r}")
    if math.isnan(value) or value < 0 or (value == 0 and not allow_zero):
        raise ValueError(f"{what} must be {'0 or more' if allow_zero else 'above 0'}, not {value}")
    if value > _LONGEST:
        raise ValueError(f"{what} must be at most ten years, not {value} seconds")
    return float(value)
