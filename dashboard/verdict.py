"""Whether anything is wrong, in one sentence, and the problems behind that."""

from collections.abc import Sequence
from typing import NamedTuple

from controllers_app.fleet.managers import ManagerStatus
from controllers_app.fleet.status import ControllerStatus, Fleet
from controllers_app.models import Controller, Finding
from controllers_app.pages import elsewhere, problems
from core_app import scoping
from core_app.cluster_filter import filter_by_cluster
from core_app.pages.looks import SEVERITIES, Problem
from pilothouse.reports.text import counted
from webhooks_app.pages.cluster import Survey, flagged_entries, surveys, unchecked
from webhooks_app.pages.problems import crashing_handlers, unusable_certificates


class Verdict(NamedTuple):
    state: str
    sentence: str


class Assessment(NamedTuple):
    verdict: Verdict
    problems: list[Problem]  # the worst first
    statuses: list[ControllerStatus]
    surveys: list[Survey]
    inspecting: bool  # no operator is run, and only the cluster's webhooks are looked at


def assess(fleet: Fleet) -> Assessment:
    controllers = filter_by_cluster(Controller.objects.listed(), fleet.cluster)
    statuses = [fleet.controller(controller) for controller in controllers]
    clusters = surveys(fleet)
    found = [
        *problems.staleness(fleet),
        *problems.of_managers(fleet),
        *problems.of_clusters(fleet.cluster),
        *problems.of_findings(fleet),
        *flagged_entries(clusters),
        *unusable_certificates(fleet),
        *crashing_handlers(fleet.cluster),
        *problems.of_controllers(fleet, statuses),
        *problems.of_failures(statuses),
        *elsewhere.of_observed(fleet),
        *elsewhere.of_scrapes(fleet, statuses),
        *problems.of_conflicts(fleet),
        *problems.of_pauses(fleet.pauses),
    ]
    found.sort(key=lambda problem: SEVERITIES.index(problem.severity))
    sees_cluster = bool(clusters) and not scoping.allowed_operators().is_limited
    inspecting = sees_cluster and not any(map(_has_operator, fleet.managers))
    verdict = _verdict(
        fleet,
        _inspected(clusters) if inspecting else _working(statuses, fleet),
        found,
        unchecked(clusters),
    )
    if inspecting and verdict.state == "ok" and clusters[0].report["state"] != "listed":
        verdict = Verdict("unknown", f"{_inspected(clusters)}.")
    elif inspecting and verdict.state == "ok" and unchecked(clusters):
        verdict = verdict._replace(state="unknown")
    if count := filter_by_cluster(Finding.objects.acknowledged(), fleet.cluster).count():
        noted = f"{counted(count, 'open finding')} {'is' if count == 1 else 'are'} acknowledged."
        verdict = verdict._replace(sentence=f"{verdict.sentence} {noted}")
    return Assessment(verdict, found, statuses, clusters, inspecting)


def _has_operator(status: ManagerStatus) -> bool:
    snapshot = status.snapshot
    if snapshot is None:
        return False
    parts = "controllers", "webhooks", "runnables", "observed", "scrapes"
    return any(map(snapshot.get, parts))


def _verdict(fleet: Fleet, working: str, found: list[Problem], unseen: str) -> Verdict:
    if absence := problems.absence(fleet):
        return Verdict("warning", f"{absence}.")
    if doubts := problems.staleness(fleet):
        return Verdict(found[0].severity, f"{doubts[0].title}: this page may be out of date.")
    if not (fleet.scrapes or any(status.snapshot for status in fleet.managers)):
        return Verdict("waiting", "Waiting for the manager's first report.")
    if not found and unseen:
        return Verdict("ok", f"{working}, and no problem was found. {unseen}")
    if not found:
        return Verdict("ok", f"{working}, and nothing needs attention.")
    need = "needs" if len(found) == 1 else "need"
    return Verdict(
        found[0].severity, f"{working}; {counted(len(found), 'problem')} {need} attention."
    )


def _working(statuses: Sequence[ControllerStatus], fleet: Fleet) -> str:
    """Of an operator that runs elsewhere, we know only that we can see it."""
    kinds = {(e["api_version"], e["kind"]) for _, e in fleet.observed if e["state"] == "watching"}
    read = sum(scrape.reading["state"] == "running" for scrape in fleet.scrapes)
    hosted = [each for each in statuses if not each.controller.scraped]
    parts = [
        *([_running(hosted)] if hosted or not (fleet.observed or fleet.scrapes) else []),
        *([_are(len(kinds), "kind", "observed")] if fleet.observed else []),
        *([_are(read, "operator", "scraped")] if fleet.scrapes else []),
    ]
    return ", ".join(parts)


def _are(count: int, noun: str, state: str) -> str:
    return f"{counted(count, noun)} {'is' if count == 1 else 'are'} {state}"


def _running(statuses: Sequence[ControllerStatus]) -> str:
    current = [s for s in statuses if s.state not in ("removed", "refused")]
    running = sum(s.state == "running" and s.pause_state in (None, "partial") for s in current)
    if not current:
        return "No controller is registered"
    if len(current) == 1:
        return f"The controller is {'running' if running else 'not running'}"
    if running == len(current):
        return f"All {running} controllers are running"
    return f"{running} of {len(current)} controllers {'is' if running == 1 else 'are'} running"


def _inspected(clusters: Sequence[Survey]) -> str:
    if clusters[0].report["state"] != "listed":
        return "The cluster's webhooks have not been listed"
    return f"The cluster has {counted(sum(cluster.total for cluster in clusters), 'webhook')}"
