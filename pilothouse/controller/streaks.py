"""Counts an object's runs since its last good one, and keeps its failures apart from its waits."""

from dataclasses import dataclass, replace

from pilothouse.reports.records import Outcome


@dataclass(frozen=True, slots=True)
class FailureStreak:
    """An object's failed runs since its last good one, or its waits if the latest run waited.

    A wait is a `RetryError` or kopf's `TemporaryError`, whose text says what it waits for.
    """

    attempts: int  # The real failures, or the waits in a row if `is_waiting` is set.
    since: float  # When the first of those attempts started.
    outcome: Outcome
    error: str
    origin: str  # Where the error comes from. See `origin_of`.
    run_at: float  # When the latest run started.
    is_waiting: bool = False
    handler: str = ""  # The id of the kopf handler that failed.
    first_error: str = ""  # The first error that was neither a wait nor a write conflict.
    runs: int = 1  # The failures and the waits together.
    waited: float = 0  # The seconds spent waiting between the real failures.
    interrupted: "FailureStreak | None" = None  # For a wait, the real failures that came before it.
    others: tuple["FailureStreak", ...] = ()  # The streaks of the object's other kopf handlers.

    @property
    def failures(self) -> "FailureStreak | None":
        """The real failures, whether or not a wait has followed them."""
        return self.interrupted if self.is_waiting else self


def extend(earlier: FailureStreak | None, latest: FailureStreak) -> FailureStreak:
    """Add `latest`, which describes one run, to the streak that came before it."""
    failures = earlier.failures if earlier else None
    first_error = failures.first_error if failures else ""
    if not (first_error or latest.is_waiting or latest.outcome == "stale"):
        first_error = latest.error
    latest = replace(latest, first_error=first_error, runs=earlier.runs + 1 if earlier else 1)
    if earlier is None:
        return latest
    if latest.is_waiting:
        # A run that gets as far as its wait has got past any write conflicts.
        latest = replace(latest, interrupted=failures if first_error else None)
        if earlier.is_waiting:
            return replace(latest, attempts=earlier.attempts + 1, since=earlier.since)
        return latest
    if failures is None:
        return latest
    waited = failures.waited + (latest.run_at - earlier.since if earlier.is_waiting else 0)
    return replace(latest, attempts=failures.attempts + 1, since=failures.since, waited=waited)
