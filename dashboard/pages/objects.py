"""The page of one Kubernetes object: its health, state, findings, children and timeline."""

from django import forms
from django.core.exceptions import BadRequest
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from controllers_app.explain.answers import Explainer
from controllers_app.explain.children import children_of, runs_touching
from controllers_app.explain.kinds import find_kind
from controllers_app.explain.manager_client import ManagerClient
from controllers_app.explain.targets import Target, make_target, resolve_target
from controllers_app.fleet.status import Fleet
from controllers_app.models import AuditEntry, Change, Controller, Finding, Reconcile
from controllers_app.models.findings import about_objects
from controllers_app.pages.cluster_picker import with_cluster_picker
from core_app.cluster_filter import filter_by_cluster
from core_app.pages.serving import view
from core_app.search.records import as_json
from core_app.templatetags.links import object_url
from dashboard.pages import timeline
from dashboard.pages.object_health import health_context, is_among_reasons
from dashboard.pages.object_markdown import object_markdown
from webhooks_app.models import Admission

FINDINGS_SHOWN = 10
WRITERS_SHOWN = 10


class TargetForm(forms.Form):
    api_version = forms.CharField(required=False)
    kind = forms.CharField()
    namespace = forms.CharField(required=False)
    name = forms.CharField()


@view("GET")
@with_cluster_picker
def object_page(request: HttpRequest, cluster: str) -> HttpResponse:
    client = ManagerClient(Fleet(cluster=cluster))
    target = _target(request, client)
    explainer = Explainer(target, client)
    explanations = explainer.explanations()
    shown = max(sum(each.covers_object for each in explanations), 1)
    same_object = Q(namespace=target.namespace, name=target.name)
    covers_target = same_object | Q(namespace__in=["", target.namespace], name="")
    controllers = list(
        filter_by_cluster(Controller.objects.listed(), cluster).filter(target.known_kind.condition)
    )
    events, cursor = timeline.page(
        target.rows_in(Reconcile, cluster),
        Reconcile.objects.filter(pk__in=runs_touching(target, explainer.links)),
        target.rows_in(Admission, cluster),
        target.rows_in(Change, cluster),
        AuditEntry.objects.filter(covers_target, AuditEntry.about(controllers)),
        request.GET.get("cursor", ""),
    )
    findings = filter_by_cluster(Finding.objects.filter(_findings_about(target)), cluster)
    judgement = explainer.judgement()
    worst = list(findings.worst_first()[:FINDINGS_SHOWN])
    repeated = [each for each in worst if is_among_reasons(each, judgement)]
    children = children_of(target, explainer.children(), judgement.children, cluster)
    observation = explainer.observation()
    markdown = object_markdown(
        target,
        judgement,
        explanations[:shown],
        observation,
        cluster=cluster,
        now=client.fleet.now,
        url=request.build_absolute_uri(object_url(target, target, cluster)),
    )
    context = {
        **health_context(judgement, explainer.watched_kinds, children, client.fleet.now),
        "spans_clusters": explainer.spans_clusters,
        "fleet": client.fleet,
        "subject": target,
        "explanations": explanations[:shown],
        "observation": observation,
        "markdown": markdown,
        "others": explanations[shown:],
        "pauses": {p.pause.pk: p for each in explanations for p in each.pauses}.values(),
        "findings": [each for each in worst if each not in repeated],
        "finding_count": findings.count() - len(repeated),
        "reasons_findings": repeated,
        "children": children,
        "writers": [link for link in explainer.links if link.written_at][:WRITERS_SHOWN],
        "events": events,
        "cursor": cursor,
    }
    if explainer.spans_clusters:  # Children and writers belong to one object on one cluster.
        context |= {"children": [], "writers": []}
    return render(request, "dashboard/object/page.html", context)


def _target(request: HttpRequest, client: ManagerClient) -> Target:
    """Identify the object from the query string. With no `api_version`, accept kubectl's names."""
    form = TargetForm(request.GET)
    if not form.is_valid():
        raise BadRequest(f"This address needs the object's {' and '.join(form.errors)}.")
    given = form.cleaned_data
    if given["api_version"]:
        return make_target(**given)
    return resolve_target(find_kind(given["kind"]), given["namespace"], given["name"], client)


def _findings_about(target: Target) -> Q:
    """Return a filter for findings that list the target among their objects or related objects."""
    candidates = Finding.objects.filter(related__icontains=as_json(target.name))
    ids = [
        pk
        for pk, others in candidates.values_list("pk", "related")
        if target in (make_target(**each) for each in others)
    ]
    namesakes = Finding.objects.filter(about_objects([target.namespace], [target.name]))
    wanted = (target.known_kind.group, target.known_kind.kind), f"{target.namespace}/{target.name}"
    ids += [
        finding.pk
        for finding in namesakes.prefetch_related("controllers")
        if any((each.group_kind, each.key) == wanted for each in finding.members)
    ]
    return Q(pk__in=ids)
