"""Warnings, for the history pages, that records were lost."""

from datetime import timedelta

from django.db.models import Max, Sum
from django.utils import timezone

from controllers_app.models import Manager, SetAsideBatch
from core_app.pages.formats import exact
from core_app.pages.problems import Problem
from pilothouse.reports.text import counted

GAPS_SHOWN_FOR = timedelta(days=1)


def history_gaps() -> list[Problem]:
    """For the history pages, where a gap matters for longer than its finding is open."""
    lately = timezone.now() - GAPS_SHOWN_FOR
    gaps = [
        Problem(
            "warning",
            f"{counted(manager.records_dropped, 'record')} dropped",
            "The manager's buffer filled, or it stopped with records unsent. "
            "History and counts have a gap from "
            f"{exact(manager.first_dropped_at)} to {exact(manager.last_dropped_at)}.",
            operator=manager.operator.name,
        )
        for manager in Manager.objects.filter(last_dropped_at__gt=lately).select_related("operator")
    ]
    aside = SetAsideBatch.objects.filter(at__gt=lately).aggregate(n=Sum("records"), at=Max("at"))
    if aside["at"]:
        detail = (
            f"They could not be stored, last at {exact(aside['at'])}. The worker's log says why."
        )
        gaps.append(Problem("warning", f"{counted(aside['n'], 'record')} set aside", detail))
    return gaps
