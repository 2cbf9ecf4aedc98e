"""The first lines of the pages about controllers and objects. The bad news comes first."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

from controllers_app.fleet.status import ControllerStatus
from pilothouse.reports.health import WORST_FIRST
from pilothouse.reports.text import counted
from pilothouse.reports.wording import listed

_UNKNOWN = "State unknown"
_STOPPED = "Not running"
_TROUBLED = "Running with problems"
_PAUSED = "Paused"


def objects_headline(counts: Mapping[Any, int]) -> str:
    """Return a sentence such as "2 of 40 objects are degraded and 1 is progressing."."""
    total = sum(counts.values())
    unwell = [
        (each, counts[each]) for each in WORST_FIRST if each != "healthy" and counts.get(each)
    ]
    if not total:
        return ""
    if not unwell:
        return "The one object is healthy." if total == 1 else f"All {total:,} objects are healthy."
    (health, count), *others = unwell
    first = f"{count:,} of {counted(total, 'object')} {_state(count, health)}"
    return f"{listed([first, *(f'{n:,} {_state(n, each)}' for each, n in others)], 4)}."


def _state(count: int, health: str) -> str:
    if health == "unknown":
        return f"{'has' if count == 1 else 'have'} an unknown health"
    return f"{'is' if count == 1 else 'are'} {health}"


def controllers_headline(statuses: Sequence[ControllerStatus], troubled: Container[int]) -> str:
    """Name the controllers that are not running, and those whose ids are in `troubled`."""
    names: dict[str, list[str]] = {label: [] for label in (_UNKNOWN, _STOPPED, _TROUBLED, _PAUSED)}
    is_ambiguous = len({status.controller.operator_id for status in statuses}) > 1
    for status in statuses:
        controller = status.controller
        name = f"{controller.operator}/{controller}" if is_ambiguous else controller.name
        if status.stale or status.alive is None:
            names[_UNKNOWN].append(name)
        elif status.state != "running":
            names[_STOPPED].append(name)
        elif status.pause_state not in (None, "partial"):
            names[_PAUSED].append(name)
        elif controller.pk in troubled:
            names[_TROUBLED].append(name)
    if sentences := [f"{label}: {listed(each, 5)}." for label, each in names.items() if each]:
        return " ".join(sentences)
    if len(statuses) > 1:
        return f"All {len(statuses)} controllers are running."
    return "The controller is running." if statuses else ""
