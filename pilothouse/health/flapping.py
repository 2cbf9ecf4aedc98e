"""Notices a condition that keeps changing its status, although nobody edits the object."""

from dataclasses import dataclass

from pilothouse.cache.store import Change
from pilothouse.diagnosis.clock import Clock
from pilothouse.diagnosis.detector import MAX_TRACKED
from pilothouse.diagnosis.repeats import Repeats
from pilothouse.diagnosis.thresholds import REPEATS
from pilothouse.health.edits import is_edit
from pilothouse.health.problems import Problem
from pilothouse.health.status import FAILURE_CONDITIONS, READY_CONDITIONS
from pilothouse.kube.conditions import conditions_by_type
from pilothouse.kube.kind import Kind, Object
from pilothouse.reports.fair_table import FairTable

# Other conditions, such as Running and Reconciling, exist to change with every run.
_WATCHED = (*READY_CONDITIONS, *FAILURE_CONDITIONS)


@dataclass(slots=True)
class _Flips:
    status: str
    repeats: Repeats


class Flapping:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._objects: FairTable[str, dict[str, _Flips]] = FairTable(MAX_TRACKED)  # By uid.

    def changed(self, kind: Kind, change: Change) -> None:
        uid = change.entry.uid
        if change.previous is None or (uid in self._objects and any(map(is_edit, change.paths))):
            self.forget(uid)
        elif b'"conditions"' in change.previous.raw:
            before = _statuses(change.old)
            for name, status in _statuses(change.new).items():
                if before.get(name) != status:
                    self._count(kind, uid, name, status, before.get(name))

    def _count(self, kind: Kind, uid: str, name: str, status: str, before: str | None) -> None:
        conditions = self._objects.get(uid) or {}
        if flips := conditions.get(name):
            if flips.status != status:  # A change to Unknown and back does not count.
                flips.status = status
                flips.repeats.add_or_restart()
        elif before and (conditions or self._objects.has_room_for(kind)):
            conditions[name] = _Flips(status, Repeats(self._clock, REPEATS + 1))
            conditions[name].repeats.add()
            self._objects.put(uid, conditions, owner=kind)

    def forget(self, uid: str) -> None:
        self._objects.pop(uid)

    def problems(self, uid: str) -> list[Problem]:
        return [
            Problem(
                "flapping",
                "degraded",
                f"{name} keeps changing between True and False, although nobody has edited the "
                "object.",
                flips.repeats.since,
                cause=name,
                paths=("status.conditions",),
                patience=0,
            )
            for name, flips in (self._objects.get(uid) or {}).items()
            if flips.repeats.is_ongoing
        ]


def _statuses(obj: Object) -> dict[str, str]:
    conditions = conditions_by_type(obj)
    found = {name: conditions[name].get("status") for name in _WATCHED if name in conditions}
    return {name: status for name, status in found.items() if status in ("True", "False")}
