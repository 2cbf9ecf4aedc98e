"""The live state of controllers, worked out from their managers, scrapes and pauses."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

from controllers_app.fleet.health import is_alive
from controllers_app.fleet.managers import Managers, ManagerStatus
from controllers_app.fleet.pauses import PauseStatus, status_in_force
from controllers_app.models import Controller, Operator, Pause, ScrapeTarget
from core_app import scoping
from core_app.cluster_filter import filter_by_cluster
from pilothouse.reports import snapshot as wire
from pilothouse.reports.scrapes import Figures, ScrapeStatus

ControllerState: TypeAlias = Literal["waiting", "running", "offline", "refused", "removed"]
ControllerPauseState: TypeAlias = Literal["pausing", "paused", "unconfirmed", "partial"]


@dataclass(frozen=True)
class ControllerStatus:
    controller: Controller
    state: ControllerState
    detail: str
    stale: bool  # Whether its manager is up, but `state` and `report` may be out of date.
    # Its queue, runs and failing objects. It is None if no manager reports the controller.
    report: wire.ControllerStatus | None
    watches: list[wire.WatchStatus]
    pauses: list[PauseStatus]
    alive: bool | None = True  # Whether a manager runs it, or None if that is unknown.
    figures: Figures | None = None  # A scraped controller has figures instead of a report.

    @property
    def current_figures(self) -> Figures | None:
        return None if self.stale else self.figures

    @property
    def has_failing_watch(self) -> bool:
        """Whether one of its watches fails. That watch's finding then explains why it waits."""
        return any(watch["state"] == "failing" for watch in self.watches)

    @property
    def pause_state(self) -> ControllerPauseState | None:
        """The state of its whole-controller pause, or `partial` if it has only narrower ones."""
        whole = {s.state for s in self.pauses if s.pause.is_every_object}
        if "paused" in whole:
            return "paused"
        if whole:
            return "unconfirmed" if "unconfirmed" in whole else "pausing"
        return "partial" if self.pauses else None


@dataclass(frozen=True)
class Scrape:
    target: ScrapeTarget
    # The user may have no grant for the scraper, so check that before showing its name.
    scraper: ManagerStatus
    reading: ScrapeStatus


class Fleet(Managers):
    """The live state of managers, controllers and pauses, cached for one request."""

    @cached_property
    def statuses(self) -> list[ControllerStatus]:
        """The state of each listed controller."""
        listed = filter_by_cluster(Controller.objects.listed(), self.cluster)
        return [self.controller(controller) for controller in listed]

    @cached_property
    def pauses(self) -> list[PauseStatus]:
        """The pauses in force, newest first."""
        active = Pause.objects.active(self.now).select_related("controller__operator__cluster")
        statuses, chosen = map(self.pause, active), self.cluster
        return [
            s for s in statuses if not chosen or any(o.cluster_name == chosen for o in s.operators)
        ]

    @cached_property
    def scrapes(self) -> list[Scrape]:
        """The scrape targets that a live manager is reading."""
        targets = ScrapeTarget.objects.filter(manager__exit="").select_related(
            "scraper", "manager__ingest_state"
        )
        if self.cluster:
            targets = targets.filter(scraper__cluster__name=self.cluster)
        return [
            Scrape(target, self.manager(target.manager), target.reading)
            for target in targets
            if target.manager and target.reading and is_alive(target.manager, self.now)
        ]

    def scrape_of(self, operator: Operator) -> Scrape | None:
        return next((s for s in self.scrapes if s.target.pk == operator.scrape_target_id), None)

    def pauses_of(self, controller: Controller) -> list[PauseStatus]:
        return self._pauses_by_controller.get((controller.operator_id, controller.key), [])

    def _scraped_controller(self, controller: Controller) -> ControllerStatus:
        pauses = self.pauses_of(controller)
        scrape = self.scrape_of(controller.operator)
        if controller.removed_at:
            detail = "Its operator's metrics no longer name it, or are no longer read."
            return ControllerStatus(controller, "removed", detail, False, None, [], pauses, False)
        if scrape is None:
            detail = "No manager is reading its metrics, so whether it is running is unknown."
            return ControllerStatus(controller, "offline", detail, False, None, [], pauses, None)
        scraper, reading = scrape.scraper, scrape.reading
        figures = next((f for f in reading["controllers"] if f["name"] == controller.key), None)
        without_figures: ControllerState = (
            "waiting" if reading["state"] == "starting" else "offline"
        )
        return ControllerStatus(
            controller,
            state="running" if figures else without_figures,
            detail=scraper.detail or reading["detail"],
            stale=scraper.state != "live",
            report=None,
            watches=[],
            pauses=pauses,
            alive=bool(figures) or None,
            figures=figures,
        )

    def controller(self, controller: Controller) -> ControllerStatus:
        if controller.scraped:
            return self._scraped_controller(controller)
        pauses = self.pauses_of(controller)
        found = self.reports.get((controller.operator_id, controller.key))
        if found is None:
            state: ControllerState = "refused" if controller.refused else "offline"
            state = "removed" if self.is_removed(controller) else state
            ours = self.managers_of(controller.operator_id)
            is_unknown = any(each.state == "silent" or not each.snapshot for each in ours)
            alive = None if is_unknown and state == "offline" else False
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
        if pause.for_manager().has_expired(self.now.timestamp()):
            return PauseStatus(pause, "expired")
        if self.cluster:  # A pause's state depends on every cluster that it reaches.
            return self._on_all_clusters.pause(pause)
        operators = [each for each in self._hosted_operators if pause.reaches(each)]
        return status_in_force(pause, operators or [pause.controller.operator], self)

    @cached_property
    def _on_all_clusters(self) -> "Fleet":
        return Fleet(self.now)

    @cached_property
    def _hosted_operators(self) -> list[Operator]:
        return list(
            Operator.objects.filter(scrape_target=None).select_related("cluster").defer("kinds")
        )

    def _why_unreported(self, controller: Controller) -> str:
        if controller.operator.retired_at:
            return "Its operator is retired."
        if self.is_removed(controller):
            return "The operator no longer registers this controller."
        if controller.refused:
            return "Another controller registered this name first."
        if main := self.main_manager(controller.operator_id):
            return main.detail or "The manager has yet to report this controller."
        ours = self.managers_of(controller.operator_id)
        return next((status.detail for status in ours), "No manager is running this operator.")

    @cached_property
    def _pauses_by_controller(self) -> dict[tuple[int, str], list[PauseStatus]]:
        grouped = defaultdict(list)
        for status in self.pauses:
            for operator in status.operators:
                grouped[operator.pk, status.pause.controller.key].append(status)
        return grouped


def request_fleet() -> Fleet:
    """Return one `Fleet` for the whole request, for code that no view can pass one to."""
    fleet: Fleet = scoping.request_cache().setdefault("fleet", Fleet())
    return fleet
