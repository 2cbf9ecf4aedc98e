"""The live state of managers, and what they last reported."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from django.db.models import Max
from django.utils import timezone

from controllers_app.fleet import health
from controllers_app.models import CheckState, Controller, Manager, Operator
from core_app import scoping
from core_app.cluster_filter import filter_by_cluster
from pilothouse.reports import snapshot as wire


@dataclass(frozen=True)
class ManagerStatus:
    manager: Manager
    state: health.ManagerState
    detail: str
    leader: bool  # False if the manager is not alive, even if it last reported that it leads.
    snapshot: wire.Snapshot | None  # The last stored snapshot, however old it is.

    @property
    def alive(self) -> bool | None:
        return None if self.state == "silent" else not self.manager.exit


def _visible_part(snapshot: wire.Snapshot | None) -> wire.Snapshot | None:
    """Remove from a snapshot the scraped operators and webhooks that the user may not see."""
    if snapshot is None or not (allowed := scoping.allowed_operators()).is_limited:
        return snapshot
    survey = snapshot["cluster_webhooks"]
    ours = [entry for entry in survey["entries"] if entry["ours"]]
    return snapshot | {
        "scrapes": [each for each in snapshot["scrapes"] if each["name"] in allowed],
        "cluster_webhooks": survey | {"entries": ours, "omitted": 0},
    }


class Managers:
    """The live state of all managers. Make one for each request, as it caches what it reads."""

    def __init__(self, now: datetime | None = None, *, cluster: str = "") -> None:
        self.now = now or timezone.now()
        self.cluster = cluster  # If it is not empty, only this cluster's managers are read.

    @cached_property
    def managers(self) -> list[ManagerStatus]:
        """The managers that have not exited, silent ones included, newest first."""
        present = Manager.objects.filter(exit="").select_related("operator", "ingest_state")
        return [self.manager(manager) for manager in filter_by_cluster(present, self.cluster)]

    @property
    def broker(self) -> health.Health:
        return health.broker_health([status.manager for status in self._alive])

    @property
    def collectors(self) -> health.Health:
        found = health.collector_health([status.manager for status in self._alive], self.now)
        is_for_lack_of_space = found.state == "failing" and self.is_disk_full
        return health.Health("failing", health.DISK_FULL) if is_for_lack_of_space else found

    @cached_property
    def is_disk_full(self) -> bool:
        """Whether a Celery worker has lately found the database's disk full."""
        at = CheckState.read().disk_full_at
        return at is not None and self.now - at < health.DISK_FULL_FOR

    def manager(self, manager: Manager) -> ManagerStatus:
        state, detail = health.manager_state(manager, self.now)
        if state == "behind" and self.is_disk_full:
            detail = health.DISK_FULL
        leader = manager.leader and health.is_alive(manager, self.now)
        return ManagerStatus(
            manager, state, detail, leader, _visible_part(manager.ingest_state.snapshot)
        )

    @cached_property
    def stopped_operators(self) -> list[Operator]:
        """The operators that have no manager and have not been retired."""
        in_use = Operator.objects.filter(retired_at=None, scrape_target=None)
        return list(filter_by_cluster(in_use, self.cluster).exclude(managers__exit=""))

    @cached_property
    def last_heard(self) -> dict[int, datetime]:
        """The latest heartbeat of each operator, by its id."""
        return dict(Manager.objects.values_list("operator").annotate(Max("last_seen")).order_by())

    def managers_of(self, operator_id: int) -> list[ManagerStatus]:
        return [status for status in self.managers if status.manager.operator_id == operator_id]

    def main_manager(self, operator_id: int) -> ManagerStatus | None:
        """Return the operator's leader, or else any of its managers that is alive."""
        return next((s for s in self._alive if s.manager.operator_id == operator_id), None)

    def is_reporting(self, operator_id: int) -> bool:
        """Whether the operator's main manager is live, and has not lost its cluster."""
        main = self.main_manager(operator_id)
        if main is None or main.state != "live" or main.snapshot is None:
            return False
        return main.snapshot["cluster"]["reachable"] is not False

    @cached_property
    def live_leaders(self) -> dict[int, wire.Snapshot]:
        """The snapshot of each leader whose reports are current, by its operator's id."""
        return {
            status.manager.operator_id: status.snapshot
            for status in reversed(self._alive)
            if status.leader and status.state == "live" and status.snapshot
        }

    def is_lease_held(self, manager: Manager) -> bool:
        leases = {status.manager.lease for status in self._alive if status.leader}
        return bool(manager.lease) and manager.lease in leases

    def is_removed(self, controller: Controller) -> bool:
        """Return whether the operator no longer registers the controller.

        Retiring an operator marks all its controllers as removed. That mark is ignored once the
        operator has started again, until its first snapshot is stored.
        """
        operator = controller.operator
        has_restarted = not operator.registry_digest and bool(self.managers_of(operator.pk))
        return bool(controller.removed_at) and not has_restarted

    @cached_property
    def _alive(self) -> list[ManagerStatus]:
        """The managers that are not silent, leaders first."""
        alive = (status for status in self.managers if status.state != "silent")
        return sorted(alive, key=lambda status: not status.leader)

    @cached_property
    def observed(self) -> list[tuple[ManagerStatus, wire.ObservedStatus]]:
        """The kinds that each operator's main manager observes."""
        mains = {status.manager.operator_id: status for status in reversed(self._alive)}
        return [(m, each) for m in mains.values() if m.snapshot for each in m.snapshot["observed"]]

    @cached_property
    def reports(
        self,
    ) -> dict[tuple[int, str], tuple[ManagerStatus, wire.Snapshot, wire.ControllerStatus]]:
        """The latest report of each controller, by its operator's id and its key."""
        return {
            (status.manager.operator_id, report["key"]): (status, status.snapshot, report)
            for status in reversed(self._alive)  # The leader comes last, so its report wins.
            if status.snapshot
            for report in status.snapshot["controllers"]
        }
