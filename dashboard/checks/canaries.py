"""Builds the finding for a pause that a canary has set."""

from collections.abc import Sequence
from dataclasses import replace

from django.urls import reverse

from controllers_app.fleet.change_wording import describe_group
from controllers_app.fleet.deploy_writes import written_by
from controllers_app.fleet.pauses import PauseStatus
from controllers_app.models import Canary, Controller, Pause
from dashboard.checks.problem import Problem
from pilothouse.reports.text import object_key
from pilothouse.reports.wording import listed

_GROUPS_SHOWN = 5
_OBJECTS_NAMED = 10


def canaries_of(pauses: Sequence[PauseStatus]) -> dict[int | None, Canary]:
    """Return the canaries that set any of the pauses, by the pause's id."""
    ids = [each.pause.pk for each in pauses if each.pause.by == Pause.BY_CANARY]
    found = Canary.objects.filter(pause__in=ids).select_related("revision__operator", "pause")
    return {each.pause_id: each for each in found}


def canary_problem(pause: Problem, canary: Canary, controller: Controller) -> Problem:
    """Turn a pause's problem into a canary's. It is an error, as no person chose this pause."""
    revision = canary.revision
    deploys = revision.operator.deploys.filter(
        revision=revision.name, at__lte=canary.first_counted_at
    )
    deploy = deploys.defer("registry").first()
    written = written_by(deploy) if deploy else None
    groups = written.groups if written else []
    wrote = [f"{describe_group(each)}." for each in groups if each["controller"] == controller.name]
    if len(wrote) > _GROUPS_SHOWN:
        wrote[_GROUPS_SHOWN:] = ["The deploy's page lists more."]
    wrote += written.caveats if written else ()
    fix = (
        "Look at what it wrote. If that is right, resume the controller, which accepts the "
        "revision and lets it change the rest. If not, roll back first, and then resume."
    )
    if not revision.is_current:
        fix = "Another revision has been deployed since. Resume the controller to let that one run."
    objects = listed((object_key(*each) for each in canary.counted), _OBJECTS_NAMED)
    assert canary.pause
    return replace(
        pause,
        code="canary",
        severity="error",
        title=f"Canary pause of {controller}{canary.pause.where}",
        message="\n".join([f"{canary.pause.reason}: {objects}.", *wrote]),
        fix=fix,
        link=reverse("deploy", args=[deploy.pk]) if deploy else reverse("deploys"),
    )
