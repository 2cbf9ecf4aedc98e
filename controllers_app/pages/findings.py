"""The list of findings, and the page of one finding."""

from collections import Counter

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from controllers_app.finding_codes import CODES
from controllers_app.fleet.status import Fleet
from controllers_app.models import Finding, Pause, Reconcile
from controllers_app.models.findings import OBJECT_COLUMNS
from controllers_app.pages.cluster_picker import with_cluster_picker
from controllers_app.pages.history import RECONCILES
from controllers_app.search.reconciles import RECONCILE_SEARCH, runs_query
from core_app import paging, scoping
from core_app.pages.folding import PAGE_ROWS, Folded
from core_app.pages.serving import choice_parameter, view
from core_app.search.query import Query

RUNS_SHOWN = 8
OBJECTS_SHOWN = 100


@view("GET")
@with_cluster_picker
def finding_list(request: HttpRequest, cluster: str) -> HttpResponse:
    code = choice_parameter(request, "code", CODES)
    findings = Finding.objects.on_cluster(cluster)
    current = findings.open().worst_first()
    counts = Counter(finding.code for finding in current)
    past = findings.resolved().with_owners().defer(*OBJECT_COLUMNS)
    resolved, cursor = paging.page(
        past.filter(code=code) if code else past, request.GET.get("cursor", ""), PAGE_ROWS
    )
    context = {
        "code": code,
        "chosen": CODES.get(code),
        "codes": [(name, about, counts[name]) for name, about in CODES.items()],
        "total": counts.total(),
        "current": sorted(
            (f for f in current if code in ("", f.code)), key=lambda f: f.acknowledged
        ),
        "resolved": resolved,
        "cursor": cursor,
    }
    return render(request, "controllers_app/findings/list.html", context)


@view("GET")
def finding_detail(request: HttpRequest, pk: int) -> HttpResponse:
    finding = get_object_or_404(Finding.objects.with_owners(), pk=pk)
    fleet, query = Fleet(), runs_query(finding)
    pauses = Pause.objects.filter(pk__in=finding.pauses).select_related("controller__operator")
    objects = finding.identities
    kinds = dict.fromkeys((each["kind"], each["api_version"]) for each in objects)
    context = {
        "fleet": fleet,
        "finding": finding,
        "objects": objects[:OBJECTS_SHOWN],
        "kinds": list(kinds or [(finding.kind, finding.api_version)]),
        "pauses": [fleet.pause(pause) for pause in pauses],
        "runs_query": query,
        "page": _latest_runs(query) if query else None,
    }
    return render(request, "controllers_app/findings/detail.html", context)


def _latest_runs(query: Query) -> Folded[Reconcile]:
    condition = RECONCILE_SEARCH.condition(query, logs=scoping.NO_OPERATORS)
    return RECONCILES.page(Reconcile.objects.filter(condition), size=RUNS_SHOWN)
