"""The history of reconciles and of observed changes, and the page of one reconcile."""

from datetime import datetime, timedelta

from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone

from controllers_app.fleet.gaps import gaps
from controllers_app.models import Change, Controller, Deploy, Manager, ObservedKind, Reconcile
from controllers_app.pages.cluster_picker import with_cluster_picker
from controllers_app.pages.run_markdown import run_markdown
from controllers_app.search.changes import CHANGE_SEARCH
from controllers_app.search.reconciles import RECONCILE_SEARCH
from core_app import paging, permissions
from core_app.cluster_filter import filter_by_cluster
from core_app.pages.folding import Folding
from core_app.pages.formats import exact
from core_app.pages.searching import HistoryPage
from core_app.pages.serving import view
from core_app.pages.states import Banner
from pilothouse.reports.records import FAILURES
from pilothouse.reports.text import counted

NEIGHBOURS = 4  # A run's page lists this many earlier runs, and this many later ones.
GAPS_SHOWN_FOR = timedelta(days=1)
MOST_GAPS = 3  # Any further gaps share one warning.

RECONCILES = Folding(FAILURES, deferred=("logs", "traceback"))
_RECONCILES_PAGE = HistoryPage(
    "controllers_app/history/reconciles.html",
    RECONCILE_SEARCH,
    RECONCILES,
    "controller",
    owners=lambda: Controller.objects.values_list("pk", "name"),
    result_field="result",
    results=Reconcile.RESULTS,
    has_deploys=Deploy.objects.exists,
)

CHANGES = Folding(failures=())
_CHANGES_PAGE = HistoryPage(
    "controllers_app/history/changes.html",
    CHANGE_SEARCH,
    CHANGES,
    "kind",
    owners=lambda: ObservedKind.objects.values_list("pk", "kind"),
    result_field="type",
    results=Change.Type.values,
    has_deploys=Deploy.objects.exists,
)


@view("GET")
@with_cluster_picker
def history(request: HttpRequest, cluster: str) -> HttpResponse:
    return _RECONCILES_PAGE.respond(request, cluster, history_gaps)


@view("GET")
@with_cluster_picker
def change_history(request: HttpRequest, cluster: str) -> HttpResponse:
    return _CHANGES_PAGE.respond(request, cluster, history_gaps)


@view("GET")
def reconcile_detail(request: HttpRequest, pk: int) -> HttpResponse:
    run = get_object_or_404(Reconcile.objects.select_related("controller__operator"), pk=pk)
    same_object = Reconcile.objects.filter(
        controller=run.controller, namespace=run.namespace, name=run.name
    ).defer("logs", "traceback", "writes", *Reconcile.SEARCHED.columns)
    later = same_object.filter(
        Q(started_at__gte=run.started_at), ~Q(started_at=run.started_at, pk__lte=run.pk)
    )
    after = list(later.reverse()[:NEIGHBOURS])
    before = list(paging.after(same_object, paging.cursor_of(run))[:NEIGHBOURS])
    start = run.started_at.timestamp()
    may_read_logs = request.user.has_perm(permissions.READ_LOGS, run)
    url = request.build_absolute_uri(request.path)
    context = {
        "run": run,
        "neighbours": [*reversed(after), run, *before],
        "next_run": after[0] if after else None,
        "previous_run": before[0] if before else None,
        "may_read_logs": may_read_logs,
        "latest_run": same_object.first() if after else None,
        "markdown": run_markdown(run, url, with_logs=may_read_logs),
        "logs": [(max(0, line["at"] - start) * 1000, line) for line in run.logs],
    }
    return render(request, "controllers_app/history/reconcile.html", context)


def history_gaps(cluster: str, oldest: datetime | None, newest: datetime | None) -> list[Banner]:
    """Return warnings about records that were lost in the page's period, or in the last day.

    `oldest` and `newest` are the times of the page's oldest and newest record.
    """
    now = timezone.now()
    lately = now - GAPS_SHOWN_FOR
    found = gaps(filter_by_cluster(Manager.objects.all(), cluster), min(lately, oldest or now), now)
    on_page = [
        gap for gap in found if oldest and newest and oldest <= gap.end and gap.start <= newest
    ]
    shown = on_page + [gap for gap in found if gap.end > lately and gap not in on_page]
    problems = [
        Banner("warning", "History gap", gap.message, operator=str(gap.operator))
        for gap in shown[:MOST_GAPS]
    ]
    if rest := shown[MOST_GAPS:]:
        start, end = min(gap.start for gap in rest), max(gap.end for gap in rest)
        detail = f"Records may also be missing between {exact(start)} and {exact(end)}."
        problems.append(Banner("warning", counted(len(rest), "more gap"), detail))
    return problems
