"""What is wrong with webhooks: their certificate, and handlers that crash."""

from collections.abc import Iterator
from datetime import timedelta

from django.urls import reverse

from controllers_app.fleet.status import Fleet
from core_app.pages.formats import span
from core_app.pages.looks import Problem
from core_app.pages.serving import search_link
from core_app.search.query import Query
from pilothouse.reports.text import counted
from webhooks_app.models import ADMISSION_ROLLUPS, Webhook

CRASHES_SHOWN_FOR = timedelta(minutes=5)


def crashing_handlers() -> Iterator[Problem]:
    """Webhooks whose handlers crashed lately. Denials are not counted, as they are intended."""
    totals = ADMISSION_ROLLUPS.totals(CRASHES_SHOWN_FOR)
    for webhook in Webhook.objects.listed():
        if errors := totals[webhook.pk].counts["error"]:
            query = Query({"path": (webhook.path,), "outcome": ("error",)})
            yield Problem(
                "error",
                f"A handler of {webhook.path} is failing",
                f"That refused {counted(errors, 'request')} in the last "
                f"{span(CRASHES_SHOWN_FOR.total_seconds())}.",
                search_link("admissions", str(query)),
                webhook.operator.name,
            )


def unusable_certificates(fleet: Fleet) -> Iterator[Problem]:
    """Certificate files that any replica cannot load. An expiring certificate is a finding."""
    found = (
        Problem(
            "warning",
            "A new webhook certificate cannot be used",
            certificate["error"],
            reverse("webhooks"),
            status.manager.operator.name,
        )
        for status in fleet.managers
        if status.state != "silent" and status.snapshot
        if (certificate := status.snapshot["certificate"]) and certificate["error"]
    )
    yield from dict.fromkeys(found)
