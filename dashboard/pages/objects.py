"""One Kubernetes object: why it is as it is, and all that has been done about it."""

from django import forms
from django.core.exceptions import BadRequest
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from controllers_app.explain.answers import Explainer
from controllers_app.explain.asking import Asker
from controllers_app.explain.family import children_of, runs_touching
from controllers_app.explain.kinds import find_kind
from controllers_app.explain.targets import Target, pick_target, target_of
from controllers_app.fleet.status import Fleet
from controllers_app.models import AuditEntry, Change, Controller, Finding, Reconcile
from controllers_app.models.findings import about_objects
from controllers_app.pages.cluster_picker import with_cluster_picker
from core_app.cluster_filter import filter_by_cluster
from core_app.pages.serving import view
from core_app.search.records import as_json
from dashboard.pages import timeline
from webhooks_app.models import Admission

FINDINGS_SHOWN = 10
WRITERS_SHOWN = 10


class Subject(forms.Form):
    api_version = forms.CharField(required=False)
    kind = forms.CharField()
    namespace = forms.CharField(required=False)
    name = forms.CharField()


@view("GET")
@with_cluster_picker
def object_page(request: HttpRequest, cluster: str) -> HttpResponse:
    asker = Asker(Fleet(cluster=cluster))
    target = _target(request, asker)
    explainer = Explainer(target, asker)
    explanations = explainer.explanations()
    shown = max(sum(each.is_in_reach for each in explanations), 1)
    this = Q(namespace=target.namespace, name=target.name)
    covering = this | Q(namespace__in=["", target.namespace], name="")
    controllers = list(
        filter_by_cluster(Controller.objects.listed(), cluster).filter(target.of.rows)
    )
    events, cursor = timeline.page(
        target.rows_in(Reconcile, cluster),
        Reconcile.objects.filter(pk__in=runs_touching(target, explainer.links)),
        target.rows_in(Admission, cluster),
        target.rows_in(Change, cluster),
        AuditEntry.objects.filter(covering, AuditEntry.about(controllers)),
        request.GET.get("cursor", ""),
    )
    findings = filter_by_cluster(Finding.objects.filter(_about(target)), cluster).worst_first()
    context = {
        "fleet": asker.fleet,
        "subject": target,
        "explanations": explanations[:shown],
        "observation": explainer.observation(),
        "others": explanations[shown:],
        "pauses": {p.pause.pk: p for each in explanations for p in each.pauses}.values(),
        "findings": findings[:FINDINGS_SHOWN],
        "finding_count": findings.count(),
        "children": children_of(target, explainer.children(), cluster),
        "writers": [link for link in explainer.links if link.written_at][:WRITERS_SHOWN],
        "events": events,
        "cursor": cursor,
    }
    if explainer.spans_clusters:  # A family is that of one object.
        context |= {"children": [], "writers": []}
    return render(request, "dashboard/object/page.html", context)


def _target(request: HttpRequest, asker: Asker) -> Target:
    """A link names the object in full. An address that was typed may name it as kubectl would."""
    form = Subject(request.GET)
    if not form.is_valid():
        raise BadRequest(f"This address needs the object's {' and '.join(form.errors)}.")
    given = form.cleaned_data
    if given["api_version"]:
        return target_of(**given)
    return pick_target(find_kind(given["kind"]), given["namespace"], given["name"], asker)


def _about(target: Target) -> Q:
    """Findings that have it among their objects, or name it as a child."""
    naming = Finding.objects.filter(related__icontains=as_json(target.name))
    ids = [
        pk
        for pk, others in naming.values_list("pk", "related")
        if target in (target_of(**each) for each in others)
    ]
    return (target.of.rows & about_objects([target.namespace], [target.name])) | Q(pk__in=ids)
