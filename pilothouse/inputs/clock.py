"""The time as an operator's code sees it, which a test can move."""

from datetime import UTC, datetime, timedelta

_ahead = timedelta()


def now() -> datetime:
    """The time in UTC. In a test, `cluster.advance` moves it."""
    return datetime.now(UTC) + _ahead


def advance(seconds: float) -> None:
    global _ahead
    _ahead += timedelta(seconds=seconds)


def reset() -> None:
    global _ahead
    _ahead = timedelta()
