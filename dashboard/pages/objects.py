"""One Kubernetes object: all that controllers, webhooks and people have done about it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from django import forms
from django.core.exceptions import BadRequest
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from controllers_app.fleet.status import ControllerStatus, Fleet, PauseStatus
from controllers_app.models import AuditEntry, Controller, Finding, Reconcile
from controllers_app.models.findings import about_objects
from core_app.pages.serving import view
from dashboard.pages import timeline
from pilothouse.reports.snapshot import FailingKey, ObjectKey, RunningKey, WaitingKey
from webhooks_app.models import Admission

Key = TypeVar("Key", bound=ObjectKey)

FINDINGS_SHOWN = 10


class Subject(forms.Form):
    api_version = forms.CharField()
    kind = forms.CharField()
    namespace = forms.CharField(required=False)
    name = forms.CharField()


@dataclass(frozen=True)
class Standing:
    """Where the object stands with one controller."""

    status: ControllerStatus
    pauses: list[PauseStatus]
    running: RunningKey | None
    waiting: WaitingKey | None
    failing: FailingKey | None


@view("GET")
def object_timeline(request: HttpRequest) -> HttpResponse:
    form = Subject(request.GET)
    if not form.is_valid():
        raise BadRequest(f"This address needs the object's {' and '.join(form.errors)}.")
    subject = form.cleaned_data
    namespace, name = subject["namespace"], subject["name"]
    of_kind = _any_version(subject["api_version"]) & Q(kind=subject["kind"])
    this = Q(namespace=namespace, name=name)

    fleet = Fleet()
    controllers = [row for row in Controller.objects.listed().filter(of_kind) if not row.refused]
    standings = [_standing(fleet.controller(row), namespace, name) for row in controllers]
    covering = this | Q(namespace__in=["", namespace], name="")
    events, cursor = timeline.page(
        Reconcile.objects.filter(of_kind, this),
        Admission.objects.filter(of_kind, this),
        AuditEntry.objects.filter(covering, controller__in=controllers),
        request.GET.get("cursor", ""),
    )
    findings = Finding.objects.filter(of_kind, about_objects([namespace], [name])).worst_first()
    context = {
        "fleet": fleet,
        "subject": subject,
        "findings": findings[:FINDINGS_SHOWN],
        "standings": standings,
        "events": events,
        "cursor": cursor,
        "finding_count": findings.count(),
    }
    return render(request, "dashboard/object.html", context)


def _any_version(api_version: str) -> Q:
    """Match every version of the API group, since they all show the same objects."""
    group, slash, _ = api_version.partition("/")
    return Q(api_version__startswith=f"{group}/") if slash else Q(api_version=api_version)


def _standing(status: ControllerStatus, namespace: str, name: str) -> Standing:
    def among(keys: Iterable[Key]) -> Key | None:
        return next((k for k in keys if (k["namespace"], k["name"]) == (namespace, name)), None)

    pauses = [one for one in status.pauses if one.pause.covers(namespace, name)]
    if not (report := status.report):
        return Standing(status, pauses, None, None, None)
    return Standing(
        status, pauses, among(report["running"]), among(report["waiting"]), among(report["failing"])
    )
