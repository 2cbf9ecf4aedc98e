"""The clock for operators' code, which tests can move forward."""

from datetime import UTC, datetime, timedelta

_ahead = timedelta()


def now() -> datetime:
    """Return the current time in UTC. In a test, `cluster.advance` moves it forward."""
    return datetime.now(UTC) + _ahead


def advance(seconds: float) -> None:
    global _ahead
    _ahead += timedelta(seconds=seconds)


def reset() -> None:
    global _ahead
    _ahead = timedelta()
