"""Checks for controllers that are not running, are paused, or conflict with others."""

from collections.abc import Iterator
from datetime import timedelta

from django.urls import reverse

from controllers_app.fleet.status import ControllerStatus, Fleet
from controllers_app.models import Conflict, Manager
from controllers_app.models.findings import name_controllers
from dashboard.checks.canaries import canaries_of, canary_problem
from dashboard.checks.problem import Problem
from pilothouse.reports.grouping import group_by
from pilothouse.reports.text import counted

# After a manager starts or stops, its operator's controllers get this long to fill their caches or
# take the Lease.
START_UP = timedelta(seconds=15)


def waiting_controllers(fleet: Fleet) -> Iterator[Problem]:
    """Report controllers that are not running, unless another finding says why."""
    if not (waiting := [each for each in fleet.statuses if _waits_unexplained(fleet, each)]):
        return
    lately = fleet.now - START_UP
    started = Manager.objects.filter(started_at__gt=lately)
    stopped = Manager.objects.filter(last_seen__gt=lately).exclude(exit="")
    settling = set((started | stopped).values_list("operator", flat=True))
    for operator, alike in group_by(waiting, lambda each: each.controller.operator).items():
        if operator.pk in settling:
            continue
        controllers = [each.controller for each in alike]
        link = reverse("controller", args=[controllers[0].pk])
        yield Problem(
            code="controller-not-running",
            severity="warning",
            operator=operator,
            title=f"Not running: {name_controllers(controllers)}",
            message="\n".join(dict.fromkeys(each.detail for each in alike)),
            fix="A controller starts by itself once what it waits for is there. If it waits for "
            "the Lease, see who holds it with `kubectl get lease`.",
            link=link if len(controllers) == 1 else reverse("controllers"),
            controllers=controllers,
        )


def _waits_unexplained(fleet: Fleet, status: ControllerStatus) -> bool:
    operator = status.controller.operator_id
    main = fleet.main_manager(operator)
    if status.state in ("running", "removed", "refused") or not fleet.is_reporting(operator):
        return False
    is_one_silent = any(each.state == "silent" for each in fleet.managers_of(operator))
    if not main or (is_one_silent and not main.leader):
        return False
    return not status.has_failing_watch


def pauses(fleet: Fleet) -> Iterator[Problem]:
    """Report each pause, once for each cluster on which it holds."""
    controllers = {(s.controller.operator_id, s.controller.key): s for s in fleet.statuses}
    canaries = canaries_of(fleet.pauses)
    for status in fleet.pauses:
        pause = status.pause
        noun = "Unconfirmed pause" if status.state == "unconfirmed" else "Pause"
        scope = "" if pause.is_every_object else f" for {pause.scope}"
        message = f"{pause.by} paused it: “{pause.reason}” {status.detail}".rstrip()
        if status.held_deletions:
            message += f" It holds up {counted(len(status.held_deletions), 'deletion')}."
        for operator in (each for each in status.operators if not each.retired_at):
            listed = controllers.get((operator.pk, pause.controller.key))
            controller = listed.controller if listed else pause.controller
            problem = Problem(
                code="paused",
                severity="warning",
                operator=operator,
                cause=[pause.pk],
                title=f"{noun} of {controller}{scope}{pause.where}",
                message=message,
                fix=f"Ask {pause.by} before you resume it. If it is meant to last, acknowledge "
                "this finding.",
                link=reverse("controller", args=[controller.pk]),
                since=pause.created_at,
                controllers=[controller] if listed else [],
                pauses=[pause.pk],
            )
            canary = canaries.get(pause.pk)
            yield canary_problem(problem, canary, controller) if canary else problem


def conflicts(fleet: Fleet) -> Iterator[Problem]:
    """Report the warnings and errors among the conflicts of operators that may be running."""
    running = Conflict.objects.exclude(operator__in=fleet.stopped_operators)
    for conflict in running.exclude(severity="info").select_related("operator"):
        yield Problem(
            code="conflict",
            severity="error" if conflict.severity == "error" else "warning",
            operator=conflict.operator,
            cause=[conflict.code, conflict.subject, conflict.occurrence],
            title=f"Conflict over {conflict.subject}",
            message=conflict.message,
            fix=conflict.fix,
            link=f"{reverse('conflicts')}#conflict-{conflict.pk}",
        )
