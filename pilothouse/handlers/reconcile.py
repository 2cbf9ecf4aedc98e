"""Defines the request that a reconciler gets, and what the reconciler may return or raise."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeAlias

from pilothouse.client.blocking import BlockingClient
from pilothouse.client.client import Client
from pilothouse.inputs.durations import Duration, seconds


@dataclass(frozen=True, slots=True)
class Request:
    """Names the object to reconcile. It gives no cause: read the current state, and act on that."""

    name: str
    namespace: str | None = None


@dataclass(frozen=True, slots=True)
class Requeue:
    """Return this to run again after a delay. A change to the object triggers a run sooner."""

    after: Duration

    def __post_init__(self) -> None:
        seconds(self.after, "after", allow_zero=True)


class TerminalError(Exception):
    """Raise this if a retry cannot help. The object runs again only when something changes."""


class RetryError(Exception):
    """Raise this to fail, and to be retried after a given delay instead of with backoff."""

    def __init__(self, text: str, *, after: Duration) -> None:
        super().__init__(text)
        self.after = seconds(after, "after", allow_zero=True)


Reconciler: TypeAlias = (
    Callable[[Request, Client], Awaitable[Requeue | None]]
    | Callable[[Request, BlockingClient], Requeue | None]
)
