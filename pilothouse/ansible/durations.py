"""Durations as Go writes them: 30s, 1.5h, 2h45m."""

import re

from pilothouse.inputs.durations import seconds

_UNITS = {
    "ns": 1e-9,
    "us": 1e-6,
    "\u00b5s": 1e-6,
    "\u03bcs": 1e-6,
    "ms": 1e-3,
    "s": 1,
    "m": 60,
    "h": 3600,
}
_NUMBER = r"[0-9]+(?:\.[0-9]*)?|\.[0-9]+"
_PART = re.compile(rf"({_NUMBER})({'|'.join(_UNITS)})")
_DURATION = re.compile(rf"[-+]?(0|({_PART.pattern})+)")


def parse_duration(text: str) -> float:
    """Seconds, which may be 0 or negative. The error does not quote the text."""
    text = text.strip()
    if not _DURATION.fullmatch(text):
        if re.fullmatch(_NUMBER, text):
            raise ValueError("a duration needs a unit, as in 30s, 5m or 1h")
        raise ValueError("a duration is like 30s, 5m or 1h30m, and its largest unit is h")
    total = sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))
    total = seconds(total, "a duration", allow_zero=True)
    return -total if text.startswith("-") else total
