"""The present state of managers, controllers and pauses, worked out from a few queries."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Literal, TypeAlias

from django.db.models import Max
from django.utils import timezone

from controllers_app.fleet import health
from controllers_app.models import Controller, Manager, Operator, Pause
from core_app import scoping
from pilothouse.reports import snapshot as wire
from pilothouse.reports.scrapes import Figures, ScrapeStatus
from pilothouse.reports.wording import listed

ControllerState: TypeAlias = Literal["waiting", "running", "offline", "refused", "removed"]
PauseState: TypeAlias = Literal["pausing", "paused", "unconfirmed", "resumed", "expired"]
ControllerPauseState: TypeAlias = Literal["pausing", "paused", "unconfirmed", "partial"]


@dataclass(frozen=True)
class ManagerStatus:
    manager: Manager
    state: health.ManagerState
    detail: str
    leader: bool  # right now: never true of a manager that is not alive
    snapshot: wire.Snapshot | None  # the last one stored, however old

    @property
    def alive(self) -> bool | None:
        return None if self.state == "silent" else not self.manager.exit


@dataclass(frozen=True)
class PauseStatus:
    pause: Pause
    state: PauseState
    detail: str = ""
    waiting_for: list[wire.RunningKey] = field(default_factory=list)
    held_deletions: list[wire.HeldDeletion] = field(default_factory=list)
    is_empty: bool = False  # its manager has said that no object is in its scope
    operators: list[Operator] = field(default_factory=list)  # the rows that it reaches

    @property
    def clusters(self) -> list[str]:
        return [each.cluster for each in self.operators if each.cluster and not each.retired_at]


@dataclass(frozen=True)
class ControllerStatus:
    controller: Controller
    state: ControllerState
    detail: str
    stale: bool  # its manager is up, but `state` and `report` are old news
    report: wire.ControllerStatus | None  # queue, runs and failing keys; None when offline
    watches: list[wire.WatchStatus]
    pauses: list[PauseStatus]
    alive: bool | None = True  # whether a manager runs it; None if only an unheard one might
    figures: Figures | None = None  # for a scraped one, in place of a report

    @property
    def current_figures(self) -> Figures | None:
        return None if self.stale else self.figures

    @property
    def pause_state(self) -> ControllerPauseState | None:
        """The state of its whole-controller pause, or `partial` if it has only narrower ones."""
        whole = {s.state for s in self.pauses if not (s.pause.namespace or s.pause.name)}
        if "paused" in whole:
            return "paused"
        if whole:
            return "unconfirmed" if "unconfirmed" in whole else "pausing"
        return "partial" if self.pauses else None


def _in_scope(snapshot: wire.Snapshot | None) -> wire.Snapshot | None:
    """Without what it says of others: the operators it scrapes, and the cluster's webhooks."""
    if snapshot is None or not (reach := scoping.current()).is_limited:
        return snapshot
    survey = snapshot["cluster_webhooks"]
    ours = [entry for entry in survey["entries"] if entry["ours"]]
    return snapshot | {
        "scrapes": [each for each in snapshot.get("scrapes", ()) if each["name"] in reach],
        "cluster_webhooks": survey | {"entries": ours, "omitted": 0},
    }


