"""The list of the objects that controllers have reconciled."""

from django.core.exceptions import BadRequest
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from controllers_app.models import Controller, ReconciledObject
from controllers_app.pages.cluster_picker import with_cluster_picker
from controllers_app.search import objects
from core_app.cluster_filter import filter_by_cluster
from core_app.pages.folding import PAGE_ROWS
from core_app.pages.serving import view

_Rank = ReconciledObject.Rank
_RANKS = {
    "present": [_Rank.FAILING, _Rank.WELL],
    "failing": [_Rank.FAILING],
    "gone": [_Rank.DESELECTED, _Rank.DELETED, _Rank.ABSENT],
}


@view("GET")
@with_cluster_picker
def object_list(request: HttpRequest, cluster: str) -> HttpResponse:
    show, chosen = request.GET.get("show") or "present", request.GET.get("controller", "")
    hosted = filter_by_cluster(Controller.objects.listed().hosted(), cluster)
    controllers = {str(each.pk): each for each in hosted if not each.refused}
    if show not in _RANKS:
        raise BadRequest(f"{show!r} cannot be shown. Choose from: {', '.join(_RANKS)}.")
    if chosen and chosen not in controllers:
        raise BadRequest("No listed controller has that id.")
    ids = [int(pk) for pk in ([chosen] if chosen else controllers)]
    groups = ReconciledObject.objects.values_list("controller", "rank").annotate(n=Count("*"))
    counts = list(groups.order_by())

    def total(among: list[int], ranks: list[ReconciledObject.Rank]) -> int:
        return sum(count for pk, rank, count in counts if pk in among and rank in ranks)

    wanted = ReconciledObject.objects.filter(controller__in=ids, rank__in=_RANKS[show])
    rows, cursor = objects.page(wanted.with_last_run(), request.GET.get("cursor", ""), PAGE_ROWS)
    findings = objects.OpenFindings()
    context = {
        "rows": [(row, findings.of(row)) for row in rows],
        "cursor": cursor,
        "show": show,
        "chosen": controllers.get(chosen),
        "total": total(ids, _RANKS[show]),
        "groups": [(name, total(ids, ranks)) for name, ranks in _RANKS.items()],
        "controllers": [(each, total([each.pk], _RANKS[show])) for each in controllers.values()],
    }
    return render(request, "controllers_app/objects.html", context)
