"""Describes what a controller has yet to do before it lets an object's deletion go on."""

from collections.abc import Sequence
from typing import NamedTuple

from pilothouse.controller.streaks import FailureStreak


class Unfinished(NamedTuple):
    """A handler, timer or daemon that is still running."""

    sentence: str
    fix: str
    since: float


class CleanUp(NamedTuple):
    # Whether the object has the controller's finalizer, or None if the finalizer's name is unknown.
    has_finalizer: bool | None = None
    streaks: Sequence[FailureStreak] = ()  # The failures and waits that hold up the deletion.
    unfinished: Sequence[Unfinished] = ()  # The running work that holds up the deletion.

    @property
    def failure(self) -> FailureStreak | None:
        return next((each for each in self.streaks if not each.is_waiting), None)

    @property
    def wait(self) -> FailureStreak | None:
        return next((each for each in self.streaks if each.is_waiting), None)
