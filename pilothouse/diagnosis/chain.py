"""One object's self-triggered runs in a row, and whether they are getting anywhere."""

import time
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pilothouse.cache.store import Change
from pilothouse.controller.causes import Cause
from pilothouse.diagnosis.evidence import Repeats
from pilothouse.diagnosis.thresholds import Thresholds
from pilothouse.diagnosis.trends import Move, mark_of, move_of
from pilothouse.kube.kind import Key, Kind
from pilothouse.reports.records import MAX_PATHS, Write

_REMEMBERED = 5000


class Place(NamedTuple):
    kind: Kind
    source: Key
    path: str  # "" for a creation or a deletion


def places_of(cause: Cause) -> list[Place]:
    return [Place(cause.kind, cause.source, p) for p in cause.paths or [""]] if cause.kind else []


def marks_of(change: Change) -> set[int]:
    """Digests of what the change wrote."""
    key, paths = change.entry.key, change.paths[:MAX_PATHS]
    marks = {hash((key, mark_of(change.new, path))) for path in paths}
    return marks or {hash((key, change.event))}


class Chain:
    def __init__(self, limits: Thresholds) -> None:
        self.total = Repeats()
        self.places: Counter[Place] = Counter()
        self.last_at = time.monotonic()
        self.is_hot = False
        self._limits = limits
        self._steps = Repeats()  # in a row, with no new object or field and no end in sight
        self._repeats = Repeats()  # in a row, with no new value either
        self._marks: set[int] = set()
        self._has_news = False  # since the last link
        self._moves: dict[Place, Move] = {}  # likewise
        self._recent: deque[dict[Place, Move]] = deque(maxlen=limits.loop_aimless)

    def remember(self, marks: set[int]) -> bool:
        """Returns whether any of the digests is new."""
        is_new = not marks <= self._marks
        if len(self._marks) > _REMEMBERED:
            self._marks.clear()
        self._marks |= marks
        return is_new

    def note(self, cause: Cause, change: Change) -> None:
        """Take in a change that may be one of its own writes."""
        self._has_news |= self.remember(marks_of(change))
        for place, path in zip(places_of(cause), change.paths, strict=False):
            if len(self._moves) < _REMEMBERED and (move := move_of(change.old, change.new, path)):
                self._moves[place] = move

    def extend(self, causes: list[Cause], writes: Sequence[Write]) -> None:
        """Add a run that nothing but its own writes asked for."""
        places = _own_places(causes)
        # A write to an object that is not watched is progress too.
        changes = (each for each in writes if each["changed"] and each["verb"] != "event")
        has_spread = self.remember({hash((w["kind"], w["namespace"], w["name"])) for w in changes})
        if has_spread or not places <= self.places.keys():
            self._steps = Repeats()
            self._recent.clear()
        elif self._nears_an_end():
            self._steps = Repeats()
        if self._has_news or has_spread:
            self._repeats = Repeats()
        self._recent.append(self._moves)
        self._has_news, self._moves = False, {}
        self._count(places, 1)
        for count in (self.total, self._steps, self._repeats):
            count.add()
        # Echoes alone, queued before their chain was forgotten, leave no write to blame.
        self.is_hot |= any(self.places.values()) and self._is_looping()

    def skip(self, causes: list[Cause]) -> None:
        """Take in a run that proves nothing."""
        self._count(_own_places(causes), 0)

    def busiest_places(self) -> list[Place]:
        (_, most), *_ = ranked = self.places.most_common(20)
        return [place for place, count in ranked if count * 2 > most]

    def _count(self, places: Iterable[Place], weight: int) -> None:
        if len(self.places) > _REMEMBERED:
            self.places = Counter(dict(self.places.most_common(_REMEMBERED // 10)))
        self.places.update(dict.fromkeys(places, weight))
        self.last_at = time.monotonic()

    def _is_looping(self) -> bool:
        limits = self._limits
        return (
            self._repeats.reached(limits.loop_repeats, limits.loop_repeats_for)
            or (self.total.reached(0, limits.loop_repeats_for) and self._is_aimless())
            or self._steps.reached(limits.loop_steps, limits.loop_steps_for)
            or self.total.reached(limits.loop_runaway, limits.loop_steps_for)
        )

    def _nears_an_end(self) -> bool:
        moves = self._moves.items()
        return any(move.has_end and self._is_steady(place, move) for place, move in moves)

    def _is_steady(self, place: Place, move: Move) -> bool:
        return all(earlier.get(place, move).is_up == move.is_up for earlier in self._recent)

    def _is_aimless(self) -> bool:
        """Whether each value that the latest runs changed has gone up and down as if at random."""
        ups: dict[Place, list[bool]] = {}
        for place, move in (each for moves in self._recent for each in moves.items()):
            if not move.may_be_random:
                return False
            ups.setdefault(place, []).append(move.is_up)
        is_mixed = all(0.25 <= sum(each) / len(each) <= 0.75 for each in ups.values())
        return len(self._recent) == self._recent.maxlen and bool(ups) and is_mixed


def _own_places(causes: list[Cause]) -> set[Place]:
    return {place for cause in causes if cause.own_write for place in places_of(cause)}
