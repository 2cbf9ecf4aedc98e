"""The History page: a search box, the matching records, and counts beside the filters."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus
from typing import Any, Generic, NamedTuple, TypeAlias

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django_htmx.middleware import HtmxDetails

from core_app import guard, permissions
from core_app.cluster_filter import filter_by_cluster
from core_app.pages import folding
from core_app.pages.folding import Folding, Row
from core_app.pages.states import Banner
from core_app.pages.time_picker import TimePicker, from_input, with_range
from core_app.search.language import Search
from core_app.search.query import Query, SearchError
from core_app.search.tally import Tally, tally
from core_app.search.timeout import SearchTimeout, time_limit

# Returns warnings about a cluster's lost records, given the times of the page's oldest and newest
# record.
GapWarnings: TypeAlias = Callable[[str, datetime | None, datetime | None], list[Banner]]

# Every index of a table of records holds the columns that these fields filter by.
_INDEXED_FIELDS = {"operator", "cluster", "outcome", "kind", "namespace", "since", "until", "at"}


class Facet(NamedTuple):
    """One filter in the sidebar, such as the result `error`."""

    value: str
    total: str  # It is empty if the matches were not counted.
    chosen: bool
    query: str  # The search with this value added, or removed if it is already chosen.


class Failures(NamedTuple):
    """The failures among a search's matches."""

    total: int
    owners: list[str]  # The owner with the most failures comes first.
    query: str  # The search for only the failures, or "" if every match is a failure.


@dataclass(frozen=True)
class HistoryPage(Generic[Row]):
    """The page for one kind of record. An owner is a controller, a webhook or an observed kind."""

    template: str
    search: Search[Row]
    folding: Folding
    owner_field: str  # The search field that names an owner.
    owners: Callable[[], Iterable[tuple[int, str]]]  # Returns the id and name of every owner.
    result_field: str  # The search field that names a result.
    results: Sequence[str]
    has_deploys: Callable[[], bool]

    def respond(self, request: HttpRequest, cluster: str, gaps: GapWarnings) -> HttpResponse:
        text = request.GET.get("q", "")
        htmx = HtmxDetails(request)
        if htmx.target == "suggestions":
            suggestions = self.search.suggest(text)
            return render(
                request, "core_app/history/suggestions.html", {"suggestions": suggestions}
            )

        context: dict[str, Any] = {
            "text": text,
            "folded": request.GET.get("fold") != "off",
            "kept_for": settings.RETENTION.total_seconds(),
        }
        query, status = Query(), HTTPStatus.OK
        try:
            if "carried" in request.GET:  # The search comes from another tab.
                query, left_out = self.search.adopt(text)
                context |= {"text": str(query), "left_out": str(left_out), "carried": text}
            else:
                query = self.search.parse(text)
                context["carried"] = str(query)
            if "from" in request.GET or "to" in request.GET:
                return _redirect_to_range(request, query)
            picker = TimePicker(query, timezone.now(), self.has_deploys())
            context |= {"query": query, "time_picker": picker}
            picker.check_order()
            context |= self._find(request, query, cluster, fold=context["folded"])
        except SearchError as mistake:
            context["error"], status = str(mistake), HTTPStatus.BAD_REQUEST
        except SearchTimeout as timeout:
            context["error"], status = str(timeout), HTTPStatus.UNPROCESSABLE_ENTITY
            context["still"] = True  # Turn off live updates, which would repeat the slow search.
        folds = context["page"].folds if "page" in context else []
        times = [row.started_at for fold in folds for row in (fold.oldest, fold.newest)]
        context["gaps"] = gaps(cluster, min(times, default=None), max(times, default=None))
        # A page that refreshes itself would report any error status as a failing server.
        return render(request, self.template, context, status=HTTPStatus.OK if htmx else status)

    def _find(
        self, request: HttpRequest, query: Query, cluster: str, *, fold: bool
    ) -> dict[str, Any]:
        logs = guard.permitted_operators(request.user, permissions.READ_LOGS)
        with time_limit():
            rows = self.search.rows().filter(self.search.condition(query, logs=logs))
            rows = filter_by_cluster(rows, cluster)
            counted = tally(rows, self.folding.failures, is_indexed=self._is_indexed(query))
            if not (cursor := request.GET.get("cursor", "")):
                # The tally has the newest ids, so the first page needs no second search.
                newest = counted.newest_ids[: folding.MAX_FOLDED + 1]
                rows = rows.model.objects.filter(pk__in=newest)
            page = self.folding.page(rows, cursor, fold=fold)
        names = dict(self.owners())
        return {
            "page": page,
            "tally": counted,
            "facets": self._facets(query, counted, names),
            "failures": self._failures(query, counted, names),
            "unsearched": self.search.unsearched(query, logs=logs),
        }

    def _is_indexed(self, query: Query) -> bool:
        indexed = {self.result_field, self.owner_field, *_INDEXED_FIELDS}
        return not query.words and indexed.issuperset(name.lstrip("-") for name in query.terms)

    def _facets(
        self, query: Query, counted: Tally, names: Mapping[int, str]
    ) -> dict[str, list[Facet]]:
        """Return a filter for each value that a match has, or that the search has chosen."""
        by_result: Counter[str] = Counter()
        by_owner: Counter[str] = Counter()
        for (owner, result), count in counted.counts.items():
            by_result[result] += count
            if owner in names:
                by_owner[names[owner]] += count
        facets = {}
        for field, counts, found in (
            (self.result_field, by_result, [each for each in self.results if by_result[each]]),
            (self.owner_field, by_owner, sorted(by_owner)),
        ):
            facets[field] = [
                _facet(query, field, value, counts[value] if counted.is_complete else 0)
                for value in dict.fromkeys([*found, *query.terms.get(field, ())])
            ]
        return facets

    def _failures(self, query: Query, counted: Tally, names: Mapping[int, str]) -> Failures:
        by_owner: Counter[str] = Counter()
        results = set()
        for (owner, result), count in counted.counts.items():
            if result in self.folding.failures and owner in names:
                by_owner[names[owner]] += count
                results.add(result)
        total = by_owner.total()
        # The link matches every kind of failure, including ones that occur later, unless the search
        # has already chosen its results.
        wanted = results if self.result_field in query.terms else self.folding.failures
        narrowed = query.with_term(self.result_field, *sorted(wanted))
        return Failures(
            total,
            [name for name, _ in by_owner.most_common()],
            str(narrowed) if total < counted.count else "",
        )


def _facet(query: Query, field: str, value: str, count: int) -> Facet:
    chosen = query.terms.get(field, ())
    toggled = [other for other in chosen if other != value] if value in chosen else [*chosen, value]
    total = f"{count:,}" if count else ""
    return Facet(value, total, value in chosen, str(query.with_term(field, *toggled)))


def _redirect_to_range(request: HttpRequest, query: Query) -> HttpResponse:
    """Redirect the time picker's form to the same page, with the range added to the search."""
    parameters = request.GET.copy()
    since, until = (from_input(parameters.get(name, "")) for name in ("from", "to"))
    for name in ("from", "to", "cursor", "carried"):
        parameters.pop(name, None)
    parameters["q"] = str(with_range(query, since, until))
    return redirect(f"{request.path}?{parameters.urlencode()}")
