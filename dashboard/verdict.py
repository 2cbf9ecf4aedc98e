"""The verdict: one sentence that says whether anything is wrong, and the problems behind it."""

from collections.abc import Sequence
from typing import NamedTuple

from django.db.models import Count

from controllers_app.fleet.managers import ManagerStatus
from controllers_app.fleet.object_health import ObjectHealth
from controllers_app.fleet.status import ControllerStatus, Fleet
from controllers_app.models import Controller, Finding, TrackedObject
from controllers_app.pages import external_problems, problems
from core_app import scoping
from core_app.cluster_filter import filter_by_cluster
from core_app.pages.states import SEVERITIES, Problem
from pilothouse.reports.health import WORST_FIRST, Health
from pilothouse.reports.text import counted
from webhooks_app.pages.cluster_webhooks import (
    WebhookListing,
    flagged_entries,
    unchecked,
    webhook_listings,
)
from webhooks_app.pages.problems import crashing_handlers, unusable_certificates


class Verdict(NamedTuple):
    state: str
    sentence: str


class Assessment(NamedTuple):
    verdict: Verdict
    problems: list[Problem]  # The most severe comes first.
    statuses: list[ControllerStatus]
    listings: list[WebhookListing]
    healths: dict[Health, int]  # The number of objects with each health, the worst first.
    inspecting: bool  # True if the managers run no operator, and only check the cluster's webhooks.


def assess(fleet: Fleet) -> Assessment:
    """Collect every problem on the fleet's cluster, and sum them up in a verdict."""
    controllers = filter_by_cluster(Controller.objects.listed(), fleet.cluster)
    statuses = [fleet.controller(controller) for controller in controllers]
    listings = webhook_listings(fleet)
    found = [
        *problems.staleness(fleet),
        *problems.of_managers(fleet),
        *problems.of_clusters(fleet.cluster),
        *problems.of_findings(fleet),
        *flagged_entries(listings),
        *unusable_certificates(fleet),
        *crashing_handlers(fleet.cluster),
        *problems.of_controllers(fleet, statuses),
        *problems.of_failures(statuses),
        *external_problems.of_observed(fleet),
        *external_problems.of_scrapes(fleet, statuses),
        *problems.of_conflicts(fleet),
        *problems.of_pauses(fleet.pauses),
    ]
    found.sort(key=lambda problem: SEVERITIES.index(problem.severity))
    sees_cluster = bool(listings) and not scoping.allowed_operators().is_limited
    inspecting = sees_cluster and not any(map(_runs_operator, fleet.managers))
    healths = _count_by_health(fleet)
    acknowledged = filter_by_cluster(Finding.objects.acknowledged(), fleet.cluster).count()
    verdict = _verdict(
        fleet,
        _webhooks_summary(listings) if inspecting else _summary(statuses, fleet),
        found,
        unchecked(listings),
        _degraded_note(healths.get("degraded", 0), acknowledged),
    )
    if inspecting and verdict.state == "ok" and listings[0].report["state"] != "listed":
        verdict = Verdict("unknown", f"{_webhooks_summary(listings)}.")
    elif inspecting and verdict.state == "ok" and unchecked(listings):
        verdict = verdict._replace(state="unknown")
    if acknowledged:
        note = _are(acknowledged, "open finding", "acknowledged")
        verdict = verdict._replace(sentence=f"{verdict.sentence} {note}.")
    return Assessment(verdict, found, statuses, listings, healths, inspecting)


def _count_by_health(fleet: Fleet) -> dict[Health, int]:
    rows = filter_by_cluster(TrackedObject.objects.current().present(), fleet.cluster)
    groups = ObjectHealth(fleet).annotate(rows).values_list("shown_health").annotate(Count("id"))
    return {WORST_FIRST[rank]: count for rank, count in sorted(groups.order_by())}


def _degraded_note(degraded: int, acknowledged: int) -> str:
    """Describe the degraded objects for a verdict that has no problem to list."""
    if not degraded:
        return ""
    note = f"{_are(degraded, 'object', 'degraded')}."
    # An acknowledged finding may already cover them, and then no other will open.
    return note if acknowledged else f"{note} If that lasts, it becomes a finding."


def _runs_operator(status: ManagerStatus) -> bool:
    snapshot = status.snapshot
    if snapshot is None:
        return False
    parts = "controllers", "webhooks", "runnables", "observed", "scrapes"
    return any(map(snapshot.get, parts))


def _verdict(
    fleet: Fleet, summary: str, found: list[Problem], unchecked_note: str, degraded_note: str
) -> Verdict:
    if no_manager := problems.no_manager_title(fleet):
        return Verdict("warning", f"{no_manager}.")
    if stale := problems.staleness(fleet):
        return Verdict(found[0].severity, f"{stale[0].title}: this page may be out of date.")
    if not (fleet.scrapes or any(status.snapshot for status in fleet.managers)):
        return Verdict("waiting", "Waiting for the manager's first report.")
    if not found and degraded_note:
        return Verdict("ok", f"{summary}, but {degraded_note} {unchecked_note}".rstrip())
    if not found and unchecked_note:
        return Verdict("ok", f"{summary}, and no problem was found. {unchecked_note}")
    if not found:
        return Verdict("ok", f"{summary}, and nothing needs attention.")
    need = "needs" if len(found) == 1 else "need"
    return Verdict(
        found[0].severity, f"{summary}; {counted(len(found), 'problem')} {need} attention."
    )


def _summary(statuses: Sequence[ControllerStatus], fleet: Fleet) -> str:
    """Say what is working. An external operator is only said to be observed or scraped."""
    hosted = [each for each in statuses if not each.controller.scraped]
    parts = []
    if hosted or not (fleet.observed or fleet.scrapes):
        parts.append(_controllers_summary(hosted))
    if fleet.observed:
        watched = (each for _, each in fleet.observed if each["state"] == "watching")
        kinds = {(each["api_version"], each["kind"]) for each in watched}
        parts.append(_are(len(kinds), "kind", "observed"))
    if fleet.scrapes:
        scraped = sum(scrape.reading["state"] == "running" for scrape in fleet.scrapes)
        parts.append(_are(scraped, "operator", "scraped"))
    return ", ".join(parts)


def _are(count: int, noun: str, state: str) -> str:
    return f"{counted(count, noun)} {'is' if count == 1 else 'are'} {state}"


def _controllers_summary(statuses: Sequence[ControllerStatus]) -> str:
    current = [s for s in statuses if s.state not in ("removed", "refused")]
    running = sum(s.state == "running" and s.pause_state in (None, "partial") for s in current)
    if not current:
        return "No controller is registered"
    if len(current) == 1:
        return f"The controller is {'running' if running else 'not running'}"
    if running == len(current):
        return f"All {running} controllers are running"
    return f"{running} of {len(current)} controllers {'is' if running == 1 else 'are'} running"


def _webhooks_summary(listings: Sequence[WebhookListing]) -> str:
    if listings[0].report["state"] != "listed":
        return "The cluster's webhooks have not been listed"
    return f"The cluster has {counted(sum(each.total for each in listings), 'webhook')}"
