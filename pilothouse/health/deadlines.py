"""Applies the progress deadline: an object that shows no progress for too long is degraded."""

from dataclasses import dataclass

from cachetools import LRUCache

from pilothouse.cache.store import Change
from pilothouse.diagnosis.clock import Clock
from pilothouse.diagnosis.stalls import Stall
from pilothouse.health.problems import Problem
from pilothouse.kube.conditions import as_map, is_behind
from pilothouse.kube.kind import Object
from pilothouse.kube.managed_fields import last_write
from pilothouse.reports.wording import span

_MAX_FOLLOWED = 50_000


@dataclass(slots=True)
class _Wait:
    stall: Stall
    began: float
    was_working: bool = False


class Deadlines:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._waits: LRUCache[tuple[str, str], _Wait] = LRUCache(_MAX_FOLLOWED)
        # The spec fields that were `true` when the operator last reported on each object, by uid.
        self._known_flags: LRUCache[str, frozenset[str]] = LRUCache(_MAX_FOLLOWED)

    def changed(self, change: Change) -> None:
        has_generation = change.previous and b'"observedGeneration"' in change.previous.raw
        if has_generation and is_behind(change.new) and not is_behind(change.old):
            self._known_flags[change.entry.uid] = _flags(change.old)

    def forget(self, controller: str, uid: str) -> None:
        self._waits.pop((controller, uid), None)

    def apply(
        self,
        controller: str,
        obj: Object,
        problems: list[Problem],
        deadline: float,
        *,
        also_progress: str,
        is_working: bool,
        is_held: bool,
    ) -> tuple[list[Problem], float | None]:
        """Return the problems with their start times set, and the seconds left until the deadline.

        A new value of `also_progress` counts as progress, and so does any time during which
        `is_working` is true. No problem expires while `is_held` is true, which means that the
        object is paused or has a run pending.
        """
        now, uid = self._clock.now(), obj["metadata"]["uid"]
        if (wait := self._waits.get((controller, uid))) is None:
            # The last write before the object was first seen may have been progress.
            written = min(last_write(obj) or now, now)
            began = min(max(each.since for each in problems) or written, now)
            wait = self._waits[controller, uid] = _Wait(Stall(max(began, written)), began)
        wait.stall.note(obj, now, also_progress)
        if is_working or wait.was_working:
            wait.stall.since = now
        wait.was_working = is_working
        problems = [
            each if 0 < each.since <= now else each._replace(since=wait.began) for each in problems
        ]
        if self._may_be_suspended(obj, problems):
            return [each._replace(can_expire=False) for each in problems], None
        if is_working or is_held:
            return problems, None
        if (left := deadline - self._clock.since(wait.stall.since)) > 0:
            return problems, left
        return [_expired(each, deadline) for each in problems], None

    def _may_be_suspended(self, obj: Object, problems: list[Problem]) -> bool:
        """Return whether an edit that the operator has not reported on set a spec field to `true`.

        Any such field might tell the operator to leave the object alone.
        """
        known = self._known_flags.get(obj["metadata"]["uid"], frozenset())
        return any(each.code == "not-observed" for each in problems) and not _flags(obj) <= known


def _expired(problem: Problem, deadline: float) -> Problem:
    if problem.health != "progressing" or not problem.can_expire:
        return problem
    text = f"{problem.text} It has shown no progress for over {span(deadline)}."
    return problem._replace(health="degraded", text=text, is_overdue=True, patience=0)


def _flags(obj: Object) -> frozenset[str]:
    return frozenset(name for name, value in as_map(obj.get("spec")).items() if value is True)
