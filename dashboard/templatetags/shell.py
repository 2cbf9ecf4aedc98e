"""The `shell` tag, which supplies what every page shows: the tabs and the staleness warnings."""

from collections.abc import Container
from typing import NamedTuple

from django import template

from controllers_app.fleet.status import Fleet, request_fleet
from controllers_app.models import Conflict, Controller, Finding, Operator
from controllers_app.models.managers import clusters
from controllers_app.pages.staleness import no_manager_title, staleness
from core_app import scoping
from core_app.cluster_filter import filter_by_cluster
from core_app.pages.states import Banner
from dashboard.checks.middleware import outage_of
from webhooks_app.models import Webhook

register = template.Library()


class Tab(NamedTuple):
    route: str
    key: str  # The keyboard shortcut, pressed after `g`.
    total: int = 0
    tone: str = ""


class Shell(NamedTuple):
    tabs: list[Tab]
    section: str  # The route of the active tab.
    warnings: list[Banner]
    operators: int
    only: list[str]  # The operators that the user's grants cover. Empty if the user sees all.
    has_clusters: bool  # Whether the user sees two or more clusters.


@register.simple_tag(takes_context=True)
def shell(context: template.Context) -> Shell:
    picker = getattr(context["request"], "picker", None)
    cluster = picker.chosen if picker else ""
    fleet = context.get("fleet") or (Fleet(cluster=cluster) if cluster else request_fleet())
    conflicts = list(
        filter_by_cluster(Conflict.objects.values_list("severity", flat=True), cluster)
    )
    findings = Finding.objects.unacknowledged().only("severity", "last_seen", "resolved_at")
    findings = findings.on_cluster(cluster)
    confirmed = {finding.severity for finding in findings if not finding.is_stale()}
    tabs = [
        Tab("overview", "o"),
        Tab("findings", "f", len(findings), _worst_tone(confirmed)),
        Tab("controllers", "c", filter_by_cluster(Controller.objects.counted(), cluster).count()),
        Tab("objects", "b"),
        Tab("webhooks", "w", filter_by_cluster(Webhook.objects.listed(), cluster).count()),
        Tab("conflicts", "x", len(conflicts), _worst_tone(conflicts)),
        Tab("history", "h"),
        Tab("deploys", "d"),
        Tab("audit", "a"),
    ]
    operators = Operator.objects.count()
    warnings = staleness(fleet)
    if operators and (title := no_manager_title(fleet)):
        detail = "This is what was last reported. Start one with “pilothouse run”."
        warnings = [Banner("warning", title, detail)]
    if outage := outage_of(context["request"]):
        warnings = [Banner("error", "Nothing new can be stored", outage)]
    section = context["request"].path.split("/")[1] or "overview"
    section = {"object": "objects", "find": "objects"}.get(section, section)
    only = sorted(scoping.visible_operators().names or ())
    return Shell(tabs, section, warnings, operators, only, bool(clusters().names))


def _worst_tone(severities: Container[str]) -> str:
    return next((f"tone-{name}" for name in ("error", "warning") if name in severities), "")
