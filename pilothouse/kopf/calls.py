"""Wraps kopf's calls of handlers, so that each call is noted in the current run."""

import dataclasses
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

from pilothouse.client.connection import current_caller
from pilothouse.controller.late_writes import BackgroundTask
from pilothouse.kopf import internals
from pilothouse.kopf.events import Wrapped
from pilothouse.kopf.kinds import KopfKinds
from pilothouse.kopf.registration import source_of
from pilothouse.kopf.run import Assignment, CallResult, KopfRun, current_kopf_run, current_origin
from pilothouse.kube.config import ClusterConfig, proxy_for
from pilothouse.reports.text import clip, summary

# The errors that handlers have raised. kopf's own outcome leaves out those that it ignores.
raised: ContextVar[list[Exception] | None] = ContextVar("raised", default=None)
# The work of the outermost handler that is being called.
_assignment: ContextVar[Assignment | None] = ContextVar("assignment", default=None)


class HandlerWrappers:
    def __init__(self, cluster: ClusterConfig, kinds: KopfKinds) -> None:
        self._cluster, self._kinds = cluster, kinds

    async def on_handler(self, execute: Wrapped, **given: Any) -> Any:
        run, handler, state = current_kopf_run.get(), given["handler"], given["state"]
        if run is None:
            outcome = await execute(**given)
            if outcome.exception and internals.type_of(handler) in ("startup", "authentication"):
                self._kinds.start_error = clip(f"{handler.id}: {summary(outcome.exception)}", 500)
            if isinstance(outcome.result, internals.ConnectionInfo):
                return dataclasses.replace(outcome, result=self._with_proxy(outcome.result))
            return outcome
        if paused := run.paused_since(state.started.timestamp()):
            # Move the handler's start, so that a pause uses up none of its timeout.
            started = state.started + timedelta(seconds=paused)
            given["state"] = dataclasses.replace(state, started=started)
        cause = given["cause"]
        assignment = _assignment.get() or Assignment(
            handler, getattr(cause, "reason", None), getattr(cause, "old", None)
        )
        errors: list[Exception] = []
        outer = _assignment.set(assignment)
        token, began = raised.set(errors), time.monotonic()
        parent = current_caller.set(None)  # Keep kopf's log lines out of a parent handler's record.
        try:
            outcome = await execute(**given)
        finally:
            _assignment.reset(outer)
            raised.reset(token)
            current_caller.reset(parent)
        seconds = time.monotonic() - began
        awaits_children = isinstance(outcome.exception, internals.ChildrenUnfinished)
        run.calls.append(
            CallResult(
                clip(handler.id, 200),
                internals.type_of(handler),
                str(source_of(handler.fn)),
                assignment,
                state.retries,
                seconds,
                None if awaits_children else errors[0] if errors else outcome.exception,
                outcome.final,
                _interval(handler, seconds) if outcome.final else outcome.delay or 0,
                awaits_children,
                internals.is_wait(outcome),
            )
        )
        return outcome

    def _with_proxy(self, login: Any) -> Any:
        """Add the manager's proxy, which kopf's login through the official client drops."""
        if login.proxy_url or login.server.rstrip("/") != self._cluster.server:
            return login
        return dataclasses.replace(login, proxy_url=proxy_for(self._cluster))

    async def on_invoke(self, invoke: Wrapped, **given: Any) -> Any:
        """Capture the handler's own log. kopf's lines are left out, as they quote field values."""
        run, handler = current_kopf_run.get(), given["handler"]
        if run and internals.is_async(handler.fn):
            run.begin_handler()
        elif run:
            given["handler"] = dataclasses.replace(handler, fn=_noting_its_thread(handler.fn, run))
        work = invoke(**given)
        if run:
            run.running_in = work
        token = current_caller.set(run.context if run else None)
        parent = current_origin.set(
            BackgroundTask(clip(handler.id, 200), str(source_of(handler.fn)))
        )
        try:
            return await work
        except Exception as error:
            if (errors := raised.get()) is not None:
                errors.append(error)
            raise
        finally:
            current_caller.reset(token)
            current_origin.reset(parent)


def _noting_its_thread(function: Callable[..., object], run: KopfRun) -> Callable[..., object]:
    def call(**given: Any) -> object:
        run.begin_handler()
        run.running_in = threading.get_ident()
        try:
            return function(**given)
        finally:
            run.running_in = None

    return call


def _interval(handler: Any, took: float) -> float | None:
    """Return the seconds until a timer's next call. With `idle`, that cannot be known."""
    interval: float | None = getattr(handler, "interval", None)
    if not interval or handler.idle is not None:
        return None
    return interval - took % interval if handler.sharp else interval
