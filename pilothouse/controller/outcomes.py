"""Turns what a reconciler returned or raised into an outcome, and the wait until its next run."""

import traceback
from typing import NamedTuple

from pilothouse.handlers.calls import Result
from pilothouse.handlers.reconcile import Requeue, RetryError, TerminalError
from pilothouse.handlers.tracebacks import position
from pilothouse.inputs.durations import seconds
from pilothouse.kube.errors import (
    ApiError,
    DoesNotFit,
    NotFound,
    OwnerTerminating,
    StaleObject,
    backoff,
)
from pilothouse.kube.kind import Key, Kind, Object, group_kind
from pilothouse.registry.registrations import Backoff, ControllerRegistration
from pilothouse.reports.records import Outcome, TriggerType

_STALE_BACKOFF = Backoff(0.005, 5)  # A write conflict is normal, and passes quickly.


class Decision(NamedTuple):
    """A run's outcome, and when the next run is due."""

    outcome: Outcome
    error: BaseException | None = None
    delay: float | None = None  # The seconds until the next run. None waits for a change.
    trigger: TriggerType = "retry"
    panicked: bool = False
    is_waiting: bool = False  # The error is a wait that the operator's code asked for.
    reason: str = ""  # The `reason` of a `Requeue`, not yet masked.

    @property
    def has_failed(self) -> bool:
        return self.error is not None and not self.is_waiting


def decide(
    result: Result,
    registration: ControllerRegistration,
    key: Key,
    attempt: int,
    period: float | None,
) -> Decision:
    """Return a run's outcome, and the delay until the next run.

    `attempt` sets the backoff. It is 1 plus the number of failures so far, not counting waits.
    """
    value, error, kind = result.value, result.error, registration.kind
    if error is None:
        if value is None:
            return Decision("success", delay=period, trigger="period")
        if isinstance(value, Requeue):
            delay = seconds(value.after, "after", allow_zero=True)
            return Decision("requeue", delay=delay, trigger="requeue", reason=value.reason)
        error = TypeError(
            f"A run must return None or Requeue(after=...), not a {type(value).__name__}"
        )
    cause = sole_cause(error)
    if _own_object_is_gone(cause, kind, key):
        return Decision("gone")
    if isinstance(cause, StaleObject):
        return failure("stale", error, attempt, _STALE_BACKOFF)
    # If another object does not fit its class, the run is retried. That is because repairing the
    # other object may trigger no run.
    if isinstance(cause, TerminalError) or (
        isinstance(cause, DoesNotFit) and _is_own(cause.obj, kind, key)
    ):
        return Decision("terminal", error)
    if isinstance(cause, RetryError):
        return Decision("error", error, cause.after, is_waiting=True)
    # Any other exception counts as a panic, as in controller-runtime's metrics.
    is_expected = type(cause).__module__.startswith("pilothouse.") or isinstance(cause, ApiError)
    return failure("error", error, attempt, registration.backoff)._replace(panicked=not is_expected)


def failure(outcome: Outcome, error: BaseException, attempt: int, waits: Backoff) -> Decision:
    return Decision(outcome, error, backoff(attempt, *waits))


def origin_of(error: BaseException) -> str:
    """Return the error's type, and the last line of the operator's code that it passed through.

    Failures with the same origin are one finding, however much their messages differ.
    """
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    raised = position(traceback.walk_tb(error.__traceback__))
    return f"{type(error).__qualname__} at {raised.where if raised else 'no line'}"


def sole_cause(error: BaseException) -> BaseException:
    """Unwrap a group of one exception, such as an `asyncio.TaskGroup` raises."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error


def _own_object_is_gone(error: BaseException, kind: Kind, key: Key) -> bool:
    if isinstance(error, NotFound) and error.missing:
        other, namespace, name = error.missing
        return group_kind(other) == group_kind(kind) and (namespace, name) == key
    return isinstance(error, OwnerTerminating) and _is_own(error.owner, kind, key)


def _is_own(obj: Object, kind: Kind, key: Key) -> bool:
    """Return whether this is the object that the run is for."""
    metadata = obj.get("metadata") or {}
    group = obj.get("apiVersion", "").rpartition("/")[0]
    its_key = metadata.get("namespace", ""), metadata.get("name")
    return (group, obj.get("kind")) == group_kind(kind) and its_key == key
