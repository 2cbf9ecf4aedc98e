"""Converts times and durations, as people type them and as managers report them."""

import re
from datetime import UTC, datetime, timedelta

from django.utils.dateparse import parse_datetime

from pilothouse.inputs.durations import read_duration

_LONGEST = timedelta(days=3650)


def parse_duration(text: str) -> timedelta:
    """Parse a duration such as "90s", "1h30m" or "7d"."""
    compact = "".join(text.lower().split())
    if (length := read_duration(compact, ("s", "m", "h", "d", "w"))) is None:
        raise ValueError(f"{text!r} is not a duration. Write one like 30m, 12h or 7d.")
    if not timedelta(0) < length <= _LONGEST:
        raise ValueError(f"{text!r} must be more than zero and at most {_LONGEST.days}d.")
    return length


def parse_moment(text: str, now: datetime) -> datetime:
    """Parse an ISO 8601 date or time, or a duration before `now`. The default zone is UTC."""
    try:
        # Pages print "2030-01-31 08:00:00 UTC" and "3 min ago".
        plain = text.upper().removesuffix(" UTC").removesuffix(" AGO").replace("MIN", "M")
        # In a URL, the "+" of an offset that nobody escaped arrives as a space.
        moment = parse_datetime(re.sub(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)", r"\1+", plain))
        if moment is None:
            return now - parse_duration(plain)
        return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(
            f"{text!r} is not a time. Write one like 15m, 2d or 2030-01-31T08:00:00Z."
        ) from None


def iso_second(moment: datetime) -> str:
    """Format a time for a search's `since:` or `until:`, rounded down to the second."""
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def from_epoch(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
