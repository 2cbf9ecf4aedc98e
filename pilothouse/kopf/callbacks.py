"""Records the results of filter callbacks, such as `when=`, as kopf calls them.

A callback may have side effects, so Pilothouse never calls one itself.
"""

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from pilothouse.kopf.filters import ACCEPTED, Verdict
from pilothouse.kopf.internals.handling import wrap_filter
from pilothouse.kopf.run import current_kopf_run
from pilothouse.registry.kopf_handlers import KopfHandler

_ABOUT_A_CHANGE = {"old", "new", "diff", "reason"}  # These arguments differ with each change.


def note_callbacks(handlers: Iterable[KopfHandler]) -> None:
    """Wrap the handlers' callbacks in kopf's registry. Doing it twice changes nothing."""
    for handler in handlers:
        for position, condition in enumerate(handler.conditions):
            if condition.is_callback:
                wrap = partial(_NotedCallback, handler, position)
                wrap_filter(handler.original, condition.subject, condition.key, wrap)


def as_given(wanted: Any) -> Any:
    """Return a handler's filter as the operator gave it, without our wrapper."""
    return wanted.callback if isinstance(wanted, _NotedCallback) else wanted


class _NotedCallback:
    def __init__(self, handler: KopfHandler, position: int, callback: Callable[..., Any]) -> None:
        self.callback = as_given(callback)
        self._handler, self._position = handler.original, position
        self._is_about_state = _is_about_state(handler.conditions[position].subject, self.callback)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (run := current_kopf_run.get()) is None:
            return self.callback(*args, **kwargs)
        try:
            is_accepted = bool(self.callback(*args, **kwargs))
        except Exception:
            run.callbacks[id(self._handler)] = Verdict("raised", self._position)
            raise
        # kopf stops at the first filter that fails, so a handler's last result is its verdict.
        verdict = ACCEPTED if is_accepted else Verdict("returned-false", self._position)
        run.callbacks[id(self._handler)] = verdict
        if self._is_about_state and not is_accepted:
            run.unwanted |= {
                name for name, work in run.failed.items() if work.handler is self._handler
            }
        return is_accepted


def _is_about_state(subject: str, callback: Callable[..., Any]) -> bool:
    """Return whether the callback judges the object's current state, and not one change to it.

    Only such a callback can show that kopf will not retry a handler that failed on an earlier
    change.
    """
    if subject in ("field", "old"):  # These callbacks are given the value before the change.
        return False
    try:
        parameters = inspect.signature(callback).parameters.values()
    except (TypeError, ValueError):
        return False
    named = {p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    return bool(named) and named.isdisjoint(_ABOUT_A_CHANGE)
