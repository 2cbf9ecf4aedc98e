"""The list of deploys, the page of one deploy, and the marks that deploys put on charts."""

from typing import NamedTuple

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse

from controllers_app.fleet.deploy_writes import Written, written_by, written_by_each
from controllers_app.fleet.deploys import Side, before_and_after
from controllers_app.models import Controller, Deploy
from controllers_app.pages.cluster_picker import with_cluster_picker
from controllers_app.pages.deploy_cards import group_rows, health_rows
from controllers_app.pages.deploy_wording import (
    describe_earlier_health,
    describe_health,
    describe_writes,
    is_any_disruptive,
    is_health_worse,
)
from core_app import paging
from core_app.cluster_filter import filter_by_cluster
from core_app.history.rollups import Stats
from core_app.pages.activity import Period
from core_app.pages.charts import Event
from core_app.pages.folding import PAGE_ROWS
from core_app.pages.serving import view
from core_app.times import from_epoch

MARKS_SHOWN = 30
FINDINGS_SHOWN = 10


class Comparison(NamedTuple):
    """A controller's runs before and after a deploy."""

    controller: Controller | None  # None for the total of all controllers.
    before: Stats
    after: Stats

    @property
    def fails_more(self) -> bool:
        return (self.after.error_share or 0) > (self.before.error_share or 0)


class Effect(NamedTuple):
    """How an operator's runs went before and after one deploy."""

    deploy: Deploy
    before: Side
    after: Side
    total: Comparison
    rows: list[Comparison]  # The controller with the most failures after the deploy comes first.


class DeployOutcome(NamedTuple):
    """What one deploy wrote and how its objects' health changed, in sentences."""

    writes: str
    is_disruptive: bool
    health: str
    is_health_worse: bool
    earlier_health: str


def _outcome_of(written: Written) -> DeployOutcome:
    return DeployOutcome(
        describe_writes(written),
        is_any_disruptive(written),
        describe_health(written),
        is_health_worse(written),
        describe_earlier_health(written),
    )


def _effect_of(deploy: Deploy) -> Effect:
    before, after = before_and_after(deploy)
    active = deploy.operator.controllers.filter(
        pk__in=[*before.by_controller, *after.by_controller]
    )
    rows = [Comparison(each, before.of(each.pk), after.of(each.pk)) for each in active]
    rows.sort(key=lambda row: -row.after.failures)
    return Effect(deploy, before, after, Comparison(None, before.stats, after.stats), rows)


def deploy_marks(period: Period, deploys: QuerySet[Deploy]) -> list[Event]:
    """Return chart marks for those of the deploys that fall in the period, oldest first."""
    rows = deploys.filter(at__gte=from_epoch(period.window.start))
    shown = rows.select_related("operator").only(
        "at",
        "revision",
        "previous_revision",
        "is_restart",
        "operator__name",
        "operator__cluster__name",
    )
    return [
        Event(each.at, f"{each.title}\nDeploy of {each}", reverse("deploy", args=[each.pk]))
        for each in shown[:MARKS_SHOWN]
    ][::-1]


@view("GET")
@with_cluster_picker
def deploy_list(request: HttpRequest, cluster: str) -> HttpResponse:
    rows = Deploy.objects.select_related("operator").defer("registry", "figures")
    rows = filter_by_cluster(rows, cluster)
    deploys, cursor = paging.page(rows, request.GET.get("cursor", ""), PAGE_ROWS)
    latest = rows.first()
    written = written_by_each([*deploys, latest] if latest else deploys)
    context = {
        "rows": [(each, _outcome_of(written[each.pk])) for each in deploys],
        "cursor": cursor,
        "effect": latest and _effect_of(latest),
        "outcome": latest and _outcome_of(written[latest.pk]),
    }
    return render(request, "controllers_app/deploys/list.html", context)


@view("GET")
def deploy_detail(request: HttpRequest, pk: int) -> HttpResponse:
    deploy = get_object_or_404(Deploy.objects.select_related("operator"), pk=pk)
    effect, written = _effect_of(deploy), written_by(deploy)
    new_findings = deploy.operator.findings.filter(
        first_seen__gte=effect.after.since, first_seen__lte=effect.after.until
    )
    context = {
        "deploy": deploy,
        "parts": [(part, deploy.changes[part]) for part in ("controllers", "webhooks", "gates")],
        "effect": effect,
        "outcome": _outcome_of(written),
        "written": written,
        "groups": group_rows(deploy, written),
        "has_kopf": deploy.operator.controllers.exclude(handlers=[]).exists(),
        "health_rows": health_rows(written),
        "findings": new_findings.worst_first()[:FINDINGS_SHOWN],
        "finding_count": new_findings.count(),
    }
    return render(request, "controllers_app/deploys/detail.html", context)
