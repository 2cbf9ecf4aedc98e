"""Tracks the kinds that kopf's handlers name, as kopf learns which ones the cluster serves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pilothouse.cache.scope import Scope
from pilothouse.controller.protocol import ControllerContext
from pilothouse.controller.status import idle_status
from pilothouse.inputs.errors import StartupError
from pilothouse.kopf import internals
from pilothouse.kopf.controller import KopfController
from pilothouse.kopf.registration import read_handlers
from pilothouse.kopf.webhook_callers import WebhookCallers
from pilothouse.kube.kind import Kind
from pilothouse.kube.kind_pattern import KindPattern
from pilothouse.kube.selectors import Selector
from pilothouse.registry.kopf_conflicts import kopf_conflicts
from pilothouse.registry.kopf_handlers import (
    ADMISSION,
    PlannedKind,
    free_name,
    plan_kinds,
    plan_paths,
)
from pilothouse.registry.registrations import ControllerRegistration
from pilothouse.reports.snapshot import ControllerStatus, WebhookInfo
from pilothouse.reports.wording import listed


@dataclass(eq=False)
class KopfKinds:
    """Makes a controller for each kind. It lives on the manager's loop.

    A `resource` here is kopf's own description of a kind.
    """

    registry: Any  # kopf's registry of handlers.
    context: ControllerContext
    taken: Sequence[str]  # The names of the manager's other controllers.

    def __post_init__(self) -> None:
        self.is_resolved = False
        self.controllers: dict[Any, KopfController] = {}  # The keys are resources.
        # kopf's thread sets these two attributes, which explain why a kind has not been found.
        self.start_error = ""
        self.apis_down: frozenset[str] = frozenset()  # Each is GROUP/VERSION.
        self.settings: Any = None  # kopf's settings, once it has been started.
        self._peer_reason = ""
        self._admitted: list[Any] = []
        self._read_handlers()
        self.conflicts = list(kopf_conflicts(self._handlers))
        self.webhook_callers = WebhookCallers(
            self.context.operator, self.context.connection.api.config
        )

    def resolve(self, watched: Sequence[Any], admitted: Sequence[Any]) -> None:
        """Update the controllers and conflicts from the resources that kopf watches and admits."""
        for resource in sorted(watched, key=tuple):
            self.controller_of(resource)
        if not self.is_resolved:
            self._read_handlers()
        self.is_resolved, self._admitted = True, sorted(admitted, key=tuple)
        found = {*watched, *admitted}
        self.conflicts = list(
            kopf_conflicts(self._handlers, lambda h: [_kind_of(r) for r in found if h.takes(r)])
        )

    def controller_of(self, resource: Any) -> KopfController:
        if resource not in self.controllers:
            self._read_handlers()
            handlers = [h for h in self._handlers if h.type not in ADMISSION and h.takes(resource)]
            pattern = KindPattern(resource.plural, resource.group, resource.version)
            planned = PlannedKind(self._name(resource, pattern), pattern, handlers)
            registration = _registration(planned, _kind_of(resource), self._scope_of(resource))
            controller = KopfController(planned, registration, self.context, self.settings)
            self.controllers[resource] = controller
            controller.yield_to_peer(self._peer_reason)
            self.context.add(controller)
        return self.controllers[resource]

    def yield_to_peer(self, reason: str) -> None:
        self._peer_reason = reason
        for controller in self.controllers.values():
            controller.yield_to_peer(reason)

    def unresolved(self) -> list[ControllerStatus]:
        """Return a waiting controller for each kind that handlers name but kopf has not found."""
        return [
            idle_status(planned.describe()) | {"state": "waiting", "detail": self._why_not(planned)}
            for planned in self._planned
            if not any(planned.handlers[0].takes(each) for each in self.controllers)
        ]

    def webhooks(self) -> list[WebhookInfo]:
        return plan_paths(
            self._handlers,
            lambda handler: [_kind_of(r) for r in self._admitted if handler.takes(r)],
        )

    def _scope_of(self, resource: Any) -> Scope:
        labels, fields, shards = internals.watch_selectors(self.settings, resource)
        shard = shards[0] if shards else ""
        try:
            return Scope(Selector.parse(",".join(labels)), ",".join(fields), shard=shard)
        except ValueError as error:
            raise StartupError(
                f"Cannot use settings.watching.label_selectors for {resource.plural}: {error}."
            ) from None

    def _read_handlers(self) -> None:
        """Read kopf's registry again, because a start-up handler may register more handlers."""
        self._handlers = read_handlers(self.registry)
        self._planned = plan_kinds(self._handlers, self.taken)

    def _name(self, resource: Any, pattern: KindPattern) -> str:
        """Name a resource's controller. If possible, use the name that `conflicts` prints."""
        in_use = [*self.taken, *(each.name for each in self.controllers.values())]
        for planned in self._planned:
            first = planned.handlers[0]
            if first.is_specific and first.takes(resource) and planned.name not in in_use:
                return planned.name
        reserved = [each.name for each in self._planned if each.handlers[0].is_specific]
        return free_name(pattern, [*in_use, *reserved])

    def _why_not(self, planned: PlannedKind) -> str:
        if self.is_resolved:
            apis = sorted(self.apis_down)
            down = f" These APIs do not answer: {listed(apis)}." if apis else ""
            return (
                f"kopf finds no kind for {planned.resource} that it can watch and patch, or finds "
                f"several. Is its CustomResourceDefinition installed?{down}"
            )
        failure = f" The last failure was in {self.start_error}" if self.start_error else ""
        return f"kopf is running its start-up handlers, or reading the cluster's kinds.{failure}"


def _kind_of(resource: Any) -> Kind:
    return Kind(f"{resource.group}/{resource.version}".removeprefix("/"), resource.kind)


def _registration(planned: PlannedKind, kind: Kind, scope: Scope) -> ControllerRegistration:
    first = planned.handlers[0]
    return ControllerRegistration(
        planned.name,
        first.function,  # type: ignore[arg-type]  # Only kopf calls it.
        kind,
        owns=(),
        watches=(),
        when=None,
        selector=scope.selector,
        fields=scope.fields,
        shard=scope.shard,
        workers=0,
        timeout=None,
        period=None,
        source=first.source,
        runs_kopf=True,
    )
