"""The list of controllers, and the page of one controller."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db.models import F, Min
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from controllers_app.fleet.object_counts import count_by_controller
from controllers_app.fleet.status import ControllerStatus, Fleet
from controllers_app.models import AuditEntry, Controller, Finding, Manager
from controllers_app.models.history import RECONCILE_ROLLUPS
from controllers_app.pages.cluster_picker import with_cluster_picker
from controllers_app.pages.deploys import deploy_marks
from controllers_app.pages.headlines import controllers_headline, objects_headline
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
    # Its open findings, ordered with unacknowledged ones first, and then by severity.
    findings: list[Finding]
    degraded: int  # The number of its objects that are degraded.

    @property
    def is_troubled(self) -> bool:
        report = self.status.report
        return bool(self.findings or self.degraded or (report and report["failing_count"]))


@view("GET")
@with_cluster_picker
def controller_list(request: HttpRequest, cluster: str) -> HttpResponse:
    fleet, period = Fleet(cluster=cluster), chosen_period(request)
    series = RECONCILE_ROLLUPS.series_by_owner(period.window, points=SPARKLINE_POINTS)
    first_start = dict(
        Manager.objects.values_list("operator").annotate(Min("started_at")).order_by()
    )
    findings = _open_findings_by_controller()
    healths = count_by_controller(fleet)
    rows = []
    for controller in filter_by_cluster(Controller.objects.listed().order_by(*_ORDER), cluster):
        points = series[controller.pk]
        stats = _stats_since_first_start(points, first_start.get(controller.operator_id), fleet.now)
        status = fleet.controller(controller)
        trouble = findings[controller.pk], healths[controller.pk]["degraded"]
        rows.append(ControllerRow(status, stats, sparkline(points), *trouble))
    counted = set(Controller.objects.counted().values_list("pk", flat=True))
    headline = controllers_headline(
        [row.status for row in rows if row.status.controller.pk in counted],
        troubled={row.status.controller.pk for row in rows if row.is_troubled},
    )
    context = {"fleet": fleet, "period": period, "rows": rows, "headline": headline}
    return render(request, "controllers_app/list.html", context)


def _open_findings_by_controller() -> dict[int, list[Finding]]:
    found: dict[int, list[Finding]] = defaultdict(list)
    for finding in sorted(Finding.objects.open().worst_first(), key=lambda each: each.acknowledged):
        for controller in finding.controllers.all():
            found[controller.pk].append(finding)
    return found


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
    healths = count_by_controller(fleet, controller)[pk]
    context = {
        "headline": objects_headline(healths),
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
