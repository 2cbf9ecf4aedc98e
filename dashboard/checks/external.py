"""Checks that the operators that run outside Pilothouse can be observed or scraped."""

from collections.abc import Iterator

from django.urls import reverse

from controllers_app.fleet.status import Fleet
from controllers_app.models import Operator
from dashboard.checks.problem import Problem


def unobserved_kinds(fleet: Fleet) -> Iterator[Problem]:
    """Report observed kinds that cannot be discovered.

    If the watch of a discovered kind fails, the manager reports that itself.
    """
    for observer, observed in fleet.observed:
        operator = observer.manager.operator
        is_undiscovered = observed["state"] == "failing" and not observed["kind"]
        if is_undiscovered and fleet.is_reporting(operator.pk):
            yield Problem(
                code="observing-failing",
                severity="warning",
                operator=operator,
                cause=[observed["asked"]],
                title=f"Incomplete --observe {observed['asked']}",
                message=observed["detail"],
                fix="Check the name against `kubectl api-resources`, and that the manager may "
                "list and watch the kind. If a wildcard matches too many, name the API groups.",
                link=reverse("controllers"),
            )


def failing_scrapes(fleet: Fleet) -> Iterator[Problem]:
    scrapes = [scrape for scrape in fleet.scrapes if scrape.scraper.state == "live"]
    in_use = Operator.objects.filter(scrape_target__in=[s.target for s in scrapes], retired_at=None)
    operators = {each.scrape_target_id: each for each in in_use.defer("kinds")}
    for scrape in scrapes:
        name = scrape.target.name
        if (operator := operators.get(scrape.target.pk)) is None:
            yield Problem(
                code="scrape-failing",
                severity="warning",
                cluster_id=scrape.target.scraper.cluster_id,
                cause=[name],
                title=f"Two operators named {name}",
                message=f"Another operator is named {name}, so these metrics are not shown.",
                fix="Give `--scrape` another NAME.",
                link=reverse("controllers"),
            )
        elif scrape.reading["state"] == "offline":
            yield Problem(
                code="scrape-failing",
                severity="warning",
                operator=operator,
                title=f"Unreadable metrics of {name}",
                message=scrape.reading["detail"],
                fix="Check that the operator is running, and that the URL and the token that "
                "`--scrape` was given are right.",
                link=reverse("controllers"),
            )
