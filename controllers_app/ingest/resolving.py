"""Decides what happens to an open finding that is missing from the leader's snapshot.

The finding is resolved only if the leader was able to check it, and no other finding reports the
same problem for its objects. If another finding reports that problem, or may do so, the missing
finding is closed as abandoned. Each problem is then listed only once.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta

from controllers_app.finding_codes import ABOUT_OBJECTS, HALTED_BY_PAUSE, SHOWN_BY_RUNS
from controllers_app.models import Finding, IngestState, Manager, Pause, TrackedObject
from controllers_app.models.finding_objects import Member, distinct_objects, members_of
from pilothouse.kube.kind import DNS_LABEL
from pilothouse.reports import findings as wire
from pilothouse.reports.snapshot import ControllerStatus, Snapshot

# A message includes ages and attempt counts, so it changes every second. If nothing else has
# changed, the row is rewritten only this often.
REFRESH_EVERY = timedelta(seconds=5)
# A new leader, or a controller that has been resumed, needs this long to detect a problem again.
REDISCOVERY = timedelta(seconds=40)
# The controllers of these findings are not compared. They are whichever controllers hold or watch
# the objects at the moment, so they can change while the problem stays the same.
_OF_ANY_CONTROLLER = ("stuck-deletion", "watch-failing")
# A `failing` finding replaces these when a slow run times out, or when a clean-up fails.
_REPLACED_BY_FAILING = ("slow-reconcile", "stuck-deletion")
# Maps a code to the health that an object has until its progress deadline raises that finding.
_BEFORE_DEADLINE = {
    "degraded": TrackedObject.Health.PROGRESSING,
    "not-converging": TrackedObject.Health.PROGRESSING,
    "stuck-deletion": TrackedObject.Health.TERMINATING,
}


def _is_alike(report: wire.Finding, row: Finding) -> bool:
    """Whether the report and the row have the same code, and share a kind and a controller."""
    kinds = {report["kind"], *(each["kind"] for each in report["groups"])}
    if report["code"] != row.code or kinds.isdisjoint(_kinds_of(row)):
        return False
    names = {each.key for each in row.controllers.all()} or {""}
    return row.code in _OF_ANY_CONTROLLER or not names.isdisjoint(report["controllers"] or [""])


def _kinds_of(row: Finding) -> set[str]:
    return {row.kind, *(each["kind"] for each in row.groups if not each["has_left"])}


def _comparable(members: Iterable[Member], code: str) -> set[tuple[object, ...]]:
    return {
        ("" if code in _OF_ANY_CONTROLLER else each.controller, each.group_kind, each.key)
        for each in members
    }


def is_same_problem(report: wire.Finding, row: Finding) -> bool:
    """Whether the report has the row's code, for any of the row's objects."""
    if not _is_alike(report, row):
        return False
    if row.code not in ABOUT_OBJECTS:
        return row.code == "watch-failing"
    own = _comparable(row.members, row.code)
    return not own.isdisjoint(_comparable(members_of(report), row.code))


def _is_replaced(row: Finding, snapshot: Snapshot, *, entirely: bool) -> bool:
    """Whether other findings cover any of the row's objects, or all of them with `entirely`."""
    if row.code not in ABOUT_OBJECTS:
        return False
    codes = (row.code, "failing") if row.code in _REPLACED_BY_FAILING else (row.code,)
    others = (each for each in snapshot["findings"] if each["code"] in codes)
    covered = _comparable((member for each in others for member in members_of(each)), row.code)
    own = _comparable(row.members, row.code)
    return not own.isdisjoint(covered) and (own <= covered or not entirely)


def is_reported_by_another(row: Finding, leader: str, at: datetime) -> bool:
    """Whether another manager, which is still running, recently reported the finding."""
    if row.reported_by in ("", leader) or row.is_stale(at):
        return False
    return Manager.objects.filter(identity=row.reported_by, exit="").exists()


