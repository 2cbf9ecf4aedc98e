"""Decides what happens to an open finding that the leader's snapshot no longer reports.

A finding is resolved only if the leader was able to check it, and no other finding reports the same
problem for its objects. If another finding does, or may, this one is closed as abandoned. That way
each problem is listed once.
"""

from datetime import datetime, timedelta

from controllers_app.finding_codes import ABOUT_OBJECTS, HALTED_BY_PAUSE, SHOWN_BY_RUNS
from controllers_app.models import Finding, IngestState, Manager, Pause
from pilothouse.reports import findings as wire
from pilothouse.reports.snapshot import ControllerStatus, Snapshot

# A message includes ages and attempt counts, so it changes every second. If nothing else has
# changed, the row is rewritten only this often.
REFRESH_EVERY = timedelta(seconds=5)
# A new leader has no state, and needs this long to detect what the previous leader had found.
REDISCOVERY = timedelta(seconds=40)


def keys_of(report: wire.Finding) -> list[str]:
    return [f"{namespace}/{name}" for namespace, name in report["objects"]]


def _is_alike(report: wire.Finding, row: Finding) -> bool:
    """Whether the report and the row have the same code, kind and controllers."""
    if (report["code"], report["kind"]) != (row.code, row.kind):
        return False
    # For these codes, the list of controllers changes with who holds or watches the objects, so it
    # is not compared.
    return row.code in ("stuck-deletion", "watch-failing") or set(report["controllers"]) == {
        each.key for each in row.controllers.all()
    }


def is_same_problem(report: wire.Finding, row: Finding) -> bool:
    """Whether the report describes the row's problem, for any of the row's objects."""
    if not _is_alike(report, row):
        return False
    if row.code not in ABOUT_OBJECTS:
        return row.code == "watch-failing"
    return not set(row.keys).isdisjoint(keys_of(report))


def is_reported_by_another(row: Finding, leader: str, at: datetime) -> bool:
    """Whether another manager, which is still running, recently reported the finding."""
    if row.reported_by in ("", leader) or row.is_stale(at):
        return False
    return Manager.objects.filter(identity=row.reported_by, exit="").exists()


def resolve_unreported(row: Finding, leader: Manager, snapshot: Snapshot, at: datetime) -> None:
    """Resolve or abandon the finding. If the leader cannot tell, leave it to go stale."""
    alike = [each for each in snapshot["findings"] if _is_alike(each, row)]
    is_own = row.reported_by == leader.identity
    if row.code in ABOUT_OBJECTS and any(is_same_problem(each, row) for each in alike):
        if not is_reported_by_another(row, leader.identity, at):
            row.close(at, abandoned=True)  # Another finding now covers its objects.
    elif _could_check(row, snapshot) and (is_own or _has_had_time(row, leader, at)):
        names = {controller.key for controller in row.controllers.all()}
        controllers = [each for each in snapshot["controllers"] if each["key"] in names]
        if row.code in HALTED_BY_PAUSE and any(_is_paused(each, row) for each in controllers):
            return
        if any(_may_include(each, row) for each in alike):
            row.close(at, abandoned=True)
        elif is_own or all(_has_checked_objects(each, row, alike) for each in controllers):
            row.close(at, abandoned=bool(names) and not controllers)


def _may_include(report: wire.Finding, row: Finding) -> bool:
    """Whether the report's list of objects is incomplete, so that it may cover the row's."""
    is_cut = row.code in ABOUT_OBJECTS and report["count"] > len(report["objects"])
    return is_cut or report["is_summary"]


def _could_check(row: Finding, snapshot: Snapshot) -> bool:
    """Whether the manager could reach the cluster, and was watching the finding's kind."""
    if row.code in snapshot["unchecked"] or snapshot["cluster"]["reachable"] is not True:
        return False
    watches = (each for each in snapshot["watches"] if each["kind"] == row.kind)
    return all(each["state"] == "watching" for each in watches)


def _has_had_time(row: Finding, leader: Manager, at: datetime) -> bool:
    """Whether a new leader has been diagnosing for long enough to have found it again."""
    since = IngestState.objects.values_list("diagnosing_since", flat=True).get(manager=leader)
    return since is not None and at - max(since, row.last_seen) >= REDISCOVERY


def _has_checked_objects(
    controller: ControllerStatus, row: Finding, alike: list[wire.Finding]
) -> bool:
    """Whether a new leader's controller has run the finding's objects, and none is failing."""
    if row.code not in SHOWN_BY_RUNS:
        return True
    if controller["state"] != "running" or controller["catching_up"]:
        return False
    if _is_paused(controller, row):
        return False
    objects = [(key["namespace"], key["name"]) for key in row.object_keys]
    failing = {(key["namespace"], key["name"]) for key in controller["failing"]}
    failing.update((namespace, name) for each in alike for namespace, name in each["objects"])
    is_complete = controller["failing_count"] <= len(failing)
    return row.code != "failing" or (is_complete and failing.isdisjoint(objects))


def _is_paused(controller: ControllerStatus, row: Finding) -> bool:
    assert row.operator  # Every finding that a manager reports has one.
    pauses = Pause.objects.holding(row.operator, controller["key"])
    objects = row.object_keys or [{"namespace": "", "name": ""}]
    return any(pause.covers(key["namespace"], key["name"]) for pause in pauses for key in objects)
