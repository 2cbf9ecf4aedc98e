"""Wraps kopf's calls of handlers, so that each call is noted in the current run."""

import dataclasses
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

from pilothouse.client.connection import current_caller
from pilothouse.controller.late_writes import BackgroundTask
from pilothouse.kopf import background, internals
from pilothouse.kopf.filters import BACKGROUND_TYPES
from pilothouse.kopf.internals.wrapping import Wrapped
from pilothouse.kopf.kinds import KopfKinds
from pilothouse.kopf.login import LoginCheck
from pilothouse.kopf.registration import source_of
from pilothouse.kopf.run import (
    CallPurpose,
    CallResult,
    KopfRun,
    Refusal,
    Refused,
    RunningCall,
    current_kopf_run,
    current_origin,
)
from pilothouse.reports.text import clip, summary

# This collects the errors that handlers raise, because kopf's outcome leaves out ignored errors.
raised: ContextVar[list[Exception] | None] = ContextVar("raised", default=None)
# The `CallPurpose` of the running handler. Its sub-handlers inherit it.
_purpose: ContextVar[CallPurpose | None] = ContextVar("purpose", default=None)


class HandlerWrappers:
    def __init__(self, logins: LoginCheck, kinds: KopfKinds) -> None:
        self._logins, self._kinds = logins, kinds

    async def on_handler(self, execute: Wrapped, **given: Any) -> Any:
        handler_type = internals.type_of(given["handler"])
        if handler_type in BACKGROUND_TYPES:
            return await background.call_when_free(lambda: _call_in_run(execute, given), given)
        if (run := current_kopf_run.get()) is None:
            return await self._call_outside_runs(execute, given)
        if handler_type == "event" and run.request.is_repeat:
            return internals.Outcome(final=True)
        return await _call_in_run(execute, given)

    async def _call_outside_runs(self, execute: Wrapped, given: dict[str, Any]) -> Any:
        """Call a handler that has no run, such as a start-up, login or admission handler."""
        handler = given["handler"]
        if raised.get() is not None:
            given["handler"] = _wrapped(handler, _noting_errors)
        outcome = await execute(**given)
        is_at_start = internals.type_of(handler) in ("startup", "authentication")
        if is_at_start and outcome.exception is not None:
            self._kinds.start_error = clip(f"{handler.id}: {summary(outcome.exception)}", 500)
        if isinstance(outcome.result, internals.ConnectionInfo):
            login = await self._logins.accept(handler.id, outcome.result)
            return dataclasses.replace(outcome, result=login)
        return outcome


async def _call_in_run(execute: Wrapped, given: dict[str, Any]) -> Any:
    """Call a handler, and add its `CallResult` to the current run."""
    run, handler, state = current_kopf_run.get(), given["handler"], given["state"]
    assert run
    origin = BackgroundTask(clip(handler.id, 200), str(source_of(handler.fn)))
    changed = {"handler": _wrapped(handler, lambda at: _inside_handler(run, origin, at))}
    if paused := run.paused_since(state.started.timestamp()):
        # Move the handler's start, so that a pause uses up none of its timeout.
        started = state.started + timedelta(seconds=paused)
        changed["state"] = dataclasses.replace(state, started=started)
    cause = given["cause"]
    purpose = _purpose.get() or CallPurpose(
        handler, getattr(cause, "reason", None), getattr(cause, "old", None)
    )
    errors: list[Exception] = []
    outer = _purpose.set(purpose)
    token, began = raised.set(errors), time.monotonic()
    parent = current_caller.set(None)  # Keep kopf's log lines out of a parent handler's record.
    run.running_calls.append(call := RunningCall(origin.name, purpose.handler, time.time()))
    try:
        outcome = await execute(**given | changed)
    finally:
        run.running_calls.remove(call)
        _purpose.reset(outer)
        raised.reset(token)
        current_caller.reset(parent)
    seconds = time.monotonic() - began
    awaits_children = isinstance(outcome.exception, internals.ChildrenUnfinished)
    error = errors[0] if errors else _with_last_error(outcome.exception, state.message)
    run.calls.append(
        CallResult(
            origin.name,
            internals.type_of(handler),
            origin.source,
            purpose,
            state.retries,
            seconds,
            None if awaits_children else error,
            outcome.final,
            _interval(handler, seconds) if outcome.final else outcome.delay or 0,
            awaits_children,
            internals.is_wait(outcome),
        )
    )
    return outcome


def _with_last_error(error: Exception | None, last: str | None) -> Exception | None:
    """Append the handler's last error to kopf's error about exhausted retries or a timeout."""
    if last and isinstance(error, internals.PermanentError):
        return type(error)(f"{error} Its last error was: {last}")
    return error


def _wrapped(handler: Any, around: Callable[[object], Any]) -> Any:
    """Return a copy of the handler whose function runs inside the context manager `around`.

    `around` is given the coroutine of an `async` handler, or else the id of the handler's thread.
    """
    function = handler.fn

    def call(**given: Any) -> object:
        with around(threading.get_ident()):
            return function(**given)

    async def call_async(**given: Any) -> object:
        async def work() -> object:
            return await function(**given)

        with closing(work()) as coroutine, around(coroutine):
            return await coroutine

    return dataclasses.replace(handler, fn=call_async if internals.is_async(function) else call)


@contextmanager
def _inside_handler(run: KopfRun, origin: BackgroundTask, running_in: object) -> Iterator[None]:
    """Mark the run as being inside a handler, and capture that handler's log.

    kopf's own log lines are not captured, because they quote field values.
    """
    run.begin_handler()
    outer = run.running_in, run.in_handler_since
    run.running_in, run.in_handler_since = running_in, time.monotonic()
    caller, parent = current_caller.set(run.context), current_origin.set(origin)
    try:
        with _noting_errors(running_in):
            yield
    finally:
        run.running_in, run.in_handler_since = outer
        current_caller.reset(caller)
        current_origin.reset(parent)
        if run.context.withdrawn_because:  # kopf must note neither a failure nor a success.
            run.is_withdrawn = True
            raise Refused(Refusal.HELD)


@contextmanager
def _noting_errors(running_in: object) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if (errors := raised.get()) is not None:
            errors.append(error)
        raise


def _interval(handler: Any, took: float) -> float | None:
    """Return the seconds until a timer's next call. Return None if unknown, as with `idle=`."""
    interval: float | None = getattr(handler, "interval", None)
    if not interval or handler.idle is not None:
        return None
    return interval - took % interval if handler.sharp else interval
