"""The problems with operators that run outside Pilothouse, and are observed or scraped."""

from collections.abc import Iterator, Sequence

from django.urls import reverse

from controllers_app.fleet.status import ControllerStatus, Fleet
from controllers_app.models import Operator
from controllers_app.pages.problems import failure_severity, is_cut_off
from core_app.pages.formats import span
from core_app.pages.states import Problem


def of_observed(fleet: Fleet) -> Iterator[Problem]:
    """Report kinds that cannot be discovered. A failing watch of a known kind is a finding."""
    for observer, observed in fleet.observed:
        if observed["state"] == "failing" and not (observed["kind"] or is_cut_off(observer)):
            title, operator = f"{observed['asked']} is not observed", str(observer.manager.operator)
            yield Problem("warning", title, observed["detail"], reverse("controllers"), operator)


def of_scrapes(fleet: Fleet, statuses: Sequence[ControllerStatus]) -> Iterator[Problem]:
    """Report metrics that cannot be read, clashing names, and failing scraped controllers."""
    targets = [scrape.target for scrape in fleet.scrapes]
    in_use = Operator.objects.filter(scrape_target__in=targets, retired_at=None)
    operators = {each.scrape_target_id: each for each in in_use.defer("kinds")}
    for scrape in fleet.scrapes:
        name = scrape.target.name
        if (operator := operators.get(scrape.target.pk)) is None:
            detail = "Only one of them can be shown. Give --scrape another NAME."
            yield Problem("warning", f"Two operators are named {name}", detail, "#health", name)
        elif scrape.reading["state"] == "offline":
            title, detail = f"The metrics of {name} cannot be read", scrape.reading["detail"]
            yield Problem("warning", title, detail, reverse("controllers"), str(operator))
    for status in statuses:
        figures, controller = status.figures, status.controller
        if not figures or status.stale:
            continue
        failed, total = figures["recent_errors"] or 0, figures["recent"] or 0
        if severity := failure_severity(failed, total):
            yield Problem(
                severity,
                f"Runs of {controller} fail",
                f"By its metrics, {failed:,} of {total:,} failed in the last "
                f"{span(figures['window'])}. Its own log says why.",
                reverse("controller", args=[controller.pk]),
                str(controller.operator),
            )
