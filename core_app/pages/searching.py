"""The History page: a search box, the matching records, and counts beside the filters."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus
from typing import Any, Generic, NamedTuple, TypeAlias

from django.conf import settings
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django_htmx.middleware import HtmxDetails

from core_app import guard, permissions
from core_app.cluster_filter import filter_by_cluster
from core_app.pages import folding
from core_app.pages.folding import Folding, Row
from core_app.pages.states import Problem
from core_app.search.counting import capped_count, capped_values, format_count, is_exact
from core_app.search.language import Search
from core_app.search.query import Query, SearchError
from core_app.search.timeout import SearchTimeout, time_limit

# Returns warnings about a cluster's lost records, given the times of the page's oldest and newest
# record.
GapWarnings: TypeAlias = Callable[[str, datetime | None, datetime | None], list[Problem]]
# For each field in the sidebar, the number of matches that have each of its values.
FacetCounts: TypeAlias = Mapping[str, Mapping[str, int]]

# These fields filter only by owner or by time, which the indexes of the sidebar's fields hold.
_OWNER_AND_TIME_FIELDS = {"operator", "cluster", "since", "until", "at"}


class Facet(NamedTuple):
    """One filter in the sidebar, such as the outcome `error`."""

    value: str
    total: str  # empty if it was not counted, or if the search excludes this value
    chosen: bool
    query: str  # the search with this value added, or removed if it is chosen


@dataclass(frozen=True)
class HistoryPage(Generic[Row]):
    """The page for one kind of record. An owner is a controller, a webhook or an observed kind."""

    template: str
    search: Search[Row]
    folding: Folding
    owner_field: str  # the search field that names an owner
    owners: Callable[[], Iterable[tuple[int, str]]]  # the id and name of every owner
    listed_owners: Callable[[], QuerySet[Any, str]]  # owners to show even with no match
    outcomes: Sequence[str]
    outcome_field: str = "outcome"  # the search field that names an outcome

    def respond(self, request: HttpRequest, cluster: str, gaps: GapWarnings) -> HttpResponse:
        text = request.GET.get("q", "")
        htmx = HtmxDetails(request)
        if htmx.target == "suggestions":
            suggestions = self.search.suggest(text)
            return render(
                request, "core_app/history/suggestions.html", {"suggestions": suggestions}
            )

        cursor, fold = request.GET.get("cursor", ""), request.GET.get("fold") != "off"
        query, page, total, counts = Query(), None, 0, None
        error, status = "", HTTPStatus.OK
        try:
            query = self.search.parse(text)
            logs = guard.permitted_operators(request.user, permissions.READ_LOGS)
            with time_limit():
                rows = self.search.rows().filter(self.search.condition(query, logs=logs))
                rows = filter_by_cluster(rows, cluster)
                matches = capped_values(rows, "pk", "outcome", rows.model.OWNER)
                total, counts = len(matches), self._count(rows, query, matches)
                if not cursor:  # The first page needs no second search: it is among those counted.
                    newest = [pk for pk, _, _ in matches[: folding.MAX_FOLDED + 1]]
                    rows = rows.model.objects.filter(pk__in=newest)
                page = self.folding.page(rows, cursor, fold=fold)
        except SearchError as mistake:
            error, status = str(mistake), HTTPStatus.BAD_REQUEST
        except SearchTimeout as timeout:
            error, status = str(timeout), HTTPStatus.UNPROCESSABLE_ENTITY
        folds = page.folds if page else []
        times = [row.started_at for fold in folds for row in (fold.oldest, fold.newest)]
        context = {
            "text": text,
            "query": query,
            "error": error,
            "page": page,
            "folded": fold,
            "still": status == HTTPStatus.UNPROCESSABLE_ENTITY,  # Do not repeat a slow search.
            "facets": self._facets(query, counts, cluster),
            "has_counts": counts is not None,
            "total": format_count(total),
            "kept_for": settings.RETENTION.total_seconds(),
            "gaps": gaps(cluster, min(times, default=None), max(times, default=None)),
        }
        # A page that refreshes itself would report any error status as a failing server.
        return render(request, self.template, context, status=HTTPStatus.OK if htmx else status)

    def _count(
        self, rows: QuerySet[Row], query: Query, matches: Sequence[tuple[int, str, int]]
    ) -> FacetCounts | None:
        """Return the counts by outcome and by owner, or None if counting would take too long."""
        names = dict(self.owners())
        if is_exact(len(matches)):
            return {
                self.outcome_field: Counter(outcome for _, outcome, _ in matches),
                self.owner_field: Counter(names[pk] for _, _, pk in matches if pk in names),
            }
        # Each filter now needs a query of its own, which is quick only if an index answers it.
        indexed = {self.outcome_field, self.owner_field, *_OWNER_AND_TIME_FIELDS}
        if query.words or not indexed.issuperset(name.lstrip("-") for name in query.terms):
            return None
        ids: dict[str, list[int]] = defaultdict(list)
        for pk, name in names.items():
            ids[name].append(pk)
        chosen = {name.lower() for name in query.terms.get(self.owner_field, ())}
        if chosen and chosen <= {name.lower() for name in ids}:  # Then no other owner has a match.
            ids = {name: pks for name, pks in ids.items() if name.lower() in chosen}
        return {
            self.outcome_field: {
                outcome: capped_count(rows.filter(outcome=outcome)) for outcome in self.outcomes
            },
            self.owner_field: {
                name: capped_count(rows.filter(Q((f"{rows.model.OWNER}__in", pks))))
                for name, pks in ids.items()
            },
        }

    def _facets(
        self, query: Query, counts: FacetCounts | None, cluster: str
    ) -> Mapping[str, list[Facet]]:
        owners = list(filter_by_cluster(self.listed_owners(), cluster))
        always_listed = {self.outcome_field: self.outcomes, self.owner_field: owners}
        facets = {}
        for field, values in always_listed.items():
            found = {value: n for value, n in counts[field].items() if n} if counts else {}
            facets[field] = [
                _facet(query, field, value, found.get(value, 0) if counts else None)
                for value in dict.fromkeys([*values, *sorted(found)])
            ]
        return facets


def _facet(query: Query, field: str, value: str, count: int | None) -> Facet:
    chosen = query.terms.get(field, ())
    toggled = [other for other in chosen if other != value] if value in chosen else [*chosen, value]
    is_excluded = not count and chosen and value not in chosen
    total = "" if count is None or is_excluded else format_count(count)
    return Facet(value, total, value in chosen, str(query.with_term(field, *toggled)))
