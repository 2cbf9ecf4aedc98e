"""The controllers and webhook paths of a running kopf, as it learns what the cluster serves."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pilothouse.controller.controller import Controller
from pilothouse.controller.observer import Observer
from pilothouse.controller.status import idle_status, live_status
from pilothouse.diagnosis.detector import DiagnosisContext
from pilothouse.kopf.controller import KopfController
from pilothouse.kopf.registration import read_handlers
from pilothouse.kube.kind import Kind
from pilothouse.kube.selectors import Selector
from pilothouse.kube.spelling import Spelling
from pilothouse.registry.kopf_handlers import (
    ADMISSION,
    PlannedKind,
    free_name,
    plan_kinds,
    plan_paths,
)
from pilothouse.registry.registrations import ControllerRegistration
from pilothouse.reports.records import Sink
from pilothouse.reports.snapshot import ControllerStatus, WebhookInfo
from pilothouse.reports.wording import listed


@dataclass(eq=False)
class Catalogue:
    """It lives on the manager's loop. A resource is one of kopf's."""

    registry: Any  # kopf's
    context: DiagnosisContext
    sink: Sink
    is_leader: Callable[[], bool]
    observer: Observer
    taken: Sequence[str]  # the names of the manager's other controllers
    add: Callable[[Controller], None]

    def __post_init__(self) -> None:
        self.is_resolved = False
        self._start_error = ""
        self._apis_down: Sequence[str] = ()
        self._controllers: dict[Any, KopfController] = {}  # by resource
        self._admitted: list[Any] = []
        self._read()

    def resolve(self, watched: Sequence[Any], admitted: Sequence[Any]) -> None:
        for resource in sorted(watched, key=tuple):
            self.controller_of(resource)
        if not self.is_resolved:
            self._read()
        self.is_resolved, self._admitted = True, sorted(admitted, key=tuple)

    def controller_of(self, resource: Any) -> KopfController:
        if resource not in self._controllers:
            self._read()
            handlers = [h for h in self._handlers if h.type not in ADMISSION and h.takes(resource)]
            spelling = Spelling(resource.plural, resource.group, resource.version)
            planned = PlannedKind(self._name(resource, spelling), spelling, handlers)
            self._controllers[resource] = controller = KopfController(
                _registration(planned, _kind_of(resource)),
                self.context.operator,
                self.context.connection,
                self.sink,
                self.is_leader,
                self.observer,
                planned,
            )
            self.add(controller)
        return self._controllers[resource]

    def note_start_error(self, text: str) -> None:
        self._start_error = text

    def note_apis_down(self, api_versions: Sequence[str]) -> None:
        self._apis_down = api_versions

    def controllers(self) -> list[ControllerStatus]:
        found: list[ControllerStatus] = [
            live_status(each.planned.describe(each.registration.kind), each.activity)
            | {"held_tasks": each.held_tasks()}
            for each in self._controllers.values()
        ]
        for planned in self._planned:
            if not any(planned.handlers[0].takes(each) for each in self._controllers):
                waiting = idle_status(planned.describe())
                found.append(waiting | {"state": "waiting", "detail": self._obstacle(planned)})
        return found

    def webhooks(self) -> list[WebhookInfo]:
        return plan_paths(
            self._handlers,
            lambda handler: [_kind_of(r) for r in self._admitted if handler.takes(r)],
        )

    def _read(self) -> None:
        """A start-up handler may register more handlers."""
        self._handlers = read_handlers(self.registry)
        self._planned = plan_kinds(self._handlers, self.taken)

    def _name(self, resource: Any, spelling: Spelling) -> str:
        """As `conflicts` names it, where the handlers name just this kind."""
        in_use = [*self.taken, *(each.planned.name for each in self._controllers.values())]
        for planned in self._planned:
            first = planned.handlers[0]
            if first.is_specific and first.takes(resource) and planned.name not in in_use:
                return planned.name
        reserved = [each.name for each in self._planned if each.handlers[0].is_specific]
        return free_name(spelling, [*in_use, *reserved])

    def _obstacle(self, planned: PlannedKind) -> str:
        if self.is_resolved:
            down = f" These APIs do not answer: {listed(self._apis_down)}." * bool(self._apis_down)
            return (
                f"kopf finds no kind for {planned.resource} that it can watch and patch, or finds "
                f"several. Is its CustomResourceDefinition installed?{down}"
            )
        failure = f" The last failure was in {self._start_error}" if self._start_error else ""
        return f"kopf is running its start-up handlers, or reading the cluster's kinds.{failure}"


def _kind_of(resource: Any) -> Kind:
    return Kind(f"{resource.group}/{resource.version}".removeprefix("/"), resource.kind)


def _registration(planned: PlannedKind, kind: Kind) -> ControllerRegistration:
    first = planned.handlers[0]
    return ControllerRegistration(
        planned.name,
        first.function,  # type: ignore[arg-type]  # only kopf calls it
        kind,
        owns=(),
        watches=(),
        when=None,
        selector=Selector(),
        workers=0,
        timeout=None,
        period=None,
        source=first.source,
        runs_kopf=True,
    )
