"""Wrappers that note each call of a handler in its turn."""

import dataclasses
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from datetime import timedelta
from typing import Any

from pilothouse.client.connection import current_caller
from pilothouse.kopf import internals
from pilothouse.kopf.passes import Wrapped
from pilothouse.kopf.registration import source_of
from pilothouse.kopf.turn import Called, Origin, Turn, current_origin, current_turn
from pilothouse.kube.config import ClusterConfig, proxy_for
from pilothouse.reports.text import clip, summary

# What handlers have raised. kopf's outcome leaves out an error that it ignores.
raised: ContextVar[list[Exception] | None] = ContextVar("raised", default=None)


class Calls:
    def __init__(self, cluster: ClusterConfig, on_start_error: Callable[[str], None]) -> None:
        self._cluster, self._on_start_error = cluster, on_start_error

    async def on_handler(self, execute: Wrapped, **given: Any) -> Any:
        turn, handler, state = current_turn.get(), given["handler"], given["state"]
        if turn is None:
            outcome = await execute(**given)
            if outcome.exception and internals.type_of(handler) in ("startup", "authentication"):
                self._on_start_error(clip(f"{handler.id}: {summary(outcome.exception)}", 500))
            if isinstance(outcome.result, internals.ConnectionInfo):
                return dataclasses.replace(outcome, result=self._with_proxy(outcome.result))
            return outcome
        if paused := turn.paused_since(state.started.timestamp()):
            # So that a pause uses up none of the handler's timeout.
            started = state.started + timedelta(seconds=paused)
            given["state"] = dataclasses.replace(state, started=started)
        errors: list[Exception] = []
        token, began = raised.set(errors), time.monotonic()
        parent = current_caller.set(None)  # for a sub-handler, so that kopf's lines stay out
        try:
            outcome = await execute(**given)
        finally:
            raised.reset(token)
            current_caller.reset(parent)
        seconds = time.monotonic() - began
        is_waiting = isinstance(outcome.exception, internals.ChildrenUnfinished)
        turn.calls.append(
            Called(
                clip(handler.id, 200),
                internals.type_of(handler),
                str(source_of(handler.fn)),
                state.retries,
                seconds,
                None if is_waiting else errors[0] if errors else outcome.exception,
                outcome.final,
                _interval(handler, seconds) if outcome.final else outcome.delay or 0,
                is_waiting,
            )
        )
        return outcome

    def _with_proxy(self, login: Any) -> Any:
        """kopf's login through the official client drops the proxy that the manager itself uses."""
        if login.proxy_url or login.server.rstrip("/") != self._cluster.server:
            return login
        return dataclasses.replace(login, proxy_url=proxy_for(self._cluster))

    async def on_invoke(self, invoke: Wrapped, **given: Any) -> Any:
        """Only the handler's own log goes to history. kopf's lines quote the object's values."""
        turn, handler = current_turn.get(), given["handler"]
        if turn and internals.is_async(handler.fn):
            turn.begin_handler()
        elif turn:
            given["handler"] = dataclasses.replace(handler, fn=_noting_its_thread(handler.fn, turn))
        work = invoke(**given)
        if turn:
            turn.running_in = work
        token = current_caller.set(turn.context if turn else None)
        parent = current_origin.set(Origin(clip(handler.id, 200), str(source_of(handler.fn))))
        try:
            return await work
        except Exception as error:
            if (errors := raised.get()) is not None:
                errors.append(error)
            raise
        finally:
            current_caller.reset(token)
            current_origin.reset(parent)


def _noting_its_thread(function: Callable[..., object], turn: Turn) -> Callable[..., object]:
    def call(**given: Any) -> object:
        turn.begin_handler()
        turn.running_in = threading.get_ident()
        try:
            return function(**given)
        finally:
            turn.running_in = None

    return call


def _interval(handler: Any, took: float) -> float | None:
    """Until a timer's next call. With `idle`, that depends on changes still to come."""
    interval: float | None = getattr(handler, "interval", None)
    if not interval or handler.idle is not None:
        return None
    return interval - took % interval if handler.sharp else interval
