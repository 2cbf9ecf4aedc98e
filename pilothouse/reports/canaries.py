"""What a manager's canaries ask of the dashboard's database, and its answers."""

from typing import NamedTuple

MAX_CANARY = 1000  # The largest N of `--canary N`.


class CanaryState(NamedTuple):
    """The canary of one controller whose revision has not been accepted."""

    waiting: list[tuple[str, str]]  # The objects whose runs wait to be counted.
    # The controller has reconciled every object, and its pauses hold only single objects.
    is_unhindered: bool


class CanaryAnswer(NamedTuple):
    is_counted: dict[tuple[str, str], bool]  # False for an object that is past the limit.
    is_accepted: bool
