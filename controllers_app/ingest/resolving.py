"""What becomes of an open finding that the leader's snapshot leaves out.

Being left out is not enough to resolve it. The leader must have been able to look, and its objects
must not be in the same trouble under another finding.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta

from controllers_app.models import Feed, Finding, Manager, Pause
from pilothouse.reports import findings as wire
from pilothouse.reports.snapshot import ControllerStatus, Snapshot
from pilothouse.reports.text import clip

# Messages tell ages and attempts, so they differ every second. That alone is not worth a write.
REFRESH_EVERY = timedelta(seconds=5)
# A new leader starts with no memory, and needs this long to find again what its forerunner found.
REDISCOVERY = timedelta(seconds=40)
_LOOPS = ("hot-loop", "lost-write", "recreate-loop", "shared-child", "spinning")
# These are about an object's state, whatever the error, line or field of the moment.
_ABOUT_OBJECTS = (
    *_LOOPS,
    "failing",
    "slow-reconcile",
    "stuck-deletion",
    "orphaned-finalizer",
    "not-converging",
)
_GOES_ON = "It goes on, with another cause:"
# A pause stops these without mending them.
_HALTED_BY_PAUSE = (*_LOOPS, "field-fight", "saturated-queue")
_SHOWN_BY_RUNS = (*_HALTED_BY_PAUSE, "failing", "slow-reconcile", "mapper-failing")


def keys_of(report: wire.Finding) -> list[str]:
    return [f"{namespace}/{name}" for namespace, name in report["objects"]]


def concerns(report: wire.Finding, row: Finding, keys: Sequence[str]) -> bool:
    """Whether the report is of the same trouble as the row, with any of these objects."""
    if (report["code"], report["kind"]) != (row.code, row.kind):
        return False
    if row.code not in _ABOUT_OBJECTS:
        return row.code == "watch-failing"
    same_controllers = set(report["controllers"]) == {each.key for each in row.controllers.all()}
    is_same = same_controllers or row.code == "stuck-deletion"
    return is_same and not set(keys).isdisjoint(keys_of(report))


def settle(row: Finding, leader: Manager, snapshot: Snapshot, at: datetime) -> None:
    """Resolve the finding, confirm it, or leave it to go stale if the leader cannot tell."""
    ever = [*row.keys, *row.former_keys]
    successor = next((each for each in snapshot["findings"] if concerns(each, row, ever)), None)
    is_own = row.reported_by == leader.identity
    if row.code == "history-gap":
        row.close(at)
    elif successor and row.code in _ABOUT_OBJECTS:
        _point_to(successor, row, at)
    elif _could_see(row, snapshot) and (is_own or _has_had_time(row, leader, at)):
        names = {controller.key for controller in row.controllers.all()}
        controllers = [each for each in snapshot["controllers"] if each["key"] in names]
        if row.code in _HALTED_BY_PAUSE and any(_is_paused(each, row) for each in controllers):
            return
        if is_own or all(_has_looked(each, row) for each in controllers):
            row.close(at, abandoned=bool(names) and not controllers)


def _point_to(successor: wire.Finding, row: Finding, at: datetime) -> None:
    ever = {*row.keys, *row.former_keys}
    keys = [key for key in keys_of(successor) if key in ever]
    if (
        keys != row.keys
        or not row.message.startswith(_GOES_ON)
        or at - row.last_seen >= REFRESH_EVERY
    ):
        row.note_leavers(keys)
        row.keys, row.count, row.last_seen = keys, len(keys), at
        row.message = clip(f"{_GOES_ON} {successor['message']}")
        row.fix, row.snippet, row.pauses = (
            successor["fix"],
            successor["snippet"],
            successor["pauses"],
        )
        row.save()


def _could_see(row: Finding, snapshot: Snapshot) -> bool:
    if row.code in snapshot.get("unchecked", ()) or snapshot["cluster"]["reachable"] is not True:
        return False
    alike = (each for each in snapshot["findings"] if each["code"] == row.code)
    if row.code in _ABOUT_OBJECTS and any(
        f["count"] > len(f["objects"]) for f in alike if f["kind"] == row.kind
    ):
        return False  # its objects may be among those that a longer list leaves off
    watches = (each for each in snapshot["watches"] if each["kind"] == row.kind)
    return all(each["state"] == "watching" for each in watches)


def _has_had_time(row: Finding, leader: Manager, at: datetime) -> bool:
    since = Feed.objects.values_list("diagnosing_since", flat=True).get(manager=leader)
    return since is not None and at - max(since, row.last_seen) >= REDISCOVERY


def _has_looked(controller: ControllerStatus, row: Finding) -> bool:
    """Whether a new leader's controller has run the finding's objects, and found them well."""
    if row.code not in _SHOWN_BY_RUNS:
        return True
    if controller["state"] != "running" or controller.get("catching_up"):
        return False
    if _is_paused(controller, row):
        return False
    objects = [(key["namespace"], key["name"]) for key in row.object_keys]
    failing = {(key["namespace"], key["name"]) for key in controller["failing"]}
    is_whole = controller["failing_count"] == len(failing)
    return row.code != "failing" or (is_whole and failing.isdisjoint(objects))


def _is_paused(controller: ControllerStatus, row: Finding) -> bool:
    pauses = Pause.objects.holding(row.operator, controller["key"])
    objects = row.object_keys or [{"namespace": "", "name": ""}]
    return any(pause.covers(key["namespace"], key["name"]) for pause in pauses for key in objects)
