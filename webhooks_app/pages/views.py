"""The list of webhooks, and the history of admissions."""

from dataclasses import dataclass

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from controllers_app.finding_codes import ABOUT_WEBHOOKS
from controllers_app.fleet.managers import ManagerStatus
from controllers_app.fleet.status import Fleet
from controllers_app.models import Deploy, Finding
from controllers_app.pages.cluster_picker import with_cluster_picker
from controllers_app.pages.deploys import deploy_marks
from controllers_app.pages.history import history_gaps
from core_app.cluster_filter import filter_by_cluster
from core_app.history.rollups import Stats
from core_app.pages.activity import SPARKLINE_POINTS, activity, chosen_period, combined, sparkline
from core_app.pages.charts import Chart
from core_app.pages.folding import RECENT_ROWS, Folding
from core_app.pages.searching import HistoryPage
from core_app.pages.serving import view
from webhooks_app.models import ADMISSION_ROLLUPS, Admission, Webhook
from webhooks_app.pages.callers import Entry, callers_of, without_callers
from webhooks_app.pages.cluster_webhooks import webhook_listings
from webhooks_app.search import ADMISSION_SEARCH

ADMISSIONS = Folding(failures=set(ADMISSION_ROLLUPS.failures))
_PAGE = HistoryPage(
    "webhooks_app/admissions.html",
    ADMISSION_SEARCH,
    ADMISSIONS,
    "path",
    owners=lambda: Webhook.objects.values_list("pk", "path"),
    result_field="outcome",
    results=Admission.Outcome.values,
    has_deploys=Deploy.objects.exists,
)


@dataclass(frozen=True)
class WebhookRow:
    webhook: Webhook
    manager: ManagerStatus | None
    stats: Stats
    sparkline: Chart
    has_drifted: bool
    has_silent_manager: bool
    callers: list[Entry]  # The entries of the cluster's configurations that call this path.

    @property
    def faults(self) -> int:
        """The number of calls in which a handler crashed or timed out."""
        return self.stats.failures - self.stats.counts["denied"]

    @property
    def state(self) -> str:
        if self.manager is None:
            return "unknown" if self.has_silent_manager else "offline"
        return "serving" if self.manager.state == "live" else "unknown"


@view("GET")
@with_cluster_picker
def webhook_list(request: HttpRequest, cluster: str) -> HttpResponse:
    fleet, period = Fleet(cluster=cluster), chosen_period(request)
    series = ADMISSION_ROLLUPS.series_by_owner(period.window, points=SPARKLINE_POINTS)
    about_webhooks = Q(code__in=ABOUT_WEBHOOKS) | ~Q(webhook="")
    findings = Finding.objects.open().on_cluster(cluster).filter(about_webhooks).worst_first()
    drifted = {(f.operator_id, f.webhook) for f in findings if f.code == "webhook-drift"}
    listed = Webhook.objects.listed().order_by("operator__name", "operator__cluster", "path")
    listed = filter_by_cluster(listed, cluster)
    rows = [
        WebhookRow(
            row,
            fleet.main_manager(row.operator_id),
            combined(series[row.pk]),
            sparkline(series[row.pk]),
            has_drifted=(row.operator_id, row.path) in drifted,
            has_silent_manager=bool(fleet.managers_of(row.operator_id)),
            callers=callers_of(row, fleet),
        )
        for row in listed
        if not row.scraped
    ]
    marks = deploy_marks(period, filter_by_cluster(Deploy.objects.all(), cluster))
    admissions = filter_by_cluster(Admission.objects.all(), cluster)
    context = {
        "fleet": fleet,
        "period": period,
        "rows": rows,
        "faulty": sorted((row for row in rows if row.faults), key=lambda row: -row.faults),
        "scraped": [(row, row.figures(fleet)) for row in listed if row.scraped],
        "findings": findings,
        "listings": without_callers(
            webhook_listings(fleet), [(row.webhook, row.callers) for row in rows]
        ),
        "activity": activity(
            ADMISSION_ROLLUPS.series(period.window, cluster=cluster), period, marks
        ),
        "page": ADMISSIONS.page(admissions, size=RECENT_ROWS),
    }
    return render(request, "webhooks_app/list.html", context)


@view("GET")
@with_cluster_picker
def admission_history(request: HttpRequest, cluster: str) -> HttpResponse:
    return _PAGE.respond(request, cluster, history_gaps)
