"""What is wrong with webhooks: their certificate, and handlers that crash."""

from collections.abc import Iterator

from django.urls import reverse

from controllers_app.fleet.status import Fleet
from controllers_app.pages.problems import LATELY
from core_app.cluster_filter import filter_by_cluster
from core_app.history.rollups import Window
from core_app.pages.looks import Problem
from core_app.pages.serving import search_link
from core_app.search.query import Query
from webhooks_app.models import ADMISSION_ROLLUPS, Webhook

# What became of the requests, for each outcome that nobody intended. Denials are intended.
_FAULTS = {"error": "refused", "ignored": "let through unchecked", "unanswered": "left unanswered"}


def crashing_handlers(cluster: str) -> Iterator[Problem]:
    """Webhooks whose handlers crashed or were too slow lately. A conversion's is a finding."""
    totals = ADMISSION_ROLLUPS.totals(window := Window.last(LATELY))
    webhooks = filter_by_cluster(Webhook.objects.listed(), cluster)
    for webhook in webhooks.exclude(type=Webhook.Type.CONVERSION):
        counts = totals[webhook.pk].counts
        if fates := [f"{counts[name]:,} {fate}" for name, fate in _FAULTS.items() if counts[name]]:
            goes_on = webhook.admissions.values_list("outcome", flat=True).first() in _FAULTS
            terms = {"path": (webhook.path,), "outcome": tuple(_FAULTS), "since": (window.since,)}
            yield Problem(
                "error" if goes_on else "warning",
                f"A handler of {webhook.path} {'is failing' if goes_on else 'has failed lately'}",
                f"Requests since {window.since}: {', '.join(fates)}.",
                search_link("admissions", str(Query(terms))),
                str(webhook.operator),
            )


def unusable_certificates(fleet: Fleet) -> Iterator[Problem]:
    """Certificate files that any replica cannot load. An expiring certificate is a finding."""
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
