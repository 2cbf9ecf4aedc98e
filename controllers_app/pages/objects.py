"""The Objects page: counts by health for each kind, and then the objects, worst first."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django.core.exceptions import BadRequest
from django.db.models import Count, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import urlencode

from controllers_app.fleet.managers import Managers
from controllers_app.fleet.object_counts import DistinctObjects, Judge, judged_by
from controllers_app.fleet.object_health import GONE, ShownHealth
from controllers_app.models import Controller, Finding, TrackedObject
from controllers_app.pages.cluster_picker import with_cluster_picker
from controllers_app.pages.headlines import objects_headline
from controllers_app.search import objects
from core_app.pages.folding import PAGE_ROWS
from core_app.pages.serving import choice_parameter, view
from core_app.search.query import check_text
from pilothouse.reports.health import WORST_FIRST

_HEALTHS = (*WORST_FIRST, "gone")  # The index of each health is its `shown_health`.
_KINDS_SHOWN = 6  # The other kinds are folded away.
_MAX_FILTER_CHARS = 253


@dataclass
class KindCounts:
    kind: str
    group: str
    judges: set[Judge] = field(default_factory=set)
    # The number of objects for each of `_HEALTHS`.
    counts: list[int] = field(default_factory=lambda: [0] * len(_HEALTHS))
    has_namesake: bool = False  # Whether another API group has a kind of this name.

    @property
    def full_name(self) -> str:
        return f"{self.kind}.{self.group or 'v1'}"

    @property
    def label(self) -> str:
        return self.full_name if self.has_namesake else self.kind

    @property
    def by_health(self) -> list[tuple[str, int]]:
        return [each for each in zip(_HEALTHS, self.counts, strict=True) if each[1]]

    @property
    def present(self) -> int:
        return sum(self.counts[:GONE])

    def has_name(self, text: str) -> bool:
        return text.lower() in (self.kind.lower(), self.full_name.lower())


class ListedObject(NamedTuple):
    row: TrackedObject  # The row that gives the object its worst health.
    shown: ShownHealth
    judged_in: list[TrackedObject]  # The row of each of its controllers and observers.
    findings: list[Finding]


@view("GET")
@with_cluster_picker
def object_list(request: HttpRequest, cluster: str) -> HttpResponse:
    chosen = {name: _text(request, name) for name in ("kind", "controller", "namespace", "name")}
    chosen["health"] = choice_parameter(request, "health", _HEALTHS)
    controllers = {str(each.pk): each for each in Controller.objects.counted()}
    controller = controllers.get(chosen["controller"])
    if chosen["controller"] and not controller:
        raise BadRequest("No controller has that id. It may have been removed.")
    if controller and cluster and controller.cluster_label not in ("", cluster):
        query = request.GET.dict() | {"cluster": controller.cluster_label}
        return redirect(f"{request.path}?{urlencode(query)}")

    managers = Managers(cluster=cluster)
    distinct = DistinctObjects(managers)
    rows = distinct.rows()
    if chosen["namespace"]:
        rows = rows.filter(namespace=chosen["namespace"].lower())
    if chosen["name"]:
        rows = rows.filter(name__icontains=chosen["name"])
    rows = rows.filter(controller=controller) if controller else distinct.worst_of(rows)
    # The counts ignore the filters by kind and health, because their links set those filters.
    kinds = _count_by_kind(rows, distinct)
    wanted = [each for each in kinds if not chosen["kind"] or each.has_name(chosen["kind"])]
    ranks = [_HEALTHS.index(chosen["health"])] if chosen["health"] else range(GONE)
    if chosen["kind"]:
        judges = [judge for each in wanted for judge in each.judges]
        rows = rows.filter(judged_by(judges), kind__in=[each.kind for each in wanted])
    rows = rows.filter(shown_health__in=ranks) if chosen["health"] else rows.filter(is_gone=False)

    found, cursor = objects.page(rows, request.GET.get("cursor", ""), PAGE_ROWS)
    totals = {_HEALTHS[rank]: sum(each.counts[rank] for each in kinds) for rank in range(GONE)}
    context = {
        "headline": objects_headline(totals),
        "controller": controller,
        "kinds": kinds[:_KINDS_SHOWN],
        "more_kinds": kinds[_KINDS_SHOWN:],
        "rows": _listed(found, distinct),
        "total": sum(each.counts[rank] for each in wanted for rank in ranks),
        "cursor": cursor,
        "chosen": chosen,
        "is_filtered": any(chosen.values()),
        "healths": _HEALTHS,
        "kind_names": sorted({chosen["kind"], *(each.label for each in kinds)} - {""}),
        "controllers": {
            pk: each
            for pk, each in controllers.items()
            if not cluster or each.cluster_label in ("", cluster)
        },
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


def _count_by_kind(rows: QuerySet[Any], distinct: DistinctObjects) -> list[KindCounts]:
    """Count the rows. The kind with the most objects of the worst health comes first."""
    found: dict[tuple[str, str], KindCounts] = {}
    groups = rows.order_by().values_list("controller", "observed", "kind", "shown_health")
    for controller, observed, kind, rank, count in groups.annotate(Count("id")):
        judge = Judge(controller, observed)
        group = distinct.kinds[judge].group if judge in distinct.kinds else ""
        entry = found.setdefault((kind, group), KindCounts(kind, group))
        entry.judges.add(judge)
        entry.counts[rank] += count
    names = Counter(kind for kind, _ in found)
    for entry in found.values():
        entry.has_namesake = names[entry.kind] > 1
    by_name = (found[key] for key in sorted(found))
    return sorted(by_name, key=lambda each: each.counts, reverse=True)


def _listed(rows: Sequence[TrackedObject], distinct: DistinctObjects) -> list[ListedObject]:
    """Add to each row the object's other controllers, and the findings of all of them."""
    namesakes = TrackedObject.objects.current().filter(
        name__in={row.name for row in rows}, namespace__in={row.namespace for row in rows}
    )
    by_object = defaultdict(list)
    for each in namesakes.select_related("operator", "controller").defer("facts", "reasons"):
        by_object[distinct.key_of(each)].append(each)
    open_findings = objects.OpenFindings()
    listed = []
    for row in rows:
        others = (each for each in by_object[distinct.key_of(row)] if each != row)
        judged_in = [row, *(each for each in others if each.is_gone == row.is_gone)]
        findings = dict.fromkeys(f for each in judged_in for f in open_findings.of(each))
        listed.append(ListedObject(row, distinct.health.of(row), judged_in, list(findings)))
    return listed
