"""A searchable list of records: what the reconcile and admission histories share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, NamedTuple, TypeAlias

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django_htmx.middleware import HtmxDetails

from core_app import guard, permissions
from core_app.pages.folding import Folding, Row
from core_app.pages.looks import Problem
from core_app.search.language import Search
from core_app.search.query import Query, SearchError
from core_app.search.scan import Scan
from core_app.search.tally import Tally, tally_of

DEEP_SECONDS = 10

# Gives warnings about lost records, from the times of the page's oldest and newest record.
Gaps: TypeAlias = Callable[[datetime | None, datetime | None], list[Problem]]


class Facet(NamedTuple):
    value: str
    total: int | None  # None for a value that the search leaves out
    chosen: bool
    query: str  # the search with this value added, or taken out if it is chosen


@dataclass(frozen=True)
class HistoryPage(Generic[Row]):
    template: str
    search: Search[Row]
    folding: Folding
    owner_field: str  # the search field that names a controller or a webhook
    owners: Callable[[], Iterable[tuple[int, str]]]  # the id and name of every one
    offered: Callable[[], Iterable[str]]  # the names to list even with no match
    outcomes: Sequence[str]
    outcome_field: str = "outcome"  # what the search calls them

    def respond(self, request: HttpRequest, gaps: Gaps) -> HttpResponse:
        text = request.GET.get("q", "")
        htmx = HtmxDetails(request)
        if htmx.target == "suggestions":
            suggestions = self.search.suggest(text)
            return render(
                request, "core_app/history/suggestions.html", {"suggestions": suggestions}
            )

        fold = request.GET.get("fold") != "off"
        deep = request.GET.get("deep") == "on"
        query, page, tally, mistake = Query(), None, Tally({}), ""
        try:
            query = self.search.parse(text)
            logs = guard.permitted_operators(request.user, permissions.READ_LOGS)
            rows, condition = self.search.rows(), self.search.condition(query, logs=logs)
            seconds = DEEP_SECONDS if deep else None
            scan = Scan(rows, condition, request.GET.get("cursor", ""), seconds=seconds)
            page = self.folding.search(scan, fold=fold)
            tally = tally_of(Scan(rows, condition, seconds=seconds))
        except SearchError as error:
            mistake = str(error)
        folds = page.folds if page else []
        times = [row.started_at for fold in folds for row in (fold.oldest, fold.newest)]
        context = {
            "text": text,
            "query": query,
            "mistake": mistake,
            "page": page,
            "folded": fold,
            "still": deep,  # too costly to repeat every second
            "facets": self._facets(query, tally),
            "tally": tally,
            "kept_for": settings.RETENTION.total_seconds(),
            "gaps": gaps(min(times, default=None), max(times, default=None)),
        }
        # To a poll, a 400 would read as a failing server.
        return render(request, self.template, context, status=400 if mistake and not htmx else 200)

    def _facets(self, query: Query, tally: Tally) -> Mapping[str, list[Facet]]:
        """The search's matches, by outcome and by owner."""
        names = dict(self.owners())
        by_outcome = dict.fromkeys(self.outcomes, 0)
        by_owner = dict.fromkeys(self.offered(), 0)
        for (owner_id, outcome), count in tally.counts.items():
            by_outcome[outcome] += count
            by_owner[names[owner_id]] = by_owner.get(names[owner_id], 0) + count
        return {
            name: [_facet(query, name, value, count) for value, count in counts.items()]
            for name, counts in ((self.outcome_field, by_outcome), (self.owner_field, by_owner))
        }


def _facet(query: Query, name: str, value: str, count: int) -> Facet:
    values = query.terms.get(name, ())
    toggled = [other for other in values if other != value] if value in values else [*values, value]
    is_counted = count or not values or value in values
    return Facet(
        value, count if is_counted else None, value in values, str(query.with_term(name, *toggled))
    )
