"""The list of controllers, and the page of one controller."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import F, Min
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from controllers_app.fleet.status import ControllerStatus, Fleet
from controllers_app.models import AuditEntry, Controller, Finding, Manager
from controllers_app.models.history import RECONCILE_ROLLUPS
from controllers_app.pages.cluster_picker import with_cluster_picker
from controllers_app.pages.deploys import deploy_marks
from controllers_app.pages.history import RECONCILES
from core_app.cluster_filter import filter_by_cluster
from core_app.history.rollups import Point, Stats
from core_app.pages import charts
from core_app.pages.activity import SPARKLINE_POINTS, activity, chosen_period, combined, sparkline
from core_app.pages.folding import RECENT_ROWS
from core_app.pages.serving import view

# Retired operators and removed controllers come last.
_ORDER = (
    F("operator__retired_at").desc(nulls_first=True),
    "operator__name",
    "operator__cluster__name",
    F("removed_at").desc(nulls_first=True),
    "name",
    "id",
)


@dataclass(frozen=True)
class ControllerRow:
    status: ControllerStatus
    stats: Stats
    sparkline: charts.Chart
    findings: int


@view("GET")
@with_cluster_picker
def controller_list(request: HttpRequest, cluster: str) -> HttpResponse:
    fleet, period = Fleet(cluster=cluster), chosen_period(request)
    series = RECONCILE_ROLLUPS.series_by_owner(period.window, points=SPARKLINE_POINTS)
    first_start = dict(
        Manager.objects.values_list("operator").annotate(Min("started_at")).order_by()
    )
    findings = Counter(Finding.objects.open().values_list("controllers", flat=True))
    rows = []
    for controller in filter_by_cluster(Controller.objects.listed().order_by(*_ORDER), cluster):
        points = series[controller.pk]
        stats = _stats_since_first_start(points, first_start.get(controller.operator_id), fleet.now)
        status = fleet.controller(controller)
        rows.append(ControllerRow(status, stats, sparkline(points), findings[controller.pk]))
    context = {"fleet": fleet, "period": period, "rows": rows}
    return render(request, "controllers_app/list.html", context)


def _stats_since_first_start(
    points: list[Point], first_start: datetime | None, now: datetime
) -> Stats:
    """Sum the points. Rates cover only the time since the operator first started."""
    stats = combined(points)
    # Old managers' rows are pruned before roll-ups are, so runs may predate `first_start`.
    ends = (start + timedelta(seconds=step.seconds) for start, step in points if step.total)
    if first_start and first_start <= next(ends, now):
        stats.seconds = min(stats.seconds, max((now - first_start).total_seconds(), 60))
    return stats


@view("GET")
def controller_detail(request: HttpRequest, pk: int) -> HttpResponse:
    controller = get_object_or_404(Controller.objects.select_related("operator"), pk=pk)
    fleet, period = Fleet(), chosen_period(request)
    status = fleet.controller(controller)
    if controller.scraped:
        scrape = fleet.scrape_of(controller.operator)
        shown = {"fleet": fleet, "controller": controller, "status": status, "scrape": scrape}
        return render(request, "controllers_app/scraped/detail.html", shown)
    nodes = _watched_kinds(status)
    sources = [node for node in nodes if node["relation"] != "owns"]
    children = [node for node in nodes if node["relation"] == "owns"]
    context = {
        "fleet": fleet,
        "period": period,
        "controller": controller,
        "status": status,
        "report": status.report,
        "findings": Finding.objects.open().filter(controllers=controller).worst_first(),
        "activity": activity(
            RECONCILE_ROLLUPS.series(period.window, owners=[pk]),
            period,
            deploy_marks(period, controller.operator.deploys.all()),
        ),
        "sources": sources,
        "children": children,
        "wires_in": charts.wires(len(sources)),
        "wires_out": charts.wires(len(children)),
        "page": RECONCILES.page(controller.reconciles.all(), size=RECENT_ROWS),
        "audit": AuditEntry.objects.filter(AuditEntry.about([controller]))[:RECENT_ROWS],
    }
    return render(request, "controllers_app/detail.html", context)


def _watched_kinds(status: ControllerStatus) -> Sequence[Mapping[str, object]]:
    """Return the kinds that the controller watches. Without a fresh report, states are unknown."""
    reported = status.report["sources"] if status.report else None
    if reported and not status.stale:
        return reported
    return [{**each, "state": "unknown"} for each in reported or status.controller.watches]
