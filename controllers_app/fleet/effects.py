"""Builds the message that follows an action: what the user asked for, and what is confirmed."""

import time
from collections.abc import Iterable, Sequence

from django.conf import settings

from controllers_app.fleet.pauses import PauseStatus
from controllers_app.fleet.status import ControllerStatus, Fleet
from controllers_app.models import AuditEntry, Controller, Pause
from controllers_app.models.actions import ObjectScope
from pilothouse.reports.text import counted

_MAX_LISTED = 3


def after_pause(pause: Pause, is_new: bool) -> str:
    fleet = Fleet()
    status, what = fleet.pause(pause), f"{pause.controller} for {pause.scope}{pause.where}"
    return _sentences(
        f"Asked to pause {what}." if is_new else f"You have already asked to pause {what}.",
        status.detail,
        unused_scope_warning(status),
        _other_pauses("Also paused", fleet, pause.controller, pause),
    )


def await_confirmation(pauses: Sequence[Pause]) -> list[PauseStatus]:
    """Wait briefly for the managers to confirm the pauses, and return the pauses' statuses."""
    deadline = time.monotonic() + settings.ANSWER_WAIT
    while True:
        statuses = list(map(Fleet().pause, pauses))
        if time.monotonic() >= deadline or all(each.state != "pausing" for each in statuses):
            return statuses
        time.sleep(0.1)


def why_not_pausable(status: ControllerStatus) -> str:
    """Return why pausing the controller would stop nothing, or "" if it can be paused."""
    if error := status.controller.why_unsupported("pause"):
        return str(error)
    if status.state == "removed":
        return f"{status.controller} no longer runs, so there is nothing to pause. {status.detail}"
    return ""


def unused_scope_warning(status: PauseStatus) -> str:
    """Return a warning if no run is on record in the pause's namespace or for its object.

    There is no warning if the manager has reported that the scope is empty, because the pause's own
    status then says so.
    """
    pause = status.pause
    scope = {column: value for column in ("namespace", "name") if (value := getattr(pause, column))}
    held = Controller.objects.filter(operator__in=status.operators, key=pause.controller.key)
    if not scope or status.is_empty or any(c.reconciles.filter(**scope).exists() for c in held):
        return ""
    return f"No run is on record for {pause.scope}, so perhaps the pause covers nothing yet."


def after_resume(pause: Pause, has_ended_it: bool) -> str:
    fleet, controller = Fleet(), pause.controller
    return _sentences(
        f"Ended {pause.by}'s pause of {controller} for {pause.scope}{pause.where}."
        if has_ended_it
        else "That pause had already ended.",
        _other_pauses("Still paused", fleet, controller, pause),
        why_not_running(fleet, controller),
    )


def after_reconcile(controller: Controller, entry: AuditEntry) -> str:
    """Wait briefly for the manager to write its answer to `entry`, and describe that answer."""
    fleet = Fleet()
    main = fleet.main_manager(controller.operator_id)
    deadline = time.monotonic() + (settings.ANSWER_WAIT if main and main.leader else 0)
    while entry.queued is None and not entry.detail and time.monotonic() < deadline:
        time.sleep(0.05)
        entry.refresh_from_db(fields=["queued", "detail"])
    if entry.queued == 0:
        return f"Nothing will run. {entry.detail}"
    asked = f"Asked {controller} to reconcile {entry.scope}."
    answer = entry.detail or why_not_running(fleet, controller) or "The manager has yet to answer."
    if entry.queued:
        answer = f"It has queued {counted(entry.queued, 'object')}."
    return _sentences(
        asked, answer, _other_pauses("Runs wait while it is paused", fleet, controller, entry)
    )


def why_not_running(fleet: Fleet, controller: Controller) -> str:
    """Return why the controller may not be running, apart from pauses."""
    status = fleet.controller(controller)
    return status.detail if status.state != "running" or status.stale else ""


def _other_pauses(opening: str, fleet: Fleet, controller: Controller, scope: ObjectScope) -> str:
    """Describe the other pauses that overlap the scope."""
    pauses = (status.pause for status in fleet.controller(controller).pauses)
    return list_pauses(opening, (each for each in pauses if each != scope and each.overlaps(scope)))


def list_pauses(opening: str, pauses: Iterable[Pause]) -> str:
    """Return a sentence that lists the pauses after `opening`, or "" if there are none."""
    parts = [f"by {each.by} for {each.scope}{each.where}" for each in pauses]
    if len(parts) > _MAX_LISTED:
        parts[_MAX_LISTED:] = [f"and {len(parts) - _MAX_LISTED} more"]
    return f"{opening} {', '.join(parts)}." if parts else ""


def _sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))
