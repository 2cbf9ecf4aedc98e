"""Defines the request that a reconciler gets, and what the reconciler may return or raise."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from pilothouse.client.blocking import BlockingClient
from pilothouse.client.client import Client
from pilothouse.inputs.durations import Duration, seconds


@dataclass(frozen=True, slots=True)
class Request:
    """Names the object to reconcile. It gives no cause: read the current state, and act on that.

    `dry_run` is true under `pilothouse plan`. The run must then change nothing outside the cluster.
    """

    name: str
    namespace: str | None = None
    dry_run: bool = field(default=False, kw_only=True, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Requeue:
    """Return this to run again after a delay. A change to the object triggers a run sooner.

    Give a `reason` if the object is not finished, to say what it waits for.
    """

    after: Duration
    reason: str = ""

    def __post_init__(self) -> None:
        seconds(self.after, "after", allow_zero=True)
        if not isinstance(self.reason, str):
            raise TypeError(f"reason must be a string, not a {type(self.reason).__name__}")


class TerminalError(Exception):
    """Raise this if a retry cannot help. The object runs again only when something changes."""


class RetryError(Exception):
    """Raise this to wait for something and retry after a delay. `text` says what is awaited."""

    def __init__(self, text: str, *, after: Duration) -> None:
        super().__init__(text)
        self.after = seconds(after, "after", allow_zero=True)


Reconciler: TypeAlias = (
    Callable[[Request, Client], Awaitable[Requeue | None]]
    | Callable[[Request, BlockingClient], Requeue | None]
)

# Its first argument is the object: a dict, or an instance of a `Resource` class.
OnDelete: TypeAlias = (
    Callable[[Any, Client], Awaitable[Requeue | None]]
    | Callable[[Any, BlockingClient], Requeue | None]
)
