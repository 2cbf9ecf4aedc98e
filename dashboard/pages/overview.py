"""The first page: a verdict, the problems behind it, and how much is going on."""

from collections.abc import Sequence
from typing import NamedTuple

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from controllers_app.fleet.status import ControllerStatus, Fleet, ManagerStatus
from controllers_app.models import Controller, Reconcile
from controllers_app.models.history import RECONCILE_ROLLUPS
from controllers_app.pages import problems
from controllers_app.pages.history import RECONCILES
from core_app.pages.activity import activity, chosen_period, combined
from core_app.pages.looks import SEVERITIES, Problem
from core_app.pages.serving import view
from pilothouse.reports.text import counted
from webhooks_app.models import ADMISSION_ROLLUPS
from webhooks_app.pages.cluster import Survey, flagged_entries, surveys, unchecked
from webhooks_app.pages.problems import crashing_handlers, unusable_certificates

LATEST_ROWS = 8


class Verdict(NamedTuple):
    state: str
    sentence: str


@view("GET")
def overview(request: HttpRequest) -> HttpResponse:
    fleet, period = Fleet(), chosen_period(request)
    statuses = [fleet.controller(controller) for controller in Controller.objects.listed()]
    clusters = surveys(fleet)
    found = [
        *problems.staleness(fleet),
        *problems.of_managers(fleet),
        *problems.of_findings(fleet),
        *flagged_entries(clusters),
        *unusable_certificates(fleet),
        *crashing_handlers(),
        *problems.of_controllers(fleet, statuses),
        *problems.of_failures(statuses),
        *problems.of_conflicts(fleet),
        *problems.of_pauses(fleet.pauses),
    ]
    found.sort(key=lambda problem: SEVERITIES.index(problem.severity))
    reports = [status.report for status in statuses if status.report]
    are_known = reports and not any(status.stale or status.alive is None for status in statuses)
    inspecting = bool(clusters) and not any(map(_has_operator, fleet.managers))
    verdict = _verdict(
        fleet,
        _inspected(clusters) if inspecting else _working(statuses),
        found,
        unchecked(clusters),
    )
    if inspecting and verdict.state == "ok" and clusters[0].report["state"] != "listed":
        verdict = Verdict("unknown", f"{_inspected(clusters)}.")
    elif inspecting and verdict.state == "ok" and unchecked(clusters):
        verdict = verdict._replace(state="unknown")
    context = {
        "fleet": fleet,
        "period": period,
        "verdict": verdict,
        "inspecting": inspecting,
        "surveys": clusters,
        "problems": found,
        "activity": activity(RECONCILE_ROLLUPS.series(period.window), period),
        "admissions": combined(ADMISSION_ROLLUPS.series(period.window)),
        "queued": sum(report["queue_depth"] for report in reports) if are_known else None,
        "page": RECONCILES.page(Reconcile.objects.all(), size=LATEST_ROWS),
    }
    return render(request, "dashboard/overview/page.html", context)


def _has_operator(status: ManagerStatus) -> bool:
    snapshot = status.snapshot
    if snapshot is None:
        return False
    return any((snapshot["controllers"], snapshot["webhooks"], snapshot["runnables"]))


def _verdict(fleet: Fleet, working: str, found: list[Problem], unseen: str) -> Verdict:
    if not fleet.managers:
        return Verdict("warning", "No manager is running.")
    if doubts := problems.staleness(fleet):
        return Verdict(found[0].severity, f"{doubts[0].title}: this page may be out of date.")
    if not any(status.snapshot for status in fleet.managers):
        return Verdict("waiting", "Waiting for the manager's first report.")
    if not found and unseen:
        return Verdict("ok", f"{working}, and no problem was found. {unseen}")
    if not found:
        return Verdict("ok", f"{working}, and nothing needs attention.")
    need = "needs" if len(found) == 1 else "need"
    return Verdict(
        found[0].severity, f"{working}; {counted(len(found), 'problem')} {need} attention."
    )


def _working(statuses: Sequence[ControllerStatus]) -> str:
    current = [s for s in statuses if s.state not in ("removed", "refused")]
    running = sum(s.state == "running" and s.pause_state in (None, "partial") for s in current)
    if not current:
        return "No controller is registered"
    if len(current) == 1:
        return f"The controller is {'running' if running else 'not running'}"
    if running == len(current):
        return f"All {running} controllers are running"
    return f"{running} of {len(current)} controllers {'is' if running == 1 else 'are'} running"


def _inspected(clusters: Sequence[Survey]) -> str:
    if clusters[0].report["state"] != "listed":
        return "The cluster's webhooks have not been listed"
    return f"The cluster has {counted(sum(cluster.total for cluster in clusters), 'webhook')}"
