"""Decides the origin of each run: someone's edit, the manager's start, or routine work.

The runs that one event leads to form a chain: its retries, its requeues, and the runs that its
writes trigger. They all have the origin of the first. A deploy's page and the canary count only the
runs that no edit asked for.
"""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from cachetools import FIFOCache

from pilothouse.cache.entry import CachedObject
from pilothouse.controller.causes import Cause
from pilothouse.controller.run import Run
from pilothouse.kube.conditions import is_behind
from pilothouse.kube.kind import Key, Kind, Object
from pilothouse.kube.managed_fields import last_spec_writers
from pilothouse.reports.records import Origin

_ROUTINE = ("period", "requeue", "manual", "daemon")
SCHEDULED = ("startup", *_ROUTINE)
SOON = 5  # A run that asks for the next one within this many seconds is retrying, and not polling.
# For this many seconds after an edit, a requeue may be its next step. Later ones are polling.
EDIT_REQUEUES_FOR = 600
_WRITES_KEPT = 20_000


class WriteOrigins:
    """The origin of the latest write to each object. All controllers of a manager share it."""

    def __init__(self) -> None:
        self._origins: FIFOCache[tuple[str, Key], Origin] = FIFOCache(_WRITES_KEPT)

    def note(self, kind: Kind, key: Key, origin: Origin) -> None:
        self._origins[kind.kind, key] = origin

    def of(self, cause: Cause) -> Origin | None:
        return self._origins.get((cause.kind.kind, cause.source)) if cause.kind else None


class _Chain(NamedTuple):
    origin: Origin
    began: float = 0
    is_settled: bool = False  # The work that began the chain has come to an end.
    timers: tuple[str, ...] = ()  # The kopf timers and daemons that have run in the chain.


class Origins:
    """Keeps the current chain of each of one controller's objects."""

    def __init__(
        self,
        operator: str,
        kind: Kind,
        writes: WriteOrigins,
        is_operators: Callable[[Cause], bool],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`is_operators` says whether one of this manager's controllers made a change."""
        self._operator, self._kind, self._clock = operator, kind, clock
        self._writes, self._is_operators = writes, is_operators
        self._chains: dict[Key, _Chain] = {}

    def begin(self, key: Key, causes: Sequence[Cause], entry: CachedObject | None) -> Origin:
        """Return the origin of a run that is about to start. `entry` is its object."""
        if origin := self._new_origin(key, causes, entry):
            self._chains[key] = _Chain(origin, self._clock())
        return self._chains[key].origin

    def begin_timer(self, key: Key, handler: str) -> Origin:
        """Return the origin of a kopf timer's or daemon's call. Later calls are routine work."""
        chain = self._chains.get(key, _Chain("start"))
        if handler in chain.timers:
            return "routine"
        self._chains[key] = chain._replace(timers=(*chain.timers, handler))
        return chain.origin

    def end(self, run: Run) -> None:
        if chain := self._chains.get(run.work.key):
            self._chains[run.work.key] = chain._replace(
                origin=run.context.origin, is_settled=settles(run)
            )

    def end_timer(self, run: Run, handler: str) -> None:
        """If a timer's first call has failed or must wait, its next call joins the chain too."""
        chain = self._chains.get(run.work.key)
        if chain and chain.origin == run.context.origin and not settles(run):
            others = tuple(each for each in chain.timers if each != handler)
            self._chains[run.work.key] = chain._replace(timers=others)

    def forget(self, key: Key) -> None:
        self._chains.pop(key, None)

    def clear(self) -> None:
        self._chains.clear()

    def _new_origin(
        self, key: Key, causes: Sequence[Cause], entry: CachedObject | None
    ) -> Origin | None:
        """Return the origin of the chain that the causes begin, or None if the last one goes on."""
        chain, edits = self._chains.get(key), [each for each in causes if each.is_edit]
        is_startup = chain is None and any(each.type == "startup" for each in causes)
        if is_startup:
            # The new code's first run must not escape the canary because a child was scaled, a
            # shared ConfigMap was edited, or Helm relabelled everything at the same time.
            edits = [each for each in edits if self._is_own_edit(each, key)]
        inherited = set(map(self._origin_of, edits))
        if "edit" in inherited:
            return "edit"
        if chain is None:
            is_routine = "routine" in inherited or (entry is None and "start" not in inherited)
            if is_routine and not is_startup:
                return "routine"
            return "edit" if entry and self._awaits_work(entry) else "start"
        if not chain.is_settled:
            return None
        if "start" in inherited:
            return "start"
        routine = {each.type for each in causes}.intersection(_ROUTINE)
        if chain.origin == "edit" and self._clock() - chain.began < EDIT_REQUEUES_FOR:
            routine.discard("requeue")
        if routine or "routine" in inherited:
            return "routine"
        # A child's new status may begin an edit's next step. After a start, it is routine work.
        is_reported = any(each.kind and not each.own_write for each in causes)
        return "routine" if chain.origin == "start" and is_reported else None

    def _awaits_work(self, entry: CachedObject) -> bool:
        """Return whether the object itself shows an edit that was made while no manager ran."""
        if entry.terminating or b'"observedGeneration"' not in entry.raw:
            return entry.terminating
        obj = entry.load()
        return is_behind(obj) and not is_spec_written_by(self._operator, obj)

    def _is_own_edit(self, cause: Cause, key: Key) -> bool:
        """Return whether the object itself was created, deleted, or changed outside metadata."""
        is_relabelling = cause.paths and all(each.startswith("metadata") for each in cause.paths)
        return (cause.kind, cause.source) == (self._kind, key) and not is_relabelling

    def _origin_of(self, cause: Cause) -> Origin | None:
        """A change by the operator itself has the origin of the run that made it."""
        if cause.own_write:
            return self._writes.of(cause)
        return (self._writes.of(cause) if self._is_operators(cause) else None) or "edit"


def is_spec_written_by(operator: str, obj: Object) -> bool:
    """Return whether the operator's own code may have made the last change to the spec."""
    return any(each.startswith(f"{operator}/") or each == "kopf" for each in last_spec_writers(obj))


def settles(run: Run) -> bool:
    """Return whether the run finished its work. A requeue counts as finished if it only polls."""
    if run.context.withdrawn_because:
        return False
    is_polling = not run.journal.changes or (run.asked_delay or 0) >= SOON
    return run.outcome == "success" or (
        run.outcome == "requeue" and not run.waiting_for and is_polling
    )
