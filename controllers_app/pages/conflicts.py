"""The page that lists conflicting registrations."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from controllers_app.fleet.status import Fleet
from controllers_app.models import Conflict
from controllers_app.pages.cluster_picker import with_cluster_picker
from core_app.cluster_filter import filter_by_cluster
from core_app.pages.serving import view
from core_app.pages.states import SEVERITIES


@view("GET")
@with_cluster_picker
def conflict_list(request: HttpRequest, cluster: str) -> HttpResponse:
    conflicts = sorted(
        filter_by_cluster(Conflict.objects.select_related("operator"), cluster),
        key=lambda conflict: SEVERITIES.index(conflict.severity),
    )
    fleet = Fleet(cluster=cluster)
    current = {status.manager.operator_id for status in fleet.managers if status.state == "live"}
    context = {"fleet": fleet, "conflicts": conflicts, "current": current}
    return render(request, "controllers_app/conflicts.html", context)
