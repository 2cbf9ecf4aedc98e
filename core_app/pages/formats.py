"""Formats numbers and times so that they are short enough for a dense table."""

from datetime import UTC, datetime

NOTHING = "\N{EN DASH}"

# Each unit has a name, its length in seconds, and the least amount that it is used for. For
# example, 36 hours are shown as "36 h" and not as "1 d".
_UNITS = (("years", 365 * 86_400, 2), ("d", 86_400, 2), ("h", 3600, 1), ("min", 60, 1))


def _rounded(value: float) -> str:
    """Format a number with one decimal. The decimal is left out if it is 0, and from 100 up."""
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}".removesuffix(".0")


def compact(value: float | None) -> str:
    if value is None:
        return NOTHING
    if 0 < value < 0.1:
        return "<0.1"
    for suffix in ("", "k", "M"):
        if value < 999.5:
            return _rounded(value) + suffix
        value /= 1000
    return _rounded(value) + "G"


def percent(share: float | None) -> str:
    return NOTHING if share is None else f"{compact(share * 100)}%"


def span(seconds: float | None) -> str:
    """Format a length of time in its largest whole unit."""
    if seconds is None:
        return NOTHING
    for unit, size, least in _UNITS:
        if seconds >= size * least:
            return f"{seconds // size:.0f} {unit}"
    return f"{max(seconds, 0) // 1:.0f} s"


def milliseconds(value: float | None) -> str:
    if value is None:
        return NOTHING
    if value < 999.5:
        return f"{compact(value)} ms"
    if value < 120_000:
        return f"{_rounded(value / 1000)} s"
    return span(value / 1000)


def relative(seconds_ago: float) -> str:
    if abs(seconds_ago) < 1:
        return "now"
    return f"{span(seconds_ago)} ago" if seconds_ago > 0 else f"in {span(-seconds_ago)}"


def relative_in_sentence(seconds_ago: float) -> str:
    """Return the age as `relative` does, but with "just now" in place of "now"."""
    return relative(seconds_ago).replace("now", "just now")


def exact(moment: datetime | None) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if moment else NOTHING
