"""Wraps the private functions of kopf for which it has no public hook."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from types import ModuleType
from typing import Any, NamedTuple

from kopf._cogs.clients import events, scanning, watching
from kopf._core.actions import application, execution
from kopf._core.intents import causes
from kopf._core.reactor import observation, processing

Wrapped = Callable[..., Awaitable[Any]]


class _Function(NamedTuple):
    module: ModuleType
    name: str
    parameters: str = ""  # The names of the parameters that the wrapper reads.


# The key NAME stands for a wrapper method `on_NAME`.
_WRAPPED = {
    "namespaces": _Function(observation, "namespace_observer", "namespaces settings"),
    "api_version": _Function(scanning, "_read_version", "group version settings"),
    "watch": _Function(watching, "infinite_watch", "resource namespace operator_paused settings"),
    "event": _Function(processing, "process_resource_event", "raw_event memories settings"),
    "causes": _Function(processing, "process_resource_causes", "memory patch settings"),
    "detect": _Function(causes, "detect_changing_cause"),
    "change": _Function(processing, "process_changing_cause", "cause registry settings"),
    "handler": _Function(execution, "execute_handler_once", "handler cause state settings"),
    "patch": _Function(application, "patch_and_check", "patch"),
    "post_event": _Function(events, "post_event", "ref"),
}

# The wrappers for the kopf instance that runs this code. Other instances are not wrapped.
_wrappers: ContextVar[dict[str, Callable[..., Any]]] = ContextVar("wrappers")


def wrap_with(*parts: object) -> None:
    """Use the parts' `on_NAME` methods as wrappers, for the kopf instance that this task starts.

    Each method takes kopf's function, and then that function's arguments.
    """
    _install()
    _wrappers.set(
        {
            name: getattr(next(each for each in parts if hasattr(each, f"on_{name}")), f"on_{name}")
            for name in _WRAPPED
        }
    )


@functools.cache
def _install() -> None:
    for name, function in _WRAPPED.items():
        original = getattr(function.module, function.name)
        setattr(function.module, function.name, functools.partial(_call, name, original))


def _call(name: str, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if own := _wrappers.get(None):
        return own[name](original, *args, **kwargs)
    return original(*args, **kwargs)


def _check(function: _Function) -> None:
    """Fail on import if a newer kopf has removed the function, or a parameter that we read."""
    parameters = inspect.signature(getattr(function.module, function.name)).parameters
    for name in function.parameters.split():
        if name not in parameters:
            raise ImportError(f"{function.module.__name__}.{function.name} takes no `{name}`")


for _function in _WRAPPED.values():
    _check(_function)
