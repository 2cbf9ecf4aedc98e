"""Waits for a condition, and tells whether a manager still has work to do."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from pilothouse.cache.scope import Scope
from pilothouse.client.blocking import BlockingClient, run_with
from pilothouse.controller.status import waiting_for
from pilothouse.kube.api import Api
from pilothouse.kube.errors import NotFound
from pilothouse.kube.kind import Key, Kind
from pilothouse.reports.text import object_key
from pilothouse.runtime import ManagerThread
from pilothouse.testing.failures import Failure, current_failures

if TYPE_CHECKING:
    from pilothouse.runtime.runtime import Runtime

# A retry with a delay of at most this many seconds counts as unfinished work. The backoff of an
# object that keeps failing exceeds this after 8 runs, however slow the machine is.
_SOON = 0.5

# The resource version of each watched object, by kind, namespace and scope.
Watched = dict[tuple[Kind, str, Scope], dict[Key, str]]

T = TypeVar("T")


class Progress(NamedTuple):
    """A manager's unfinished work and its failures, at one moment."""

    busy_with: str  # It is empty if the manager has handled every change.
    failures: list[Failure]


def eventually(check: Callable[[], T | None], *, timeout: float = 30, what: str = "") -> T:
    """Call `check` until it returns something true, and return that.

    A failed `assert` or a `NotFound` counts as "not yet".
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        overdue = time.monotonic() > deadline
        try:
            if result := check():
                return result
        except (AssertionError, NotFound):
            if overdue:
                raise
        if overdue:
            raise AssertionError(f"Not true after {timeout:g} s: {what or check}")
        time.sleep(0.02)


def progress_of(thread: ManagerThread, client: BlockingClient, api: Api) -> Progress:
    """Return a manager's progress. It counts as idle only if its cache matches the cluster."""
    before = progress, _, watched = thread.call(_inspect)
    if progress.busy_with:
        return progress
    for (kind, namespace, scope), versions in watched.items():
        if run_with(client, lambda _: _versions(api, kind, namespace, scope)) != versions:  # noqa: B023
            return progress._replace(busy_with=f"{kind.kind} objects keep changing")
    if thread.call(_inspect) != before:
        return progress._replace(busy_with="reconciles keep coming")
    return progress


async def _versions(api: Api, kind: Kind, namespace: str, scope: Scope) -> dict[Key, str]:
    resource = await api.discovery.resolve(kind)
    pages = api.pages(resource, namespace, scope.selector, fields=scope.fields, metadata_only=True)
    found = [obj["metadata"] async for page, _ in pages for obj in page]
    return {(each.get("namespace", ""), each["name"]): each["resourceVersion"] for each in found}


def _inspect(runtime: "Runtime") -> tuple[Progress, int, Watched]:
    runs = sum(each.outcomes.total() for each in runtime.activities.values())
    watched = {
        (informer.kind, reflector.namespace, informer.scope): {
            key: entry.version for key, entry in reflector.store.watched.items()
        }
        for informer in runtime.connection.cache
        for reflector in informer.reflectors.values()
    }
    return Progress(_busy_with(runtime), list(current_failures(runtime))), runs, watched


def _busy_with(runtime: "Runtime") -> str:
    for name, activity in runtime.activities.items():
        queue, now = activity.queue, time.monotonic()
        if (obstacle := waiting_for(activity)) or not activity.sources.active:
            return f"the controller {name} is waiting: {obstacle or 'it is starting'}"
        if activity.sources.backlog or activity.sources.selector_check:
            return f"the controller {name} is still filtering and mapping changes"
        retrying = [
            key
            for key, timer in queue.timers.items()
            if timer.type == "retry" and (timer.delay <= _SOON or timer.at <= now)
        ]
        for key in (*activity.runs, *queue.ready, *retrying, *activity.unseen_keys()):
            return f"the controller {name} is still reconciling {object_key(*key)}"
    return ""
