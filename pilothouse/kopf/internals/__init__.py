"""Collects every name that Pilothouse uses from kopf. No other package imports kopf.

If a newer kopf has removed one of these names, importing this package fails. That is how such a
version is refused.
"""

from collections.abc import Iterator
from typing import Any

import kopf
from kopf._cogs.clients import errors, watching
from kopf._cogs.structs import references
from kopf._core.actions import execution, invocation, progression
from kopf._core.engines import admission, daemons, peering
from kopf._core.intents import causes, handlers, registries, stoppers
from kopf._core.reactor import observation

from pilothouse.kopf.internals.wrapping import wrap_with as wrap_with

PermanentError = kopf.PermanentError
get_default_registry = kopf.get_default_registry
set_default_registry = kopf.set_default_registry
spawn_tasks: Any = kopf.spawn_tasks
run_tasks = kopf.run_tasks
OperatorSettings = kopf.OperatorSettings
ConnectionInfo = kopf.ConnectionInfo
PRESENT = kopf.PRESENT
ABSENT = kopf.ABSENT

ApiRefusal = errors.APIError
ApiDown = errors.APIServerError
BadRequest = admission.WebhookError
WatchFailed = watching.WatchingError
ChildrenUnfinished = execution.HandlerChildrenRetry
Insights = references.Insights
LISTED = watching.Bookmark.LISTED
OWN_GROUPS = ("", "apiextensions.k8s.io")  # kopf cannot work without these API groups.
build_webhooks = admission.build_webhooks
is_async = invocation.is_async_fn
new_registry = registries.SmartOperatorRegistry
PROGRESS_FIELDS = tuple(kopf.ProgressRecord.__annotations__)
Outcome = execution.Outcome
Peer: Any = peering.Peer
own_identity = peering.detect_own_id
PAUSING = stoppers.DaemonStoppingReason.OPERATOR_PAUSING
DELETED = stoppers.DaemonStoppingReason.RESOURCE_DELETED
stop_daemon = daemons.stop_daemon
_on_crd_event = observation.process_discovered_resource_event


def watch_selectors(settings: Any, resource: Any) -> list[list[str]]:
    """Return the label, field and shard selectors in `settings.watching`, which kopf 1.45 added."""
    names = "label_selectors", "field_selectors", "shard_selectors"
    tables = (getattr(settings.watching, name, None) for name in names)
    return [list(table.collect(resource)) if table else [] for table in tables]


def edits_finalizers(patch: Any) -> bool:
    """Return whether a patch changes the finalizers.

    kopf edits them with a function since version 1.44, and with a merge patch before that.
    """
    return bool(getattr(patch, "fns", None)) or "finalizers" in patch.get("metadata", {})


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


def purge_progress(cause: Any, storage: Any, registry: Any) -> None:
    """Forget which handlers have finished, as kopf does at the end of a change."""
    owned = registry._changing.get_resource_handlers(resource=cause.resource)
    state = progression.State.from_storage(body=cause.body, storage=storage, handlers=owned)
    state.purge(body=cause.body, patch=cause.patch, storage=storage, handlers=owned)


async def discover_again(group: str, **given: Any) -> None:
    """Read the group's kinds, as kopf does when one of its CRDs has changed."""
    event: Any = {"type": "MODIFIED", "object": {"spec": {"group": group}}}
    await _on_crd_event(raw_event=event, **given)
