"""The one module that imports kopf, and all of kopf's private names that we use.

`installed.TESTED` has the versions for which they are known to hold.
"""

import dataclasses
import functools
import ssl
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

import kopf
from kopf._cogs.clients import errors, events, scanning, watching
from kopf._cogs.structs import diffs, references
from kopf._core.actions import application, execution, invocation, progression
from kopf._core.engines import admission, daemons, posting
from kopf._core.intents import causes, handlers, registries, stoppers
from kopf._core.reactor import observation, processing, queueing

PermanentError = kopf.PermanentError
get_default_registry = kopf.get_default_registry
set_default_registry = kopf.set_default_registry
run_tasks = kopf.run_tasks
OperatorSettings = kopf.OperatorSettings
ConnectionInfo = kopf.ConnectionInfo

ApiRefusal = errors.APIError
ApiDown = errors.APIServerError
WatchFailed = watching.WatchingError
ChildrenUnfinished = execution.HandlerChildrenRetry
Insights = references.Insights
LISTED = watching.Bookmark.LISTED
OWN_GROUPS = ("", "apiextensions.k8s.io")  # kopf cannot work without these API groups.
build_webhooks = admission.build_webhooks
is_async = invocation.is_async_fn
new_registry = registries.SmartOperatorRegistry

# The functions of kopf that we wrap. The key NAME stands for a wrapper method `on_NAME`.
_WRAPPED: dict[str, tuple[Any, str]] = {
    "namespaces": (observation, "namespace_observer"),
    "resources": (observation, "resource_observer"),
    "api_version": (scanning, "_read_version"),
    "watcher": (queueing, "watcher"),
    "watch": (watching, "infinite_watch"),
    "event": (processing, "process_resource_event"),
    "causes": (processing, "process_resource_causes"),
    "detect": (processing, "_detect_causes"),
    "change": (processing, "process_changing_cause"),
    "background": (daemons, "_runner"),
    "handlers": (execution, "execute_handlers_once"),
    "handler": (execution, "execute_handler_once"),
    "invoke": (execution, "invoke_handler"),
    "patch": (application, "patch_and_check"),
    "poster": (posting, "poster"),
    "post_event": (events, "post_event"),
    "webhook_server": (admission, "admission_webhook_server"),
    "configuration": (admission, "configuration_manager"),
    "admit": (admission, "serve_admission_request"),
    "request": (kopf.WebhookServer, "_serve"),
}

# The wrappers for the kopf instance that runs this code. Other instances are not wrapped.
wrappers: ContextVar[dict[str, Callable[..., Any]]] = ContextVar("wrappers")


async def spawn_tasks(**arguments: Any) -> Any:
    return await kopf.spawn_tasks(**arguments)


def wrappers_of(*parts: object) -> dict[str, Callable[..., Any]]:
    """Collect the parts' `on_NAME` methods. Each takes kopf's function and then its arguments."""
    _install()
    return {
        name: getattr(next(part for part in parts if hasattr(part, f"on_{name}")), f"on_{name}")
        for name in _WRAPPED
    }


@functools.cache
def _install() -> None:
    for name, (owner, attribute) in _WRAPPED.items():
        wrapped = functools.partial(_call, name, getattr(owner, attribute))
        setattr(owner, attribute, staticmethod(wrapped) if isinstance(owner, type) else wrapped)


def _call(name: str, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if own := wrappers.get(None):
        return own[name](original, *args, **kwargs)
    return original(*args, **kwargs)


class WebhookServer(kopf.WebhookServer):
    """Serves with the given TLS `context` as it is. kopf's would load a certificate into it."""

    def _build_ssl(self) -> tuple[bytes | None, ssl.SSLContext | None]:
        return self.cadata, self.context


def resource_handlers(registry: Any) -> Iterator[Any]:
    for part in ("_changing", "_spawning", "_watching", "_indexing", "_webhooks"):
        yield from getattr(registry, part).get_all_handlers()


def type_of(handler: Any) -> str:
    """Return the name of the decorator that registered the handler."""
    match handler:
        case handlers.ChangingHandler(reason=None):
            return "resume" if handler.initial else "field" if handler.selector else "subhandler"
        case handlers.ChangingHandler():
            return str(handler.reason)
        case handlers.WebhookHandler():
            return "mutate" if handler.reason is causes.WebhookType.MUTATING else "validate"
        case handlers.ActivityHandler():
            return str(handler.activity)
    names = {
        handlers.TimerHandler: "timer",
        handlers.DaemonHandler: "daemon",
        handlers.WatchingHandler: "event",
        handlers.IndexingHandler: "index",
    }
    return names[type(handler)]


def is_wait(outcome: Any) -> bool:
    """Return whether the handler raised `TemporaryError`, and kopf will call it again."""
    error = outcome.exception
    return isinstance(error, kopf.TemporaryError) and not isinstance(error, ChildrenUnfinished)


def is_still_wanted(handler: Any, reason: Any, old: Any, now: Any) -> bool:
    """Return whether kopf would call a handler if its change had led from `old` to today's state.

    `now` is the cause of the current pass, and `reason` is that of the earlier change.
    """
    if now.deleted != (reason is causes.Reason.DELETE):
        return False
    diff = diffs.diff(old, now.new)
    if reason is causes.Reason.UPDATE and not (diff or handler.initial):
        return False
    try:
        return registries.match(
            handler, dataclasses.replace(now, reason=reason, old=old, diff=diff)
        )
    except Exception:  # The operator's filter has raised, so nothing is known to have changed.
        return True


def purge_progress(cause: Any, storage: Any, registry: Any) -> None:
    """Forget which handlers have finished, as kopf does at the end of a change."""
    owned = registry._changing.get_resource_handlers(resource=cause.resource)
    state = progression.State.from_storage(body=cause.body, storage=storage, handlers=owned)
    state.purge(body=cause.body, patch=cause.patch, storage=storage, handlers=owned)


async def discover_again(group: str, **given: Any) -> None:
    """Read the group's kinds, as kopf does when one of its CRDs has changed."""
    event: Any = {"type": "MODIFIED", "object": {"spec": {"group": group}}}
    await observation.process_discovered_resource_event(raw_event=event, **given)


async def stop_for_a_pause(settings: Any, daemon: Any) -> None:
    """Stop a daemon in the way that kopf does when a peer takes over."""
    reason = stoppers.DaemonStoppingReason.OPERATOR_PAUSING
    await daemons.stop_daemon(settings=settings, daemon=daemon, reason=reason)


def was_stopped_for_a_pause(stopper: Any) -> bool:
    return bool(stopper.is_set(reason=stoppers.DaemonStoppingReason.OPERATOR_PAUSING))
