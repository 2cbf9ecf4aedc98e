"""One `add_*` call each. Two that compare equal are "the same", wherever they were made."""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any

from pilothouse.client.client import Client
from pilothouse.handlers.admission import Webhook
from pilothouse.handlers.reconcile import Reconciler
from pilothouse.handlers.signatures import handler_name
from pilothouse.handlers.watch import Filter, Watch
from pilothouse.kube.kind import Kind
from pilothouse.kube.selectors import Selector
from pilothouse.registry.source import Source
from pilothouse.reports.snapshot import WebhookType


@dataclass(frozen=True)
class ControllerRegistration:
    name: str
    reconcile: Reconciler
    kind: Kind
    owns: tuple[Kind, ...]
    watches: tuple[Watch, ...]
    when: Filter | None
    selector: Selector
    workers: int
    timeout: float | None
    period: float | None
    source: Source = field(compare=False)
    # For a watches file's entry that repeats a kind: the entry that had it first.
    repeats: Source | None = None
    runs_ansible: bool = field(default=False, compare=False)


@dataclass(frozen=True)
class Routing:
    """The options of a webhook that the API server acts on, rather than we."""

    failure_policy: str
    timeout: int
    namespace_selector: Selector | None  # None leaves out the system's namespaces
    object_selector: Selector


@dataclass(frozen=True)
class WebhookRegistration:
    type: WebhookType
    kind: Kind
    handler: Webhook
    path: str
    operations: tuple[str, ...]
    routing: Routing
    source: Source = field(compare=False)

    @property
    def name(self) -> str:
        return handler_name(self.handler)


@dataclass(frozen=True)
class RunnableRegistration:
    name: str
    run: Callable[[Client], Coroutine[Any, Any, None]]
    leader_only: bool
    source: Source = field(compare=False)


def default_path(webhook_type: WebhookType, kind: Kind) -> str:
    """As controller-runtime names it, so that existing configurations keep working."""
    verb = "mutate" if webhook_type == "mutating" else "validate"
    return f"/{verb}-{kind.group.replace('.', '-')}-{kind.version}-{kind.kind.lower()}"
