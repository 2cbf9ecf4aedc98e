"""What to say after an action: what was asked, and what is known to hold."""

import time
from collections.abc import Iterable

from django.conf import settings

from controllers_app.fleet.pauses import PauseStatus
from controllers_app.fleet.status import Fleet
from controllers_app.models import AuditEntry, Controller, Pause
from controllers_app.models.actions import Scoped
from pilothouse.reports.text import counted

_LISTED = 3


def after_pause(pause: Pause, is_new: bool) -> str:
    fleet = Fleet()
    status, what = fleet.pause(pause), f"{pause.controller} for {pause.scope}{pause.where}"
    return _sentences(
        f"Asked to pause {what}." if is_new else f"You have already asked to pause {what}.",
        status.detail,
        unseen_scope(status),
        _others("Also paused", fleet, pause.controller, pause),
    )


def unseen_scope(status: PauseStatus) -> str:
    """A notice for a new pause, until its manager has said whether it covers anything."""
    pause = status.pause
    scope = {column: value for column in ("namespace", "name") if (value := getattr(pause, column))}
    held = Controller.objects.filter(operator__in=status.operators, key=pause.controller.key)
    if not scope or status.is_empty or any(c.reconciles.filter(**scope).exists() for c in held):
        return ""
    return f"No run is on record for {pause.scope}, so it may be that it covers nothing yet."


def after_resume(pause: Pause, has_ended_it: bool) -> str:
    fleet, controller = Fleet(), pause.controller
    return _sentences(
        f"Ended {pause.by}'s pause of {controller} for {pause.scope}{pause.where}."
        if has_ended_it
        else "That pause had already ended.",
        _others("Still paused", fleet, controller, pause),
        obstacle(fleet, controller),
    )


def after_reconcile(controller: Controller, entry: AuditEntry) -> str:
    """Waits a moment for the manager's answer, which it leaves in `entry`."""
    fleet = Fleet()
    main = fleet.main_manager(controller.operator_id)
    deadline = time.monotonic() + (settings.ANSWER_WAIT if main and main.leader else 0)
    while entry.queued is None and not entry.detail and time.monotonic() < deadline:
        time.sleep(0.05)
        entry.refresh_from_db(fields=["queued", "detail"])
    if entry.queued == 0:
        return f"Nothing will run. {entry.detail}"
    asked = f"Asked {controller} to reconcile {entry.scope}."
    answer = entry.detail or obstacle(fleet, controller) or "The manager has yet to answer."
    if entry.queued:
        answer = f"It has queued {counted(entry.queued, 'object')}."
    return _sentences(
        asked, answer, _others("Runs wait while it is paused", fleet, controller, entry)
    )


def obstacle(fleet: Fleet, controller: Controller) -> str:
    """Why the controller may not be running, pauses aside."""
    status = fleet.controller(controller)
    return status.detail if status.state != "running" or status.stale else ""


def _others(opening: str, fleet: Fleet, controller: Controller, scope: Scoped) -> str:
    """The other pauses that cover any of the scope."""
    pauses = (status.pause for status in fleet.controller(controller).pauses)
    return describe(opening, (each for each in pauses if each != scope and each.overlaps(scope)))


def describe(opening: str, pauses: Iterable[Pause]) -> str:
    parts = [f"by {each.by} for {each.scope}{each.where}" for each in pauses]
    if len(parts) > _LISTED:
        parts[_LISTED:] = [f"and {len(parts) - _LISTED} more"]
    return f"{opening} {', '.join(parts)}." if parts else ""


def _sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))
