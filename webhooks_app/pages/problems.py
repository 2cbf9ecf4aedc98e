"""The problems with served webhooks: crashing handlers and unusable certificates."""

from collections.abc import Iterator

from django.urls import reverse

from controllers_app.fleet.status import Fleet
from controllers_app.pages.problems import RECENT
from core_app.cluster_filter import filter_by_cluster
from core_app.history.rollups import Window
from core_app.pages.serving import search_link
from core_app.pages.states import Problem
from core_app.search.query import Query
from webhooks_app.models import ADMISSION_ROLLUPS, Webhook

# What happened to the request, for each outcome that is a fault. A denial is not a fault.
_FAULTS = {"error": "refused", "ignored": "let through unchecked", "unanswered": "left unanswered"}


def crashing_handlers(cluster: str) -> Iterator[Problem]:
    """Report handlers that recently crashed or timed out. Failing conversions are findings."""
    totals = ADMISSION_ROLLUPS.totals(window := Window.last(RECENT))
    webhooks = filter_by_cluster(Webhook.objects.listed(), cluster)
    for webhook in webhooks.exclude(type=Webhook.Type.CONVERSION):
        counts = totals[webhook.pk].counts
        if results := [
            f"{counts[name]:,} {fate}" for name, fate in _FAULTS.items() if counts[name]
        ]:
            still_fails = webhook.admissions.values_list("outcome", flat=True).first() in _FAULTS
            terms = {"path": (webhook.path,), "outcome": tuple(_FAULTS), "since": (window.since,)}
            state = "is failing" if still_fails else "has failed lately"
            yield Problem(
                "error" if still_fails else "warning",
                f"A handler of {webhook.path} {state}",
                f"Requests since {window.since}: {', '.join(results)}.",
                search_link("admissions", str(Query(terms))),
                str(webhook.operator),
            )


def unusable_certificates(fleet: Fleet) -> Iterator[Problem]:
    """Report certificate files that a replica cannot load. An expiring one is a finding."""
    found = (
        Problem(
            "warning",
            "A new webhook certificate cannot be used",
            certificate["error"],
            reverse("webhooks"),
            str(status.manager.operator),
        )
        for status in fleet.managers
        if status.state != "silent" and status.snapshot
        if (certificate := status.snapshot["certificate"]) and certificate["error"]
    )
    yield from dict.fromkeys(found)
