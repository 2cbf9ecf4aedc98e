"""Works out whether a pause holds yet, and what it is waiting for."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from controllers_app.fleet.managers import Managers, ManagerStatus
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
    is_empty: bool = False  # Whether the managers have reported that no object is in its scope.
    # The operator's row on each cluster that the pause reaches.
    operators: list[Operator] = field(default_factory=list)

    @property
    def clusters(self) -> list[str]:
        return sorted(o.cluster_name for o in self.operators if o.cluster and not o.retired_at)


def status_in_force(pause: Pause, operators: list[Operator], managers: Managers) -> PauseStatus:
    """Return the status of a pause that has not ended. `operators` are the rows that it reaches."""
    found = (managers.reports.get((each.pk, pause.controller.key)) for each in operators)
    reports = [each[2] for each in found if each]
    deletions = [key for report in reports for key in report["held_deletions"]]
    held = [key for key in deletions if pause.covers(key["namespace"], key["name"])]
    tasks = [task for report in reports for task in report["held_tasks"]]
    in_use = [each for each in operators if not each.retired_at]
    empty = [report for report in reports if pause.pk in report["empty_pauses"]]
    is_empty = bool(empty) and len(empty) >= len(in_use)

    # Once a manager has acknowledged a pause, it obeys it even if it loses the database.
    awaited = [
        status
        for operator in operators
        for status in managers.managers_of(operator.pk)
        if (status.manager.revision < pause.revision or str(pause.pk) in status.manager.draining)
        and (status.state != "silent" or _may_lead(status.manager, managers))
    ]
    runs = [run for status in awaited for run in status.manager.draining.get(str(pause.pk), [])]
    state: PauseState = "pausing" if awaited else "paused"
    sentences = []
    if silent := [status for status in awaited if status.state == "silent"]:
        state = "unconfirmed"
        sentences.append(f"Whether it holds is unknown: {_name(silent)} stopped reporting.")
    elif runs:
        sentences += _describe_runs(runs)
    elif awaited:
        sentences.append(f"Waiting to hear from {_name(awaited)}.")
    sentences += _describe_tasks([t for t in tasks if pause.covers(t["namespace"], t["name"])])

    own = pause.controller.operator
    if is_empty:
        sentences.append(f"It covers nothing yet: no {pause.controller.kind} is in its scope.")
    elif not in_use:
        sentences.append("Its operator is retired. The pause will hold if it starts again.")
    elif in_use == [own] and managers.is_removed(pause.controller) and not reports:
        sentences.append("It covers nothing: the controller has been removed or renamed.")
    others = [each.cluster_name or "an unknown cluster" for each in in_use if each != own]
    if others and not pause.all_clusters:
        sentences.append(f"It also holds on {listed(others, 5)}, which may be the same cluster.")
    return PauseStatus(pause, state, " ".join(sentences), runs, held, is_empty, operators)


def _name(statuses: list[ManagerStatus]) -> str:
    hosts = dict.fromkeys(status.manager.host for status in statuses)
    return f"the manager{'s' if len(statuses) > 1 else ''} on {listed(hosts, 5)}"


def _describe_runs(runs: list[wire.RunningKey]) -> Iterator[str]:
    if any("daemon" not in run for run in runs):
        yield "Waiting for runs under way to end."
    if daemons := dict.fromkeys(run["daemon"] for run in runs if "daemon" in run):
        yield f"Waiting for these daemons to stop: {listed(daemons, 5)}."


def _describe_tasks(tasks: list[wire.HeldTask]) -> Iterator[str]:
    def name(task: wire.HeldTask) -> str:
        return f"{task['handler']} on {object_key(task['namespace'], task['name'])}"

    if held := [name(each) for each in tasks if not each["refused"]]:
        yield f"It holds the writes of background tasks from: {listed(held, 5)}."
    if refused := [name(each) for each in tasks if each["refused"]]:
        yield f"It has refused the writes of background tasks from: {listed(refused, 5)}."
        yield "If that error ended a task, resuming does not start the task again."


def _may_lead(silent: Manager, managers: Managers) -> bool:
    """Return whether a silent manager could still reconcile.

    A former leader cannot reconcile once another manager holds its Lease. A silent standby could
    take the lead, because it may only be cut off from the database.
    """
    return not (silent.leader and managers.is_lease_held(silent))
