"""Counts an object's runs since its last good one, and keeps its failures apart from its waits."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from pilothouse.reports.records import Outcome

# An error is over once this many failures in a row have had a different error. An error that has
# come back before needs more failures, so that an object which alternates between two errors keeps
# its finding.
_OVER_AFTER = 3
_RECURRING_OVER_AFTER = 10


class RecentError(NamedTuple):
    """The failures of one streak that have the same origin."""

    origin: str
    signature: str
    error: str  # The latest text.
    since: float
    is_conflict: bool
    attempts: int = 1
    missed: int = 0  # The number of failures with another origin since this error last occurred.
    has_recurred: bool = False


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
    signature: str = ""  # What the error shares with others of its cause. See `signature_of`.
    recent: tuple[RecentError, ...] = ()  # The errors that are not over, established ones first.

    @property
    def cause(self) -> RecentError:
        """The error that the object's finding is about: the first that is not a write conflict."""
        return min(self.recent or [_as_recent(self)], key=lambda each: each.is_conflict)

    @property
    def error_since(self) -> float:
        """When the latest run's error first occurred."""
        return next((each.since for each in self.recent if not each.missed), self.since)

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
    if not latest.is_waiting:
        latest = replace(latest, recent=_recent_errors(failures.recent if failures else (), latest))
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


def _as_recent(run: FailureStreak) -> RecentError:
    is_conflict = run.outcome == "stale"
    return RecentError(run.origin, run.signature, run.error, run.since, is_conflict, run.attempts)


def _recent_errors(
    earlier: tuple[RecentError, ...], latest: FailureStreak
) -> tuple[RecentError, ...]:
    new = _as_recent(latest)
    kept = {}
    for each in earlier:
        limit = _RECURRING_OVER_AFTER if each.has_recurred else _OVER_AFTER
        if each.origin == new.origin:
            has_recurred = each.has_recurred or each.missed > 0
            new = new._replace(since=each.since, attempts=each.attempts + 1)
            new = kept[each.origin] = new._replace(has_recurred=has_recurred)
        # No retry follows a terminal error, so nothing else would end the earlier errors.
        elif each.missed + 1 < limit and latest.outcome != "terminal":
            kept[each.origin] = each._replace(missed=each.missed + 1)
    if new.origin in kept:
        return tuple(kept.values())
    # Retries often fail on what the first attempt left behind. Their error is the one that lasts,
    # so it goes ahead of errors that occurred only once.
    is_ahead = all(each.attempts == 1 for each in kept.values())
    return (new, *kept.values()) if is_ahead else (*kept.values(), new)
