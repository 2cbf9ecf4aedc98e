"""The Objects page: counts by health for each kind, and then the objects, worst first."""

from collections import defaultdict
from typing import Any, NamedTuple

from django.core.exceptions import BadRequest
from django.db.models import Count, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from controllers_app.fleet.managers import Managers
from controllers_app.fleet.object_health import GONE, ObjectHealth
from controllers_app.models import Controller, Operator, TrackedObject
from controllers_app.pages.cluster_picker import with_cluster_picker
from controllers_app.search import objects
from core_app.cluster_filter import filter_by_cluster
from core_app.pages.folding import PAGE_ROWS
from core_app.pages.serving import choice_parameter, view
from core_app.search.query import check_text
from pilothouse.reports.health import WORST_FIRST

_HEALTHS = (*WORST_FIRST, "gone")  # These are in the order of `shown_health`.
_KINDS_SHOWN = 6  # The other kinds are folded away.
_MAX_FILTER_CHARS = 253


class KindCounts(NamedTuple):
    kind: str
    counts: list[int]  # The number of objects for each of `_HEALTHS`.

    @property
    def by_health(self) -> list[tuple[str, int]]:
        return [each for each in zip(_HEALTHS, self.counts, strict=True) if each[1]]

    @property
    def present(self) -> int:
        return sum(self.counts[:GONE])


@view("GET")
@with_cluster_picker
def object_list(request: HttpRequest, cluster: str) -> HttpResponse:
    hosted = filter_by_cluster(Controller.objects.listed().hosted(), cluster)
    controllers = {str(each.pk): each for each in hosted if not each.refused}
    chosen = {name: _text(request, name) for name in ("kind", "controller", "namespace", "name")}
    chosen["health"] = choice_parameter(request, "health", _HEALTHS)
    if chosen["controller"] and chosen["controller"] not in controllers:
        raise BadRequest("No listed controller has that id.")

    managers = Managers(cluster=cluster)
    health = ObjectHealth(managers)
    rows = health.annotate(TrackedObject.objects.current())
    if cluster:  # A list of ids is much quicker than a join.
        rows = rows.filter(operator__in=list(filter_by_cluster(Operator.objects.all(), cluster)))
    if chosen["controller"]:
        rows = rows.filter(controller=chosen["controller"])
    if chosen["namespace"]:
        rows = rows.filter(namespace=chosen["namespace"].lower())
    if chosen["name"]:
        rows = rows.filter(name__icontains=chosen["name"])
    # The counts ignore the filters by kind and health, because their links set those filters.
    kinds = _count_by_kind(rows)
    wanted = [each for each in kinds if chosen["kind"].lower() in ("", each.kind.lower())]
    ranks = [_HEALTHS.index(chosen["health"])] if chosen["health"] else range(GONE)
    if chosen["kind"]:
        rows = rows.filter(kind__in=[each.kind for each in wanted])
    rows = rows.filter(shown_health__in=ranks) if chosen["health"] else rows.filter(is_gone=False)

    found, cursor = objects.page(rows, request.GET.get("cursor", ""), PAGE_ROWS)
    findings = objects.OpenFindings()
    context = {
        "kinds": kinds[:_KINDS_SHOWN],
        "more_kinds": kinds[_KINDS_SHOWN:],
        "rows": [(row, health.of(row), findings.of(row)) for row in found],
        "total": sum(each.counts[rank] for each in wanted for rank in ranks),
        "cursor": cursor,
        "chosen": chosen,
        "is_filtered": any(chosen.values()),
        "healths": _HEALTHS,
        "kind_names": sorted({chosen["kind"], *(each.kind for each in kinds)} - {""}),
        "controllers": controllers,
        "unread_events": [
            (status.manager.operator, status.snapshot["event_watch"])
            for status in managers.managers
            if status.leader
            and status.snapshot
            and status.snapshot["event_watch"]["state"] in ("forbidden", "failing")
        ],
    }
    return render(request, "controllers_app/objects.html", context)


def _text(request: HttpRequest, name: str) -> str:
    text = request.GET.get(name, "").strip()
    check_text(text)
    if len(text) > _MAX_FILTER_CHARS:
        raise BadRequest(f"The {name} is too long. The limit is {_MAX_FILTER_CHARS} characters.")
    return text


def _count_by_kind(rows: QuerySet[Any]) -> list[KindCounts]:
    """Count the rows. The kind with the most objects of the worst health comes first."""
    counts: dict[str, list[int]] = defaultdict(lambda: [0] * len(_HEALTHS))
    for kind, rank, count in (
        rows.order_by().values_list("kind", "shown_health").annotate(Count("id"))
    ):
        counts[kind][rank] = count
    kinds = (KindCounts(*each) for each in sorted(counts.items()))
    return sorted(kinds, key=lambda each: each.counts, reverse=True)
