"""Whether a pause holds yet, and what it waits for."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from controllers_app.fleet.managers import Managers
from controllers_app.models import Manager, Operator, Pause
from pilothouse.reports import snapshot as wire
from pilothouse.reports.text import object_key
from pilothouse.reports.wording import listed

PauseState: TypeAlias = Literal["pausing", "paused", "unconfirmed", "resumed", "expired"]


@dataclass(frozen=True)
class PauseStatus:
    pause: Pause
    state: PauseState
    detail: str = ""
    waiting_for: list[wire.RunningKey] = field(default_factory=list)
    held_deletions: list[wire.HeldDeletion] = field(default_factory=list)
    is_empty: bool = False  # its manager has said that no object is in its scope
    operators: list[Operator] = field(default_factory=list)  # the rows that it reaches

    @property
    def clusters(self) -> list[str]:
        return sorted(o.cluster_name for o in self.operators if o.cluster and not o.retired_at)


def status_in_force(pause: Pause, operators: list[Operator], managers: Managers) -> PauseStatus:
    """`operators` are the rows that the pause reaches."""
    reports = (managers.reports.get((each.pk, pause.controller.key)) for each in operators)
    found = [each[2] for each in reports if each]
    deletions = [key for report in found for key in report["held_deletions"]]
    held = [key for key in deletions if pause.covers(key["namespace"], key["name"])]

    # A manager that has acknowledged keeps to the pause whatever becomes of it afterwards.
    awaited = [
        status
        for operator in operators
        for status in managers.managers_of(operator.pk)
        if (status.manager.revision < pause.revision or str(pause.pk) in status.manager.draining)
        and (status.state != "silent" or _may_lead(status.manager, managers))
    ]
    runs = [run for status in awaited for run in status.manager.draining.get(str(pause.pk), [])]
    state: PauseState = "pausing" if awaited else "paused"
    detail = ""
    if silent := [status.manager.identity for status in awaited if status.state == "silent"]:
        state = "unconfirmed"
        detail = f"Whether it holds is unknown, as {', '.join(silent)} is silent."
    elif runs:
        daemons = dict.fromkeys(run["daemon"] for run in runs if "daemon" in run)
        detail = "Waiting for runs under way to end." * any("daemon" not in run for run in runs)
        detail += f" Waiting for these daemons to stop: {listed(daemons, 5)}." * bool(daemons)
    elif awaited:
        detail = f"Waiting to hear from {', '.join(s.manager.identity for s in awaited)}."
    tasks = [task for report in found for task in report["held_tasks"]]
    detail += _about_tasks(
        [each for each in tasks if pause.covers(each["namespace"], each["name"])]
    )
    in_use = [each for each in operators if not each.retired_at]
    empty = [report for report in found if pause.pk in report["empty_pauses"]]
    is_empty = bool(empty) and len(empty) >= len(in_use)
    if is_empty:
        detail += f" It covers nothing yet: no {pause.controller.kind} is in its scope."
    elif not in_use:
        detail += " Its operator is no longer run. It will hold if that starts again."
    elif (
        in_use == [pause.controller.operator]
        and managers.is_removed(pause.controller)
        and not found
    ):
        detail += " It covers nothing: the controller has been removed or renamed."
    others = [
        o.cluster_name or "an unknown cluster" for o in in_use if o != pause.controller.operator
    ]
    if others and not pause.all_clusters:
        detail += f" It also holds on {listed(others, 5)}, which may be the same cluster."
    return PauseStatus(pause, state, detail.strip(), runs, held, is_empty, operators)


def _about_tasks(tasks: list[wire.HeldTask]) -> str:
    def named(*, refused: bool) -> str:
        chosen = (each for each in tasks if each["refused"] is refused)
        return listed(
            (f"{t['handler']} on {object_key(t['namespace'], t['name'])}" for t in chosen), 5
        )

    text = ""
    if any(not each["refused"] for each in tasks):
        text += f" It holds the writes of background tasks from: {named(refused=False)}."
    if any(each["refused"] for each in tasks):
        text += (
            f" It has refused the writes of background tasks from: {named(refused=True)}. "
            "If that error ended a task, resuming does not start the task again."
        )
    return text


def _may_lead(silent: Manager, managers: Managers) -> bool:
    """An old leader cannot reconcile once another has its Lease.

    A silent standby can: it may only be cut off from the database.
    """
    return not (silent.leader and managers.is_lease_held(silent))
