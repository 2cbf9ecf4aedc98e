"""The list of findings, and the page of one finding."""

from collections import Counter

from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render

from controllers_app.finding_codes import CODES, WITH_RUNS
from controllers_app.fleet.status import Fleet
from controllers_app.models import Finding, Operator, Pause, Reconcile
from controllers_app.models.findings import OBJECT_COLUMNS
from controllers_app.pages.cluster_picker import with_cluster_picker
from controllers_app.pages.history import RECONCILES
from controllers_app.search.reconciles import RECONCILE_SEARCH, runs_query
from core_app import paging, scoping
from core_app.pages import markdown
from core_app.pages.folding import PAGE_ROWS, Folded
from core_app.pages.formats import exact
from core_app.pages.serving import choice_parameter, view
from core_app.search.query import Query
from pilothouse.reports.text import object_key

RUNS_SHOWN = 8
OBJECTS_SHOWN = 100
OBJECTS_COPIED = 10
CONTROLLERS_SHOWN = 5  # A finding's page has buttons for at most this many controllers.


@view("GET")
@with_cluster_picker
def finding_list(request: HttpRequest, cluster: str) -> HttpResponse:
    code = choice_parameter(request, "code", CODES)
    findings = Finding.objects.on_cluster(cluster)
    if operator := request.GET.get("operator", ""):
        if operator not in Operator.objects.values_list("name", flat=True):
            raise BadRequest(f"There is no operator named {operator!r}.")
        findings = findings.filter(operator__name=operator)
    current = findings.open().by_urgency()
    counts = Counter(finding.code for finding in current)
    chosen = [finding for finding in current if code in ("", finding.code)]
    past = findings.resolved().with_owners().defer(*OBJECT_COLUMNS)
    resolved, cursor = paging.page(
        past.filter(code=code) if code else past, request.GET.get("cursor", ""), PAGE_ROWS
    )
    context = {
        "code": code,
        "operator": operator,
        "chosen": CODES.get(code),
        "codes": [(c, about, counts[c]) for c, about in CODES.items() if counts[c] or c == code],
        "total": counts.total(),
        "current": [finding for finding in chosen if not finding.acknowledged],
        "acknowledged": [finding for finding in chosen if finding.acknowledged],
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
    controllers = list(finding.controllers.all()) if finding.code in WITH_RUNS else []
    kinds = dict.fromkeys((each["kind"], each["api_version"]) for each in objects)
    # If the finding has one object, and its controllers reconcile that kind, the buttons act on
    # that object alone.
    is_one_object = len(objects) == 1 and all(each.kind == finding.kind for each in controllers)
    context = {
        "fleet": fleet,
        "finding": finding,
        "about": CODES.get(finding.code),
        "objects": objects[:OBJECTS_SHOWN],
        "kinds": list(kinds or [(finding.kind, finding.api_version)]),
        "pauses": [fleet.pause(pause) for pause in pauses],
        "controllers": [fleet.controller(each) for each in controllers[:CONTROLLERS_SHOWN]],
        "only_object": objects[0] if is_one_object else None,
        "runs_query": query,
        "page": _latest_runs(query) if query else None,
        "markdown": _as_markdown(finding, request.build_absolute_uri(request.path)),
    }
    return render(request, "controllers_app/findings/detail.html", context)


def _latest_runs(query: Query) -> Folded[Reconcile]:
    condition = RECONCILE_SEARCH.condition(query, logs=scoping.NO_OPERATORS)
    return RECONCILES.page(Reconcile.objects.filter(condition), size=RUNS_SHOWN)


def _as_markdown(finding: Finding, url: str) -> str:
    """Describe the finding for a chat or a ticket.

    A stack trace is left out, because some of the readers may not be allowed to see it.
    """
    keys = [
        markdown.text(each["kind"], markdown.code(object_key(each["namespace"], each["name"])))
        for each in finding.identities[:OBJECTS_COPIED]
    ]
    if keys and finding.count > len(keys):
        keys.append(markdown.text(f"and {finding.count - len(keys):,} more"))
    ended = "Closed" if finding.abandoned else "Resolved"
    facts = {
        "Severity": finding.severity,
        "Code": markdown.code(finding.code),
        "Operator": markdown.code(finding.operator_name),
        "Cluster": markdown.code(finding.cluster_label),
        "Since": exact(finding.open_since),
        "Unconfirmed since": exact(finding.last_seen) if finding.is_stale() else None,
        ended: exact(finding.resolved_at) if finding.resolved else None,
        "Acknowledged by": finding.acknowledged_by if finding.acknowledged else None,
    }
    return markdown.document(
        markdown.heading(finding.title),
        markdown.facts(facts),
        markdown.block(finding.message),
        markdown.section("Objects", markdown.bullets(keys)),
        markdown.section(
            "How to fix it",
            finding.fix,
            markdown.block("" if finding.snippet_is_stack else finding.snippet),
        ),
        markdown.link("Open in Pilothouse", url),
    )
