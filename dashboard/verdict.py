"""The verdict: a few words that say whether anything is wrong, and the findings behind them."""

from collections.abc import Sequence
from typing import NamedTuple

from controllers_app.finding_codes import OUTAGES
from controllers_app.fleet.object_counts import count_by_health
from controllers_app.fleet.status import ControllerStatus, Fleet
from controllers_app.models import Finding
from controllers_app.pages.staleness import no_manager_title, staleness
from core_app.pages.formats import span
from pilothouse.reports.health import Health
from pilothouse.reports.text import counted
from webhooks_app.pages.cluster_webhooks import (
    WebhookListing,
    is_inspecting,
    unchecked,
    webhook_listings,
)


class Verdict(NamedTuple):
    state: str
    headline: str
    note: str = ""

    @property
    def sentence(self) -> str:
        return f"{self.headline} {self.note}".rstrip()


class Assessment(NamedTuple):
    verdict: Verdict
    problems: list[Finding]  # The open findings that are not acknowledged, the worst first.
    listings: list[WebhookListing]
    healths: dict[Health, int]  # The number of objects with each health, the worst first.
    inspecting: bool  # True if the managers run no operator, and only check the cluster's webhooks.


def assess(fleet: Fleet, outage: str = "") -> Assessment:
    """Return the verdict on the fleet's cluster, with the findings and counts behind it.

    If the findings could not be updated, `outage` gives the reason.
    """
    findings = Finding.objects.open().on_cluster(fleet.cluster).by_urgency()
    acknowledged = [each for each in findings if each.acknowledged]
    problems = [each for each in findings if each not in acknowledged]
    listings, healths = webhook_listings(fleet), count_by_health(fleet)
    inspecting = is_inspecting(fleet, listings)
    summary = _webhooks_summary(listings) if inspecting else _summary(fleet)
    inspected = listings if inspecting else []
    is_outage_accepted = any(each.code in OUTAGES for each in acknowledged)
    if outage:
        verdict = Verdict("error", outage, "Nothing new is stored until this is fixed.")
    elif problems:
        verdict = _problem_verdict(problems, fleet, summary)
    elif not is_outage_accepted and (uncertain := _uncertain_verdict(fleet, inspected)):
        verdict = uncertain
    else:
        verdict = _ok_verdict(summary, healths.get("degraded", 0), bool(acknowledged), listings)
    if acknowledged:
        note = f"{verdict.note} {_are(len(acknowledged), 'open finding', 'acknowledged')}."
        verdict = verdict._replace(note=note.lstrip())
    return Assessment(verdict, problems, listings, healths, inspecting)


def _problem_verdict(problems: Sequence[Finding], fleet: Fleet, summary: str) -> Verdict:
    """Return a verdict that names the worst problem, what it affects and how long it has lasted."""
    worst, *rest = problems
    headline = f"{worst.title} ({worst.owner})" if worst.owner else worst.title
    if worst.is_stale():
        headline += f", last seen {span((fleet.now - worst.last_seen).total_seconds())} ago"
    else:
        headline += f" for {span((fleet.now - worst.open_since).total_seconds())}"
    headline += f", affecting {counted(worst.count, 'object')}." if worst.count else "."
    notes = []
    if rest:
        need = "needs" if len(rest) == 1 else "need"
        notes.append(f"{counted(len(rest), 'more problem')} {need} attention.")
    if no_manager := no_manager_title(fleet):
        notes.append(f"{no_manager}.")
    elif staleness(fleet):
        notes.append("What is shown may be out of date.")
    else:
        notes.append(f"{summary}.")
    return Verdict(worst.current_severity, headline, " ".join(notes))


def _uncertain_verdict(fleet: Fleet, inspected: Sequence[WebhookListing]) -> Verdict | None:
    """Return a verdict if too little is known to say that all is well, as during a start."""
    if no_manager := no_manager_title(fleet):
        return Verdict("warning", f"{no_manager}.")
    if stale := staleness(fleet):
        return Verdict("unknown", f"{stale[0].title}: what is shown may be out of date.")
    if not (fleet.scrapes or any(status.snapshot for status in fleet.managers)):
        return Verdict("waiting", "Waiting for the manager's first report.")
    if inspected and inspected[0].report["state"] == "unknown":
        return Verdict("waiting", f"{_webhooks_summary(inspected)}.")
    hosted = (each for each in fleet.statuses if not each.controller.scraped)
    if starting := [s for s in hosted if s.state == "waiting" and not s.has_failing_watch]:
        return Verdict("waiting", f"{_summary(fleet)}.", starting[0].detail)
    return None


def _ok_verdict(
    summary: str, degraded: int, has_acknowledged: bool, listings: Sequence[WebhookListing]
) -> Verdict:
    unchecked_note = unchecked(listings)
    if degraded:
        headline = f"{summary}, but {_are(degraded, 'object', 'degraded')}."
        # An acknowledged finding may already cover the degraded objects. No new finding would then
        # open for them.
        prospect = "" if has_acknowledged else "If that lasts, it becomes a finding."
        return Verdict("ok", headline, f"{prospect} {unchecked_note}".strip())
    if unchecked_note:
        return Verdict("ok", f"{summary}, and no problem was found.", unchecked_note)
    nothing = "nothing else" if has_acknowledged else "nothing"
    return Verdict("ok", f"{summary}, and {nothing} needs attention.")


def _summary(fleet: Fleet) -> str:
    """Say what is working. An external operator is described only as observed or scraped."""
    hosted = [each for each in fleet.statuses if not each.controller.scraped]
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
