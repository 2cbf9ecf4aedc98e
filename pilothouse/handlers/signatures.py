"""Inspects an operator's functions, so that a wrong one is refused when it is registered."""

import functools
import inspect
from collections.abc import Callable
from typing import Any


def handler_name(handler: object) -> str:
    while isinstance(handler, functools.partial):
        handler = handler.func
    name: str = getattr(handler, "__qualname__", type(handler).__qualname__)
    return name.rpartition("<locals>.")[2]


def is_async(handler: Callable[..., object]) -> bool:
    """Whether the handler is `async`, even behind a partial, a decorator or a `__call__`."""
    while isinstance(handler, functools.partial):
        handler = handler.func
    candidates = handler, inspect.unwrap(handler), type(handler).__call__
    return any(inspect.iscoroutinefunction(candidate) for candidate in candidates)


def require_signature(handler: Any, what: str, *parameters: str) -> None:
    """Raise `TypeError` unless the handler can be called with these parameters."""
    expected = f"{what} must be a function of ({', '.join(parameters)})"
    if not callable(handler):
        raise TypeError(f"{expected}, not {handler!r}")
    try:
        signature = inspect.signature(handler, follow_wrapped=False)
        signature.bind(*parameters)
    except TypeError:
        raise TypeError(f"{expected}; {handler_name(handler)} takes {signature}") from None
    except ValueError:
        pass  # A built-in function has no signature to check.


def needs_an_argument(handler: Any) -> bool:
    try:
        require_signature(handler, "It")
    except TypeError:
        return callable(handler)
    return False
