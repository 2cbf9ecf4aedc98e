"""What an operator's `setup` registers with. Nothing here touches a cluster."""

import math
import re
from collections.abc import Callable, Coroutine, Iterable, Mapping
from typing import Any, Literal

from pilothouse.client.client import Client
from pilothouse.handlers.admission import OPERATIONS, Webhook
from pilothouse.handlers.reconcile import Reconciler
from pilothouse.handlers.signatures import is_async, require_signature
from pilothouse.handlers.watch import Filter, Watch, require_plain
from pilothouse.inputs.durations import Duration, seconds
from pilothouse.kube.kind import Kind, require_kind, require_namespace
from pilothouse.kube.selectors import Labels, Selector
from pilothouse.registry.registrations import (
    ControllerRegistration,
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
_PATH = re.compile(r"/|(/[\w-]+)+", re.ASCII)
_WRITES = ("CREATE", "UPDATE")
_CONNECTIONS = ("attach", "exec", "portforward", "proxy")
_VERB = re.compile(r"\*|[a-z]+(:[a-z]+)?")


class Manager:
    """Collects an operator's controllers, webhooks and runnables.

    Registering a name or a path twice is never an exception: it is reported as a conflict.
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
        kind: Kind,
        owns: Iterable[Kind] = (),
        watches: Iterable[Watch] = (),
        when: Filter | None = None,
        labels: Labels | None = None,
        workers: int = 4,
        timeout: Duration | None = 600,
        period: Duration | None = None,
    ) -> None:
        """Call `reconcile(request, client)` for each object of `kind`, whenever it may need it.

        That is: at start, when it or a child of a kind in `owns` changes, when one of `watches`
        names it, and `period` after a success. `when` and `labels` narrow `kind` alone.
        A run is cut short after `timeout`, or never if that is None.
        """
        self._require_open()
        _require_name(name, "A controller's name")
        require_signature(reconcile, "reconcile", "request", "client")
        if isinstance(owns, Kind) or isinstance(watches, Watch):
            raise TypeError("owns and watches are lists, such as owns=[ConfigMap]")
        watches = tuple(watches)
        if not all(isinstance(watch, Watch) for watch in watches):
            raise TypeError("watches must hold Watch(kind, to_requests)")
        if when is not None:
            require_plain(when, "when", "old", "new")
        if isinstance(workers, bool) or not isinstance(workers, int) or workers < 1:
            raise ValueError(f"workers must be a whole number, 1 or more, not {workers!r}")
        self.registry.controllers.append(
            ControllerRegistration(
                name,
                reconcile,
                require_kind(kind, "kind"),
                tuple(dict.fromkeys(require_kind(child, "Each of owns") for child in owns)),
                watches,
                when,
                Selector.parse(labels),
                workers,
                None if timeout is None else seconds(timeout, "timeout"),
                None if period is None else seconds(period, "period"),
                Source.of_caller(),
            )
        )

    def add_defaulter(
        self,
        kind: Kind,
        handler: Webhook,
        *,
        path: str | None = None,
        operations: Iterable[str] = _WRITES,
        subresource: str | None = None,
        failure_policy: Literal["Fail", "Ignore"] = "Fail",
        timeout: Duration = 10,
        namespace_selector: Labels | None = None,
        object_selector: Labels | None = None,
    ) -> None:
        """Call `handler(request, client)` to edit `request.object` before it is stored."""
        routing = _routing(failure_policy, timeout, namespace_selector, object_selector)
        self._add_webhook("mutating", kind, handler, path, operations, subresource, routing)

    def add_validator(
        self,
        kind: Kind,
        handler: Webhook,
        *,
        path: str | None = None,
        operations: Iterable[str] = _WRITES,
        subresource: str | None = None,
        failure_policy: Literal["Fail", "Ignore"] = "Fail",
        timeout: Duration = 10,
        namespace_selector: Labels | None = None,
        object_selector: Labels | None = None,
    ) -> None:
        """Call `handler(request, client)`, which may refuse by raising `Denied` or `Invalid`."""
        routing = _routing(failure_policy, timeout, namespace_selector, object_selector)
        self._add_webhook("validating", kind, handler, path, operations, subresource, routing)

    def add_runnable(
        self,
        name: str,
        run: Callable[[Client], Coroutine[Any, Any, None]],
        *,
        leader_only: bool = True,
    ) -> None:
        """Keep `run(client)` going from before the controllers start until after they stop."""
        self._require_open()
        _require_name(name, "A runnable's name")
        require_signature(run, "run", "client")
        if not is_async(run):
            raise TypeError("A runnable must be an `async def`, so that it can be cancelled")
        runnable = RunnableRegistration(name, run, bool(leader_only), Source.of_caller())
        self.registry.runnables.append(runnable)

    def allow(self, kind: Kind, *verbs: str, namespace: str | None = None) -> None:
        """Ask `manifests` for a permission that the registrations do not imply.

        A verb may name a subresource: `allow(Deployment, "get", "patch:scale")`. With no
        `namespace`, it holds in all that the manager watches.
        """
        self._require_open()
        if not verbs or not all(isinstance(v, str) and _VERB.fullmatch(v) for v in verbs):
            raise ValueError('allow takes a kind and verbs, such as allow(Secret, "get", "list")')
        require_namespace(namespace)
        self.registry.allowed.append((require_kind(kind, "kind"), verbs, namespace))

    def feature_gate(self, name: str, default: bool = False) -> bool:
        """Declare a switch that `--feature-gates` can set, and return its value."""
        _require_name(name, "A feature gate's name")
        value = bool(self._gate_settings.get(name, default))
        if self.registry.gates.setdefault(name, value) != value:
            raise ValueError(f"The feature gate {name} is declared with two different defaults")
        return value

    def _add_webhook(
        self,
        webhook_type: WebhookType,
        kind: Kind,
        handler: Webhook,
        path: str | None,
        operations: Iterable[str],
        subresource: str | None,
        routing: Routing,
    ) -> None:
        self._require_open()
        require_kind(kind, "kind")
        require_signature(handler, "handler", "request", "client")
        if path is not None and (len(path) > 200 or not _PATH.fullmatch(path)):
            raise ValueError(
                f"A webhook's path is up to 200 letters, digits, '-' and '_' between slashes, "
                f"such as /validate-widget, not {path!r}"
            )
        if subresource is not None and not re.fullmatch("[a-z]+", str(subresource)):
            raise ValueError(f'subresource is one word, such as "status", not {subresource!r}')
        self.registry.webhooks.append(
            WebhookRegistration(
                webhook_type,
                kind,
                handler,
                path or default_path(webhook_type, kind, subresource),
                _operations(operations, subresource),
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


def _operations(operations: Iterable[str], subresource: str | None) -> tuple[str, ...]:
    if subresource in _CONNECTIONS and operations is _WRITES:
        return ("CONNECT",)
    wanted = {op.upper() for op in ([operations] if isinstance(operations, str) else operations)}
    if not wanted or not wanted <= {*OPERATIONS, "*"}:
        raise ValueError(f"operations must be some of {', '.join(OPERATIONS)}, not {operations!r}")
    if subresource and "*" not in wanted and ("CONNECT" in wanted) != (subresource in _CONNECTIONS):
        raise ValueError(
            f"CONNECT is the operation of {', '.join(_CONNECTIONS)}, and of no other subresource"
        )
    return tuple(op for op in OPERATIONS if op in wanted or "*" in wanted)


def _routing(
    failure_policy: str, timeout: Duration, namespaces: Labels | None, objects: Labels | None
) -> Routing:
    if failure_policy not in ("Fail", "Ignore"):
        raise ValueError(f"failure_policy must be 'Fail' or 'Ignore', not {failure_policy!r}")
    whole_seconds = math.ceil(seconds(timeout, "timeout"))
    if whole_seconds > 30:
        raise ValueError("timeout must be at most 30 seconds, the longest an API server waits")
    namespace_selector = None if namespaces is None else Selector.parse(namespaces)
    return Routing(failure_policy, whole_seconds, namespace_selector, Selector.parse(objects))
