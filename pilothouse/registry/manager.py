"""`Manager`, which an operator's `setup` function registers with. It never calls a cluster."""

import inspect
import re
from collections.abc import Callable, Coroutine, Iterable, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Any, Literal

from typing_extensions import TypeVar

from pilothouse.client.client import Client
from pilothouse.handlers.admission import Webhook
from pilothouse.handlers.reconcile import OnDelete, Reconciler
from pilothouse.handlers.signatures import is_async, needs_an_argument, require_signature
from pilothouse.handlers.watch import (
    Filter,
    Keys,
    Owned,
    Watch,
    require_sync_function,
)
from pilothouse.inputs.durations import Duration, seconds
from pilothouse.kube.kind import (
    AnyKind,
    Kind,
    Object,
    ObjectT,
    Typed,
    group_kind,
    require_kind,
    require_namespace,
)
from pilothouse.kube.selectors import Fields, Labels, Selector, field_selector
from pilothouse.registry import controller_options, webhook_options
from pilothouse.registry.registrations import (
    DEFAULT_BACKOFF,
    CheckRegistration,
    ControllerRegistration,
    ConversionRegistration,
    IndexRegistration,
    LifespanRegistration,
    Routing,
    RunnableRegistration,
    Source,
    WebhookRegistration,
    default_path,
)
from pilothouse.registry.registry import Registry
from pilothouse.reports.snapshot import WebhookType

OPERATOR_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,48}[a-z0-9])?")
_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,62}", re.ASCII)
_VERB = re.compile(r"\*|[a-z]+(:[a-z]+)?")
_OWN_CHECKS = ("kopf", "lifespans", "ping", "shutdown", "webhooks")

HubT = TypeVar("HubT", bound=Object | Typed, default=Object)


