"""Defines a record for each `Manager.add_*` method. Comparisons ignore the source line."""

import inspect
import linecache
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple, Self

from pilothouse.client.client import Client
from pilothouse.handlers.admission import Webhook
from pilothouse.handlers.reconcile import OnDelete, Reconciler
from pilothouse.handlers.signatures import handler_name
from pilothouse.handlers.tracebacks import is_ours
from pilothouse.handlers.watch import Filter, Keys, Owned, Watch
from pilothouse.kube.kind import Kind
from pilothouse.kube.selectors import Selector
from pilothouse.reports.snapshot import Claimant, IndexInfo, SourceLine, WebhookType
from pilothouse.reports.text import clip


@dataclass(frozen=True)
class Source:
    """The line of the operator's code that made a registration, and the line that called it."""

    call: SourceLine
    called_from: SourceLine | None = None

    @classmethod
    def of_caller(cls) -> Self:
        frame = inspect.currentframe()
        assert frame is not None
        while frame.f_back and is_ours(frame.f_code.co_filename):
            frame = frame.f_back
        # Registrations made through one helper function share a line, so note its caller too.
        caller = frame.f_back
        is_users = caller is not None and not is_ours(caller.f_code.co_filename)
        return cls(_line(frame), _line(caller) if caller and is_users else None)

    def claimant(self, name: str, *, serving: bool) -> Claimant:
        return {**self.call, "name": name, "serving": serving, "called_from": self.called_from}

    def __str__(self) -> str:
        return f"{self.call['file']}:{self.call['line']}"


def _line(frame: FrameType) -> SourceLine:
    file, first = frame.f_code.co_filename, frame.f_lineno
    # Quote the whole call, because its first line may be only "manager.add_controller(".
    positions = inspect.getframeinfo(frame, context=0).positions
    last = positions.end_lineno if positions and positions.end_lineno else first
    code = " ".join(linecache.getline(file, n).strip() for n in range(first, last + 1))
    code = code.replace("( ", "(").replace(", )", ")").replace(" )", ")")
    return {"file": file, "line": first, "code": clip(code, 300)}


class Backoff(NamedTuple):
    """The seconds between an object's retries, which double from `first` to `longest`."""

    first: float
    longest: float


DEFAULT_BACKOFF = Backoff(0.005, 300)


@dataclass(frozen=True)
class ControllerRegistration:
    name: str
    reconcile: Reconciler
    kind: Kind
    owns: tuple[Owned, ...]
    watches: tuple[Watch, ...]
    when: Filter | None
    selector: Selector
    workers: int
    timeout: float | None
    period: float | None
    source: Source = field(compare=False)
    # If a watches.yaml lists this kind more than once, this is the source of the first entry.
    repeats: Source | None = None
    runs_ansible: bool = field(default=False, compare=False)
    runs_kopf: bool = field(default=False, compare=False)
    fields: str = ""
    shard: str = ""  # Only kopf's settings can give a shard selector.
    where: Callable[[Any], object] | None = None
    progress_deadline: float | None = None  # None means the value of `--progress-deadline`.
    plannable: bool = False
    ready_condition: bool = False
    on_delete: OnDelete | None = None
    finalizer: str = ""  # If it is empty, `finalizer_name` returns a default.
    backoff: Backoff = DEFAULT_BACKOFF
    rate: float | None = None

    def finalizer_name(self, operator: str) -> str:
        """Return the name of the controller's finalizer.

        The default includes the operator's name, because two operators may reconcile one object.
        """
        return self.finalizer or f"{operator}.pilothouse/{self.name}"

    @property
    def is_selective(self) -> bool:
        return bool(self.selector or self.fields or self.shard or self.where)

    @property
    def selection(self) -> str:
        """The controller's `labels`, `fields` and `where`, as text for messages."""
        where = f"where={handler_name(self.where)}" if self.where else ""
        return ", ".join(filter(None, (str(self.selector), self.fields, self.shard, where)))


@dataclass(frozen=True)
class Routing:
    """The webhook options that the API server applies."""

    failure_policy: str
    timeout: int
    namespace_selector: Selector | None  # None excludes the system namespaces.
    object_selector: Selector


@dataclass(frozen=True)
class WebhookRegistration:
    type: WebhookType
    kind: Kind
    handler: Webhook
    path: str
    operations: tuple[str, ...]
    subresource: str  # Empty for the object itself.
    routing: Routing
    source: Source = field(compare=False)

    @property
    def name(self) -> str:
        return handler_name(self.handler)

    def resource(self, plural: str) -> str:
        """Return the resource as a webhook rule names it: `pods`, or `pods/exec`."""
        return f"{plural}/{self.subresource}" if self.subresource else plural


@dataclass(frozen=True)
class RunnableRegistration:
    name: str
    run: Callable[[Client], Coroutine[Any, Any, None]]
    leader_only: bool
    source: Source = field(compare=False)


@dataclass(frozen=True)
class ConversionRegistration:
    old: Kind
    hub: Kind
    up: Callable[[Any], object]
    down: Callable[[Any], object]
    source: Source = field(compare=False)

    @property
    def name(self) -> str:
        return handler_name(self.up)


@dataclass(frozen=True)
class IndexRegistration:
    kind: Kind
    name: str
    keys: Keys
    source: Source = field(compare=False)

    def describe(self) -> IndexInfo:
        return {
            "api_version": self.kind.api_version,
            "kind": self.kind.kind,
            "name": self.name,
            "source": str(self.source),
        }


@dataclass(frozen=True)
class LifespanRegistration:
    context: Callable[[Client], AbstractAsyncContextManager[object]]
    source: Source = field(compare=False)

    @property
    def name(self) -> str:
        return handler_name(self.context)


@dataclass(frozen=True)
class CheckRegistration:
    name: str
    check: Callable[..., object]
    liveness: bool
    source: Source = field(compare=False)


def default_path(webhook_type: WebhookType, kind: Kind, subresource: str | None) -> str:
    """Return the path that controller-runtime would use, so that existing configurations work."""
    verb = "mutate" if webhook_type == "mutating" else "validate"
    path = f"/{verb}-{kind.group.replace('.', '-')}-{kind.version}-{kind.kind.lower()}"
    return f"{path}-{subresource}" if subresource else path