class Fleet:
    """The live state of managers, controllers and pauses, cached for one request."""

    def __init__(self, now: datetime | None = None) -> None:
        self.now = now or timezone.now()

    @cached_property
    def managers(self) -> list[ManagerStatus]:
        """The managers that have not exited, silent ones included, newest first."""
        present = Manager.objects.filter(exit="").select_related("operator", "feed")
        return [self.manager(manager) for manager in present]

    @cached_property
    def pauses(self) -> list[PauseStatus]:
        """The pauses in force, newest first."""
        active = Pause.objects.active(self.now).select_related("controller__operator")
        statuses, chosen = map(self.pause, active), scoping.cluster()
        return [s for s in statuses if not chosen or any(o.cluster == chosen for o in s.operators)]

    @property
    def broker(self) -> health.Health:
        return health.broker_health([status.manager for status in self._alive])

    @property
    def collectors(self) -> health.Health:
        return health.collector_health([status.manager for status in self._alive], self.now)

    def manager(self, manager: Manager) -> ManagerStatus:
        state, detail = health.manager_state(manager, self.now)
        leader = manager.leader and health.is_alive(manager, self.now)
        return ManagerStatus(manager, state, detail, leader, _in_scope(manager.feed.snapshot))

    @cached_property
    def stopped_operators(self) -> list[Operator]:
        """Those that have no manager, and have not been retired."""
        return list(
            Operator.in_view().filter(retired_at=None, scraped_by=None).exclude(managers__exit="")
        )

    @cached_property
    def last_heard(self) -> dict[int, datetime]:
        """The latest heartbeat of each operator, by its id."""
        return dict(Manager.objects.values_list("operator").annotate(Max("last_seen")).order_by())

    def managers_of(self, operator_id: int) -> list[ManagerStatus]:
        return [status for status in self.managers if status.manager.operator_id == operator_id]

    def main_manager(self, operator_id: int) -> ManagerStatus | None:
        """The manager whose report stands for an operator: its leader, or any that is alive."""
        return next((s for s in self._alive if s.manager.operator_id == operator_id), None)

    @cached_property
    def observed(self) -> list[tuple[ManagerStatus, wire.ObservedStatus]]:
        return [(m, each) for m, snapshot in self._mains for each in snapshot.get("observed", ())]

    @cached_property
    def scrapes(self) -> list[tuple[ManagerStatus, ScrapeStatus]]:
        """A user may see a scraped operator and not its scraper, which must then go unnamed."""
        reach = scoping.current()
        with scoping.within(None):
            mains = (Fleet(self.now) if reach.is_limited else self)._mains
        found = ((m, each) for m, snapshot in mains for each in snapshot.get("scrapes", ()))
        return [(scraper, each) for scraper, each in found if each["name"] in reach]

    def scrape_of(
        self, operator: Operator
    ) -> tuple[ManagerStatus, ScrapeStatus] | tuple[None, None]:
        for scraper, scrape in self.scrapes:
            if (scraper.manager.operator_id, scrape["name"]) == (
                operator.scraped_by_id,
                operator.name,
            ):
                return scraper, scrape
        return None, None

    def pauses_of(self, controller: Controller) -> list[PauseStatus]:
        return self._pauses_by_controller.get((controller.operator_id, controller.key), [])

    def _scraped(self, controller: Controller) -> ControllerStatus:
        pauses = self.pauses_of(controller)
        scraper, scrape = self.scrape_of(controller.operator)
        if controller.removed_at:
            detail = "Its operator's metrics no longer name it, or are no longer read."
            return ControllerStatus(controller, "removed", detail, False, None, [], pauses, False)
        if scraper is None or scrape is None:
            detail = "No manager is reading its metrics, so whether it is running is unknown."
            return ControllerStatus(controller, "offline", detail, False, None, [], pauses, None)
        figures = next((f for f in scrape["controllers"] if f["name"] == controller.key), None)
        return ControllerStatus(
            controller,
            state="running"
            if figures
            else "waiting"
            if scrape["state"] == "starting"
            else "offline",
            detail=scraper.detail or scrape["detail"],
            stale=scraper.state != "live",
            report=None,
            watches=[],
            pauses=pauses,
            alive=bool(figures) or None,
            figures=figures,
        )

    def controller(self, controller: Controller) -> ControllerStatus:
        if controller.scraped:
            return self._scraped(controller)
        pauses = self.pauses_of(controller)
        found = self._reports.get((controller.operator_id, controller.key))
        if found is None:
            state: ControllerState = "refused" if controller.refused else "offline"
            state = "removed" if self._is_removed(controller) else state
            ours = self.managers_of(controller.operator_id)
            unheard = any(each.state == "silent" or not each.snapshot for each in ours)
            alive = None if unheard and state == "offline" else False
            detail = self._why_unreported(controller)
            return ControllerStatus(controller, state, detail, False, None, [], pauses, alive)
        reporter, snapshot, report = found
        return ControllerStatus(
            controller,
            state=report["state"],
            detail=reporter.detail or report["detail"],
            stale=reporter.state != "live",
            report=report,
            watches=[w for w in snapshot["watches"] if controller.key in w["controllers"]],
            pauses=pauses,
        )

    def pause(self, pause: Pause) -> PauseStatus:
        if pause.ended_by:
            return PauseStatus(pause, "resumed")
        if pause.expires_at and pause.expires_at <= self.now:
            return PauseStatus(pause, "expired")
        if scoping.cluster():  # Its state is that of every cluster that it reaches.
            with scoping.on_cluster(""):
                return self._on_all_clusters.pause(pause)
        operators = [each for each in self._hosted if pause.reaches(each)]
        operators = operators or [pause.controller.operator]
        reports = (self._reports.get((each.pk, pause.controller.key)) for each in operators)
        found = [each[2] for each in reports if each]
        deletions = [key for report in found for key in report["held_deletions"]]
        held = [key for key in deletions if pause.covers(key["namespace"], key["name"])]

        # A manager that has acknowledged keeps to the pause whatever becomes of it afterwards.
        awaited = [
            status
            for operator in operators
            for status in self.managers_of(operator.pk)
            if (
                status.manager.revision < pause.revision or str(pause.pk) in status.manager.draining
            )
            and (status.state != "silent" or self._may_lead(status.manager))
        ]
        runs = [run for status in awaited for run in status.manager.draining.get(str(pause.pk), [])]
        state: PauseState = "pausing" if awaited else "paused"
        detail = ""
        if silent := [status.manager.identity for status in awaited if status.state == "silent"]:
            state = "unconfirmed"
            detail = f"Whether it holds is unknown, as {', '.join(silent)} is silent."
        elif runs:
            daemons = dict.fromkeys(run["daemon"] for run in runs if "daemon" in run)
            detail = "Waiting for runs under way to end." * any("daemon" not in run for run in runs)
            detail += f" Waiting for these daemons to stop: {listed(daemons, 5)}." * bool(daemons)
        elif awaited:
            detail = f"Waiting to hear from {', '.join(s.manager.identity for s in awaited)}."
        in_use = [each for each in operators if not each.retired_at]
        empty = [report for report in found if pause.pk in report.get("empty_pauses", ())]
        is_empty = bool(empty) and len(empty) >= len(in_use)
        if is_empty:
            detail += f" It covers nothing yet: no {pause.controller.kind} is in its scope."
        elif not in_use:
            detail += " Its operator is no longer run. It will hold if that starts again."
        elif (
            in_use == [pause.controller.operator]
            and self._is_removed(pause.controller)
            and not found
        ):
            detail += " It covers nothing: the controller has been removed or renamed."
        others = [
            o.cluster or "an unknown cluster" for o in in_use if o != pause.controller.operator
        ]
        if others and not pause.all_clusters:
            detail += f" It also holds on {listed(others, 5)}, which may be the same cluster."
        return PauseStatus(pause, state, detail.strip(), runs, held, is_empty, operators)

    @cached_property
    def _on_all_clusters(self) -> "Fleet":
        return Fleet(self.now)

    @cached_property
    def _hosted(self) -> list[Operator]:
        return list(Operator.objects.filter(scraped_by=None).defer("kinds"))

    def _may_lead(self, silent: Manager) -> bool:
        """Whether a silent manager may yet reconcile. An old leader cannot, once another has
        its Lease. A silent standby can: it may only be cut off from the database.
        """
        return not (silent.leader and self.is_lease_held(silent))

    def is_lease_held(self, manager: Manager) -> bool:
        leases = {status.manager.lease for status in self._alive if status.leader}
        return bool(manager.lease) and manager.lease in leases

    def _is_removed(self, controller: Controller) -> bool:
        """Retiring an operator removes its controllers, which says nothing of its next start."""
        operator = controller.operator
        is_back = not operator.registry_digest and bool(self.managers_of(operator.pk))
        return bool(controller.removed_at) and not is_back

    def _why_unreported(self, controller: Controller) -> str:
        if controller.operator.retired_at:
            return "Its operator is no longer run."
        if self._is_removed(controller):
            return "The operator no longer registers this controller."
        if controller.refused:
            return "Another controller registered this name first."
        if main := self.main_manager(controller.operator_id):
            return main.detail or "The manager has yet to report this controller."
        ours = self.managers_of(controller.operator_id)
        return next((status.detail for status in ours), "No manager is running this operator.")

    @cached_property
    def _alive(self) -> list[ManagerStatus]:
        """The managers that are not silent, leaders first."""
        alive = (status for status in self.managers if status.state != "silent")
        return sorted(alive, key=lambda status: not status.leader)

    @cached_property
    def _mains(self) -> list[tuple[ManagerStatus, wire.Snapshot]]:
        mains = {status.manager.operator_id: status for status in reversed(self._alive)}
        return [(status, status.snapshot) for status in mains.values() if status.snapshot]

    @cached_property
    def _reports(
        self,
    ) -> dict[tuple[int, str], tuple[ManagerStatus, wire.Snapshot, wire.ControllerStatus]]:
        return {
            (status.manager.operator_id, report["key"]): (status, status.snapshot, report)
            for status in reversed(self._alive)  # so that the leader's word is the last
            if status.snapshot
            for report in status.snapshot["controllers"]
        }

    @cached_property
    def _pauses_by_controller(self) -> dict[tuple[int, str], list[PauseStatus]]:
        grouped = defaultdict(list)
        for status in self.pauses:
            for operator in status.operators:
                grouped[operator.pk, status.pause.controller.key].append(status)
        return grouped