class Manager:
    """Collects an operator's controllers, webhooks and background tasks.

    `pilothouse run` passes a manager to the operator's `setup(manager)` function, and starts
    everything once that returns. Registering a name or a path twice does not raise. It is reported
    as a conflict, which `pilothouse conflicts` and the dashboard show.
    """

    def __init__(
        self, name: str = "operator", *, feature_gates: Mapping[str, bool] | None = None
    ) -> None:
        if not OPERATOR_NAME.fullmatch(name):
            raise ValueError(
                f"An operator's name is up to 50 lower-case letters, digits and '-', not {name!r}"
            )
        self.name = name
        self.registry = Registry()
        self._gate_settings = dict(feature_gates or {})

    def add_controller(
        self,
        name: str,
        reconcile: Reconciler,
        *,
        kind: AnyKind,
        owns: Iterable[AnyKind | Owned] = (),
        watches: Iterable[Watch] = (),
        when: Filter | None = None,
        labels: Labels | None = None,
        fields: Fields | None = None,
        where: Callable[[Any], object] | None = None,
        workers: int = 4,
        timeout: Duration | None = 600,
        period: Duration | None = None,
        progress_deadline: Duration | None = None,
        plannable: bool = False,
        ready_condition: bool = False,
        on_delete: OnDelete | None = None,
        finalizer: str | None = None,
        backoff: tuple[Duration, Duration] = DEFAULT_BACKOFF,
        rate: float | None = None,
    ) -> None:
        """Call `reconcile(request, client)` for each object of `kind`, whenever it may need work.

        An object is reconciled at start-up, when it changes, when a child of a kind in `owns`
        changes, and when one of `watches` maps a change to it. With `period`, it is also reconciled
        that long after each success.

        `labels`, `fields` and `where(obj)` choose the objects of `kind` to reconcile, and
        `when(old, new)` chooses which of their changes count. None of them applies to `owns` or
        `watches`.

        Up to `workers` objects are reconciled at once. A run is cancelled after `timeout`, or never
        if that is None. An object that shows no progress for `progress_deadline` is degraded, and
        None leaves that to `--progress-deadline`. Durations are seconds or a `timedelta`.

        `plannable=True` lets `pilothouse plan` run the controller. It promises that the reconciler
        and the operator's lifespans change nothing outside the cluster, or that they first check
        `request.dry_run` or `client.dry_run`.

        With `ready_condition=True`, the manager writes how each run ended to the object's `Ready`
        condition and `status.observedGeneration`.

        `on_delete(obj, client)` is called in place of `reconcile` when an object is being deleted,
        or has left the selector. A finalizer holds the object until it returns None. `finalizer` is
        that finalizer's name.

        The wait between an object's retries doubles from `backoff[0]` to `backoff[1]`. `rate` is
        the most runs that start in a second. Without it only retries are limited, to 10 a second.
        """
        self._require_open()
        _require_name(name, "A controller's name")
        require_signature(reconcile, "reconcile", "request", "client")
        if isinstance(owns, Kind | Owned | type) or isinstance(watches, Watch):
            raise TypeError("owns and watches are lists, such as owns=[ConfigMap]")
        watches = tuple(watches)
        if not all(isinstance(watch, Watch) for watch in watches):
            raise TypeError("watches must hold Watch(kind, to_requests)")
        if when is not None:
            require_sync_function(when, "when", "old", "new")
        if where is not None:
            require_sync_function(where, "where", "obj")
        if on_delete is not None:
            require_signature(on_delete, "on_delete", "obj", "client")
        if progress_deadline is not None:
            progress_deadline = seconds(progress_deadline, "progress_deadline")
        registration = ControllerRegistration(
            name,
            reconcile,
            require_kind(kind, "kind"),
            controller_options.owned(owns),
            watches,
            when,
            Selector.parse(labels),
            controller_options.workers(workers),
            None if timeout is None else seconds(timeout, "timeout"),
            None if period is None else seconds(period, "period"),
            Source.of_caller(),
            fields=field_selector(fields),
            where=where,
            progress_deadline=progress_deadline,
            plannable=controller_options.switch(plannable, "plannable"),
            ready_condition=controller_options.switch(ready_condition, "ready_condition"),
            on_delete=on_delete,
            finalizer="" if finalizer is None else finalizer,
            backoff=controller_options.backoff(backoff),
            rate=controller_options.rate(rate),
        )
        controller_options.check_ready_condition(registration)
        controller_options.check_finalizer(registration, self.name, self.registry.controllers)
        self.registry.controllers.append(registration)

    def add_defaulter(
        self,
        kind: AnyKind,
        handler: Webhook,
        *,
        path: str | None = None,
        operations: Iterable[str] = webhook_options.DEFAULT_OPERATIONS,
        subresource: str | None = None,
        failure_policy: Literal["Fail", "Ignore"] = "Fail",
        timeout: Duration = 10,
        namespace_selector: Labels | None = None,
        object_selector: Labels | None = None,
    ) -> None:
        """Serve a mutating admission webhook. `handler(request, client)` edits `request.object`.

        The options are the same as those of `add_validator`.
        """
        routing = webhook_options.routing(
            failure_policy, timeout, namespace_selector, object_selector
        )
        self._add_webhook("mutating", kind, handler, path, operations, subresource, routing)

    def add_validator(
        self,
        kind: AnyKind,
        handler: Webhook,
        *,
        path: str | None = None,
        operations: Iterable[str] = webhook_options.DEFAULT_OPERATIONS,
        subresource: str | None = None,
        failure_policy: Literal["Fail", "Ignore"] = "Fail",
        timeout: Duration = 10,
        namespace_selector: Labels | None = None,
        object_selector: Labels | None = None,
    ) -> None:
        """Serve a validating admission webhook.

        `handler(request, client)` refuses a request by raising `Denied` or `Invalid`. `path`
        defaults to the path that controller-runtime would use. The other options are those of a
        Kubernetes webhook configuration. `timeout` is at most 30 seconds.
        """
        routing = webhook_options.routing(
            failure_policy, timeout, namespace_selector, object_selector
        )
        self._add_webhook("validating", kind, handler, path, operations, subresource, routing)

    def add_conversion(
        self,
        old: Kind | type[ObjectT],
        hub: Kind | type[HubT],
        *,
        up: Callable[[ObjectT], HubT],
        down: Callable[[HubT], ObjectT],
    ) -> None:
        """Serve a conversion webhook between the version `old` and the stored version `hub`.

        `up(obj)` converts an object to the hub version, and `down(obj)` converts it back. Metadata
        is carried over.
        """
        self._require_open()
        old, hub = require_kind(old, "old"), require_kind(hub, "hub")
        if group_kind(old) != group_kind(hub) or old == hub:
            raise ValueError(
                f"{old} and {hub} are not two versions of one kind. A class that has another "
                f'name needs kind="{hub.kind}".'
            )
        require_sync_function(up, "up", "obj")
        require_sync_function(down, "down", "obj")
        conversion = ConversionRegistration(old, hub, up, down, Source.of_caller())
        self.registry.conversions.append(conversion)

    def add_index(self, kind: AnyKind, name: str, keys: Keys) -> None:
        """Index the cached objects of `kind` by the strings that `keys(obj)` returns.

        Look them up with `client.list(kind, index=(name, key))`.
        """
        self._require_open()
        _require_name(name, "An index's name")
        require_sync_function(keys, "keys", "obj")
        index = IndexRegistration(require_kind(kind, "kind"), name, keys, Source.of_caller())
        self.registry.indexes.append(index)

    def add_lifespan(
        self, context: Callable[[Client], AbstractAsyncContextManager[object]]
    ) -> None:
        """Run an async context manager for as long as the manager runs.

        `context(client)` is entered before any controller or webhook starts, and exited after they
        have stopped.
        """
        self._require_open()
        require_signature(context, "context", "client")
        if inspect.isasyncgenfunction(context) or inspect.iscoroutinefunction(context):
            raise TypeError("A lifespan is an async context manager: add @asynccontextmanager")
        self.registry.lifespans.append(LifespanRegistration(context, Source.of_caller()))

    def add_check(self, name: str, check: Callable[..., object], *, liveness: bool = False) -> None:
        """Add a health check, which fails while `check()` raises or returns False.

        It is part of /readyz, or of /healthz if `liveness` is set. `check` may be an `async def`,
        and may take a client.
        """
        self._require_open()
        _require_name(name, "A check's name")
        if name in _OWN_CHECKS:
            raise ValueError(f"The manager's own checks have the names {', '.join(_OWN_CHECKS)}")
        require_signature(check, "check", *["client"] * needs_an_argument(check))
        registration = CheckRegistration(name, check, bool(liveness), Source.of_caller())
        self.registry.checks.append(registration)

    def add_runnable(
        self,
        name: str,
        run: Callable[[Client], Coroutine[Any, Any, None]],
        *,
        leader_only: bool = True,
    ) -> None:
        """Run the coroutine function `run(client)` as a background task.

        It starts before the controllers, and is cancelled after they have stopped. With
        `leader_only`, it runs only in the replica that leads.
        """
        self._require_open()
        _require_name(name, "A runnable's name")
        require_signature(run, "run", "client")
        if not is_async(run):
            raise TypeError("A runnable must be an `async def`, so that it can be cancelled")
        runnable = RunnableRegistration(name, run, bool(leader_only), Source.of_caller())
        self.registry.runnables.append(runnable)

    def allow(self, kind: AnyKind, *verbs: str, namespace: str | None = None) -> None:
        """Add a permission to the RBAC role that `pilothouse manifests` prints.

        Use it for access that the registrations do not imply. A verb may name a subresource, as in
        `allow(Deployment, "get", "patch:scale")`. Without `namespace`, the permission applies in
        every namespace that the manager watches.
        """
        self._require_open()
        if not verbs or not all(isinstance(v, str) and _VERB.fullmatch(v) for v in verbs):
            raise ValueError('allow takes a kind and verbs, such as allow(Secret, "get", "list")')
        require_namespace(namespace)
        self.registry.allowed.append((require_kind(kind, "kind"), verbs, namespace))

    def feature_gate(self, name: str, default: bool = False) -> bool:
        """Declare a feature gate that `--feature-gates` can set, and return whether it is on."""
        _require_name(name, "A feature gate's name")
        value = bool(self._gate_settings.get(name, default))
        if self.registry.gates.setdefault(name, value) != value:
            raise ValueError(f"The feature gate {name} is declared with two different defaults")
        return value

    def _add_webhook(
        self,
        webhook_type: WebhookType,
        kind: AnyKind,
        handler: Webhook,
        path: str | None,
        operations: Iterable[str],
        subresource: str | None,
        routing: Routing,
    ) -> None:
        self._require_open()
        kind = require_kind(kind, "kind")
        require_signature(handler, "handler", "request", "client")
        webhook_options.check_path(path)
        webhook_options.check_subresource(subresource)
        self.registry.webhooks.append(
            WebhookRegistration(
                webhook_type,
                kind,
                handler,
                path or default_path(webhook_type, kind, subresource),
                webhook_options.operations(operations, subresource),
                subresource or "",
                routing,
                Source.of_caller(),
            )
        )

    def _require_open(self) -> None:
        if self.registry.closed:
            raise RuntimeError("The manager has started; register everything in `setup`")


def _require_name(name: object, what: str) -> None:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ValueError(f"{what} must be up to 63 letters, digits, '-', '_' and '.', not {name!r}")
