"""Holds all of one manager's registrations."""

from collections.abc import Iterable, Sequence

from pilothouse.kube.kind import Kind
from pilothouse.registry.controllers import PlannedController, plan_controllers
from pilothouse.registry.conversions import describe_conversions, plan_conversions
from pilothouse.registry.kopf_conflicts import kopf_conflicts
from pilothouse.registry.kopf_handlers import (
    KopfHandler,
    KopfOperator,
    PlannedKind,
    plan_kinds,
    plan_paths,
)
from pilothouse.registry.registrations import (
    CheckRegistration,
    ControllerRegistration,
    ConversionRegistration,
    IndexRegistration,
    LifespanRegistration,
    RunnableRegistration,
    WebhookRegistration,
)
from pilothouse.registry.repeats import distinct, duplicates
from pilothouse.registry.shared_names import (
    index_name_clashes,
    shared_check_names,
    shared_runnable_names,
)
from pilothouse.registry.webhooks import WebhookPath, plan_webhooks
from pilothouse.reports.grouping import group_by
from pilothouse.reports.snapshot import Conflict, RegistryInfo

_SEVERITIES = ("error", "warning", "info")


def worst_first(conflicts: Iterable[Conflict]) -> list[Conflict]:
    return sorted(conflicts, key=lambda conflict: _SEVERITIES.index(conflict["severity"]))


class Registry:
    """Holds the lists of registrations. Registering only appends, and conflicts are found later."""

    def __init__(self) -> None:
        self.controllers: list[ControllerRegistration] = []
        self.webhooks: list[WebhookRegistration] = []
        self.runnables: list[RunnableRegistration] = []
        self.conversions: list[ConversionRegistration] = []
        self.indexes: list[IndexRegistration] = []
        self.lifespans: list[LifespanRegistration] = []
        self.checks: list[CheckRegistration] = []
        self.allowed: list[tuple[Kind, tuple[str, ...], str | None]] = []
        self.kopf: KopfOperator | None = None
        self.gates: dict[str, bool] = {}
        self.closed = False

    def planned_controllers(self) -> list[PlannedController]:
        return plan_controllers(self.controllers)[0]

    def planned_runnables(self) -> list[RunnableRegistration]:
        return distinct(self.runnables)

    def planned_conversions(self) -> list[ConversionRegistration]:
        return plan_conversions(self.conversions)[0]

    def planned_indexes(self) -> list[IndexRegistration]:
        """Return the indexes to build. If a kind's indexes share a name, only the first is used."""
        return [first for first, *_ in group_by(self.indexes, lambda r: (r.kind, r.name)).values()]

    def planned_lifespans(self) -> list[LifespanRegistration]:
        return distinct(self.lifespans)

    def planned_checks(self) -> list[CheckRegistration]:
        return distinct(self.checks)

    @property
    def serves_webhooks(self) -> bool:
        return bool(self.webhooks or self.conversions)

    def webhook_paths(self) -> list[WebhookPath]:
        """Return the admission webhooks' paths."""
        return plan_webhooks(self.webhooks, self.conversions)[0]

    def conflicts(self, *, with_kopf: bool = True) -> list[Conflict]:
        """Return all conflicts, the most severe first."""
        found = [
            *plan_controllers(self.controllers)[1],
            *plan_webhooks(self.webhooks, self.conversions)[1],
            *plan_conversions(self.conversions)[1],
            *duplicates("index", self.indexes),
            *duplicates("lifespan", self.lifespans),
            *duplicates("check", self.checks),
            *duplicates("runnable", self.runnables),
            *index_name_clashes(self.indexes),
            *shared_check_names(self.checks),
            *shared_runnable_names(self.runnables),
            *(kopf_conflicts(self._kopf_handlers) if with_kopf else ()),
        ]
        return worst_first(found)

    def describe(self, *, with_kopf: bool = True) -> RegistryInfo:
        controllers = [planned.describe() for planned in self.planned_controllers()]
        webhooks = [path.describe() for path in self.webhook_paths()]
        if self.conversions:
            webhooks.append(describe_conversions(self.planned_conversions()))
        if with_kopf:
            controllers += (planned.describe() for planned in self.kopf_kinds())
            webhooks += plan_paths(self._kopf_handlers)
        conflicts = self.conflicts(with_kopf=with_kopf)
        return {"controllers": controllers, "webhooks": webhooks, "conflicts": conflicts}

    def kopf_kinds(self) -> list[PlannedKind]:
        return plan_kinds(self._kopf_handlers, [each.name for each in self.controllers])

    @property
    def _kopf_handlers(self) -> Sequence[KopfHandler]:
        return self.kopf.handlers if self.kopf else ()
