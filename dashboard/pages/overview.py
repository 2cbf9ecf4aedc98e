"""The overview page: the verdict, the problems behind it, and charts of activity."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from controllers_app.fleet.status import Fleet
from controllers_app.models import Change, Deploy, Reconcile
from controllers_app.models.history import RECONCILE_ROLLUPS
from controllers_app.pages.cluster_picker import with_cluster_picker
from controllers_app.pages.deploys import deploy_marks
from controllers_app.pages.history import CHANGES, RECONCILES
from core_app import scoping
from core_app.cluster_filter import filter_by_cluster
from core_app.pages.activity import activity, chosen_period, combined
from core_app.pages.serving import view
from dashboard.checks.middleware import outage_of
from dashboard.notifications.models import ReceiverStatus
from dashboard.verdict import assess
from webhooks_app.models import ADMISSION_ROLLUPS

LATEST_ROWS = 8


@view("GET")
@with_cluster_picker
def overview(request: HttpRequest, cluster: str) -> HttpResponse:
    fleet, period = Fleet(cluster=cluster), chosen_period(request)
    assessment = assess(fleet, outage_of(request))
    reports = [status.report for status in fleet.statuses if status.report]
    hosted = [status for status in fleet.statuses if not status.controller.scraped]
    queues_are_known = reports and not any(each.stale or each.alive is None for each in hosted)
    watches_others = bool(fleet.observed or fleet.scrapes)
    marks = deploy_marks(period, filter_by_cluster(Deploy.objects.all(), cluster))
    runs = filter_by_cluster(Reconcile.objects.all(), cluster)
    changes = filter_by_cluster(Change.objects.all(), cluster)
    context = {
        **assessment._asdict(),
        "fleet": fleet,
        "receivers": _receivers(),
        "period": period,
        "activity": activity(
            RECONCILE_ROLLUPS.series(period.window, cluster=cluster), period, marks
        ),
        "admissions": combined(ADMISSION_ROLLUPS.series(period.window, cluster=cluster)),
        "queued": sum(report["queue_depth"] for report in reports) if queues_are_known else None,
        "only_external": watches_others and not hosted,
        "changes": CHANGES.page(changes, size=LATEST_ROWS) if fleet.observed else None,
        "page": RECONCILES.page(runs, size=LATEST_ROWS),
    }
    return render(request, "dashboard/overview/page.html", context)


def _receivers() -> list[ReceiverStatus] | None:
    """Return the receivers of notifications, or None if the user may not see them."""
    if scoping.visible_operators().is_limited:
        return None
    return list(ReceiverStatus.objects.in_use())
