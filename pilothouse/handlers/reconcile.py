"""What a reconciler is given, and what it may answer."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeAlias

from pilothouse.client.blocking import BlockingClient
from pilothouse.client.client import Client
from pilothouse.inputs.durations import Duration, seconds


@dataclass(frozen=True, slots=True)
class Request:
    """The object to reconcile. It says nothing of why: read the state, and act on that."""

    name: str
    namespace: str | None = None


@dataclass(frozen=True, slots=True)
class Requeue:
    """Return this to run again after a while, if no change comes sooner."""

    after: Duration

    def __post_init__(self) -> None:
        seconds(self.after, "after", allow_zero=True)


class TerminalError(Exception):
    """Trying again cannot help, so wait for someone to change something."""


class RetryError(Exception):
    """A failure, to be tried again after a known time instead of with backoff."""

    def __init__(self, text: str, *, after: Duration) -> None:
        super().__init__(text)
        self.after = seconds(after, "after", allow_zero=True)


Reconciler: TypeAlias = (
    Callable[[Request, Client], Awaitable[Requeue | None]]
    | Callable[[Request, BlockingClient], Requeue | None]
)
