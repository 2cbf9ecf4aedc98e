"""Registrations that claim the same thing."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from controllers_app.fleet.status import Fleet
from controllers_app.models import Conflict
from controllers_app.pages.picking import picks_cluster
from core_app.pages.looks import SEVERITIES
from core_app.pages.serving import view


@view("GET")
@picks_cluster
def conflict_list(request: HttpRequest) -> HttpResponse:
    conflicts = sorted(
        Conflict.objects.select_related("operator"),
        key=lambda conflict: SEVERITIES.index(conflict.severity),
    )
    fleet = Fleet()
    current = {status.manager.operator_id for status in fleet.managers if status.state == "live"}
    context = {"fleet": fleet, "conflicts": conflicts, "current": current}
    return render(request, "controllers_app/conflicts.html", context)
