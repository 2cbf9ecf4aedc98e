"""`hot-loop`: a controller's own writes keep triggering it.

The evidence is a run that only its own writes asked for, and that changed something again. A
healthy controller soon makes a run that changes nothing, which ends the chain.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from pilothouse.controller.causes import Cause
from pilothouse.controller.queue import Work
from pilothouse.diagnosis.thresholds import Thresholds
from pilothouse.diagnosis.wording import listed, named
from pilothouse.kube.kind import Key, Kind
from pilothouse.reports.findings import Finding, finding

_IDLE = 5  # a chain whose next link has not come by then is over
_REMEMBERED = 5000


class Place(NamedTuple):
    kind: Kind
    source: Key
    path: str  # "" for a creation or a deletion


@dataclass
class _Count:
    runs: int = 0
    since: float = field(default_factory=time.time)

    def reached(self, runs: int, seconds: float) -> bool:
        return self.runs >= runs and time.time() - self.since >= seconds


@dataclass
class _Chain:
    total: _Count = field(default_factory=_Count)
    steps: _Count = field(default_factory=_Count)  # in a row, with no new object or field
    repeats: _Count = field(default_factory=_Count)  # in a row, with no new value either
    places: Counter[Place] = field(default_factory=Counter)
    marks: set[int] = field(default_factory=set)
    last_at: float = 0
    hot: bool = False

    def extend(self, causes: list[Cause]) -> None:
        places = {place for cause in causes if cause.own_write for place in _places(cause)}
        marks = {mark for cause in causes if cause.own_write for mark in cause.marks}
        if len(self.marks) > _REMEMBERED:
            self.marks.clear()
            self.places = Counter(dict(self.places.most_common(_REMEMBERED // 10)))
        if not places <= self.places.keys():
            self.steps = _Count()
        if not marks <= self.marks:
            self.repeats = _Count()
        self.places.update(places)
        self.marks |= marks
        for count in (self.total, self.steps, self.repeats):
            count.runs += 1

    def busiest_places(self) -> list[Place]:
        (_, most), *_ = ranked = self.places.most_common(20)
        return [place for place, count in ranked if count * 2 > most]


def _places(cause: Cause) -> list[Place]:
    return [Place(cause.kind, cause.source, p) for p in cause.paths or [""]] if cause.kind else []


class HotLoops:
    """Finds the hot loops of one controller, and slows them."""

    def __init__(self, operator: str, controller: str, kind: Kind, thresholds: Thresholds) -> None:
        self._operator = operator
        self._controller = controller
        self._kind = kind
        self._thresholds = thresholds
        self._chains: dict[Key, _Chain] = {}

    def is_echo(self, key: Key, cause: Cause) -> bool:
        """Whether another writer's change is only a reaction to the chain's own writes."""
        chain = self._chains.get(key)
        if chain is None or cause.kind is None or cause.type != "updated":
            return False
        if any(place in chain.places for place in _places(cause)):
            return False  # that is a fight
        if (cause.writer or "").startswith(f"{self._operator}/"):
            # A sister controller that writes the time whenever we do.
            is_old = chain.marks.issuperset(cause.marks)
            chain.marks.update(cause.marks)
            return is_old
        # The child's own controller, such as a Deployment's, reporting on what we wrote.
        is_report = all(
            path.startswith(("status.", "metadata.annotations")) for path in cause.paths
        )
        child = cause.kind, cause.source
        return (
            is_report and child != (self._kind, key) and any(p[:2] == child for p in chain.places)
        )

    def after_run(self, work: Work, changed: bool, pending: Work | None) -> float | None:
        """Returns how long after this run's start its own writes may trigger the next."""
        key, limits = work.key, self._thresholds
        later = pending.causes if pending else []
        chain = self._chains.get(key)
        if changed and any(cause.own_write or cause.echo for cause in work.causes):
            chain = chain or self._chains.setdefault(key, _Chain())
            chain.last_at = time.monotonic()
            if all(cause.own_write or cause.echo for cause in (*work.causes, *later)):
                chain.extend(work.causes)
            else:  # what it wrote may answer the other cause, so this run proves nothing
                own = (
                    place for cause in work.causes if cause.own_write for place in _places(cause)
                )
                chain.places.update(
                    dict.fromkeys(own, 0) if len(chain.places) < _REMEMBERED else ()
                )
            # Echoes alone, queued before their chain was forgotten, leave no write to blame.
            chain.hot |= any(chain.places.values()) and (
                chain.repeats.reached(limits.loop_repeats, limits.loop_repeats_for)
                or chain.steps.reached(limits.loop_steps, limits.loop_steps_for)
                or chain.total.reached(limits.loop_runaway, limits.loop_steps_for)
            )
        elif chain and not any(cause.own_write for cause in later):
            # Someone's edit can slip in between a write and its event.
            slipped_in = changed and chain.hot and time.monotonic() - chain.last_at < _IDLE
            if not slipped_in:
                self.forget(key)
                return None
        return limits.loop_pace if chain and chain.hot else None

    def forget(self, key: Key) -> None:
        self._chains.pop(key, None)

    def findings(self, is_busy: Callable[[Key], bool]) -> Iterator[Finding]:
        groups: dict[tuple[tuple[str, ...], bool], list[Key]] = {}
        for key, chain in sorted(self._chains.items()):
            if not is_busy(key) and time.monotonic() - chain.last_at > _IDLE:
                self.forget(key)
            elif chain.hot:
                busiest_places = chain.busiest_places()
                changes = tuple(sorted({self._describe(key, place) for place in busiest_places}))
                groups.setdefault((changes, any(not p.path for p in busiest_places)), []).append(
                    key
                )
        for (changes, makes_objects), keys in groups.items():
            chain = self._chains[keys[0]]
            yield finding(
                "hot-loop",
                "warning",
                [self._controller, *changes],
                message=f"{self._controller} keeps triggering itself on {named(self._kind, keys)}: "
                f"each run {listed(changes)}, which starts the next. It is slowed to about one "
                "run a second.",
                fix="Give children fixed names and `apply` them, so that a second run finds them "
                "as it wants them."
                if makes_objects
                else "Write only what follows from the object's state: no current time, counter or "
                "random value. `set_condition` keeps lastTransitionTime still. For a heartbeat in "
                "the status, filter with `when=generation_changed`.",
                since=min(self._chains[key].total.since for key in keys),
                controllers=[self._controller],
                kind=self._kind,
                objects=keys,
                paths=sorted({place.path for place in chain.busiest_places() if place.path}),
                writers=[f"{self._operator}/{self._controller}"],
            )

    def _describe(self, key: Key, place: Place) -> str:
        if not place.path:
            return f"creates or deletes a {place.kind.kind}"
        is_child = (place.kind, place.source) != (self._kind, key)
        return f"changes {place.path}" + (f" of its {place.kind.kind}" if is_child else "")