def resolve_unreported(row: Finding, leader: Manager, snapshot: Snapshot, at: datetime) -> None:
    """Resolve or abandon a finding that the leader does not report.

    If the leader cannot tell whether the problem has ended, the finding stays open and goes stale.
    """
    alike = [each for each in snapshot["findings"] if _is_alike(each, row)]
    is_own = row.reported_by == leader.identity
    has_had_time = is_own or _has_had_time(row, leader, at)
    # A new leader may still find the same cause on the objects that no other finding covers. Until
    # it has had time to look, only a complete replacement counts.
    if _is_replaced(row, snapshot, entirely=not has_had_time):
        if not is_reported_by_another(row, leader.identity, at):
            row.close(at, abandoned=True)
    elif _could_check(row, snapshot) and has_had_time:
        names = {controller.key for controller in row.controllers.all()}
        controllers = [each for each in snapshot["controllers"] if each["key"] in names]
        # A loop that a pause has halted needs time to show itself again after the resume.
        was_paused = (_is_paused(each, row, since=at - REDISCOVERY) for each in controllers)
        if row.code in HALTED_BY_PAUSE and any(was_paused):
            return
        if not is_own and _awaits_deadline(row, leader):
            return
        if any(_may_include(each, row) for each in alike):
            row.close(at, abandoned=True)
        elif is_own or all(_has_checked_objects(each, row, alike) for each in controllers):
            row.close(at, abandoned=bool(names) and not controllers)


def _may_include(report: wire.Finding, row: Finding) -> bool:
    """Whether the report's list of objects is incomplete, so that it may cover the row's."""
    listed = distinct_objects(members_of(report))
    return report["is_summary"] or (row.code in ABOUT_OBJECTS and report["count"] > len(listed))


def _could_check(row: Finding, snapshot: Snapshot) -> bool:
    """Whether the manager could reach the cluster, and was watching the finding's objects."""
    if row.code in snapshot["unchecked"] or snapshot["cluster"]["reachable"] is not True:
        return False
    kinds = _kinds_of(row)
    watches = (each for each in snapshot["watches"] if each["kind"] in kinds)
    blind = {each["namespace"] for each in watches if each["state"] != "watching"}
    namespaces = {each.key.partition("/")[0] for each in row.members}
    is_complete = row.code in ABOUT_OBJECTS and 0 < row.count <= len(distinct_objects(row.members))
    if is_complete and "" not in namespaces and all(map(DNS_LABEL.fullmatch, blind)):
        blind &= namespaces  # A watch that fails in another namespace hides none of the objects.
    return not blind


def _has_had_time(row: Finding, leader: Manager, at: datetime) -> bool:
    """Whether a new leader has been diagnosing for long enough to rediscover the finding."""
    since = IngestState.objects.values_list("diagnosing_since", flat=True).get(manager=leader)
    return since is not None and at - max(since, row.last_seen) >= REDISCOVERY


def _awaits_deadline(row: Finding, leader: Manager) -> bool:
    """Whether one of the finding's objects is still unready, with a deadline that has restarted.

    A new leader restarts each progress deadline, because it cannot tell whether the last write
    before its start was progress or a heartbeat.
    """
    if row.code not in _BEFORE_DEADLINE:
        return False
    waiting = TrackedObject.objects.present().filter(
        operator=leader.operator,
        health=_BEFORE_DEADLINE[row.code],
        judged_at__gte=leader.started_at,
        name__in={each["name"] for each in row.identities},
    )
    own = {(each.kind, each.key) for each in row.members}
    found = waiting.values_list("kind", "namespace", "name")
    return any((kind, f"{namespace}/{name}") in own for kind, namespace, name in found)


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
    failing = {f"{key['namespace']}/{key['name']}" for key in controller["failing"]}
    failing.update(*(_keys_under(controller, members_of(each)) for each in alike))
    is_complete = controller["failing_count"] <= len(failing)
    return row.code != "failing" or (
        is_complete and failing.isdisjoint(_keys_under(controller, row.members))
    )


def _keys_under(controller: ControllerStatus, members: Iterable[Member]) -> list[str]:
    """Return the `namespace/name` of each member that belongs to the controller."""
    return [each.key for each in members if each.controller == controller["key"]]


def _is_paused(controller: ControllerStatus, row: Finding, since: datetime | None = None) -> bool:
    """Whether a pause covers any of the finding's objects, or has done so after `since`."""
    assert row.operator  # Every finding that a manager reports has an operator.
    pauses = Pause.objects.holding(row.operator, controller["key"], since)
    scopes, at = [pause.for_manager() for pause in pauses], since.timestamp() if since else None
    objects = [key.partition("/") for key in _keys_under(controller, row.members) or ["/"]]
    return any(
        scope.covers(namespace, name, at) for scope in scopes for namespace, _, name in objects
    )
