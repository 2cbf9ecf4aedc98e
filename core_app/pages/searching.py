"""A searchable list of records: what the reconcile and admission histories share."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Generic, NamedTuple

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django_htmx.middleware import HtmxDetails

from core_app import permissions
from core_app.history.rollups import Stats
from core_app.pages.folding import Folding, Row
from core_app.pages.looks import Problem
from core_app.search.language import Search
from core_app.search.query import Query, SearchError
from core_app.search.scan import Scan

FACET_WINDOW = timedelta(hours=1)
DEEP_SECONDS = 10


class Facet(NamedTuple):
    value: str
    total: int
    chosen: bool
    query: str  # the search with this value added, or taken out if it is chosen


@dataclass(frozen=True)
class HistoryPage(Generic[Row]):
    template: str
    search: Search[Row]
    folding: Folding
    owner_field: str  # the search field that names a controller or a webhook

    def respond(
        self,
        request: HttpRequest,
        totals: Iterable[tuple[str, Stats]],
        gaps: Callable[[], list[Problem]],
    ) -> HttpResponse:
        """`totals` has each owner's recent counts. It and `gaps` are not read for a suggestion."""
        text = request.GET.get("q", "")
        htmx = HtmxDetails(request)
        if htmx.target == "suggestions":
            suggestions = self.search.suggest(text)
            return render(
                request, "core_app/history/suggestions.html", {"suggestions": suggestions}
            )

        fold = request.GET.get("fold") != "off"
        deep = request.GET.get("deep") == "on"
        query, page, mistake = Query(), None, ""
        try:
            query = self.search.parse(text)
            scan = Scan(
                self.search.rows(),
                self.search.condition(query, logs=request.user.has_perm(permissions.READ_LOGS)),
                request.GET.get("cursor", ""),
                seconds=DEEP_SECONDS if deep else None,
            )
            page = self.folding.search(scan, fold=fold)
        except SearchError as error:
            mistake = str(error)
        context = {
            "text": text,
            "query": query,
            "mistake": mistake,
            "page": page,
            "folded": fold,
            "still": deep,  # too costly to repeat every second
            "facets": self._facets(query, totals),
            "gaps": gaps(),
        }
        # To a poll, a 400 would read as a failing server.
        return render(request, self.template, context, status=400 if mistake and not htmx else 200)

    def _facets(
        self, query: Query, totals: Iterable[tuple[str, Stats]]
    ) -> Mapping[str, list[Facet]]:
        """Counts by outcome within the chosen owners, and by owner within the chosen outcomes."""
        owners, outcomes = (query.terms.get(name, ()) for name in (self.owner_field, "outcome"))
        by_owner: dict[str, int] = {}
        by_outcome: dict[str, int] = {}
        for owner, stats in totals:
            for outcome, count in stats.counts.items():
                in_outcomes = not outcomes or outcome in outcomes
                in_owners = not owners or owner in owners
                by_owner[owner] = by_owner.get(owner, 0) + count * in_outcomes
                by_outcome[outcome] = by_outcome.get(outcome, 0) + count * in_owners
        return {
            name: [_facet(query, name, value, count) for value, count in counts.items()]
            for name, counts in (("outcome", by_outcome), (self.owner_field, by_owner))
        }


def _facet(query: Query, name: str, value: str, count: int) -> Facet:
    values = query.terms.get(name, ())
    toggled = [other for other in values if other != value] if value in values else [*values, value]
    return Facet(value, count, value in values, str(query.with_term(name, *toggled)))
