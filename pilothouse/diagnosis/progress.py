"""Distinguishes a loop from a long job, by the values that a series of steps writes.

A step is a run, or one change to an observed object. A step makes progress if it writes an object
or a field that the series has not written before. It also makes progress if it keeps moving a
number in one direction. The names of fields play no part.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from itertools import takewhile
from typing import NamedTuple

from pilothouse.cache.store import Change
from pilothouse.client.written import Written
from pilothouse.diagnosis.clock import Clock
from pilothouse.diagnosis.repeats import Repeats
from pilothouse.diagnosis.thresholds import LONG_LOOP_RUNS, LOOP_RUNS
from pilothouse.diagnosis.values import read_value
from pilothouse.kube.diff import Path, changed_paths, json_at
from pilothouse.kube.kind import Key, Kind, Object

_MAX_PATHS = 100  # The most fields that are read from one write.
_MAX_REMEMBERED = 2000  # The most fields, states or places that one series remembers.


class Place(NamedTuple):
    """Where a change was made. The path is empty for a creation or a deletion."""

    kind: Kind
    key: Key
    path: str


class _Trend(NamedTuple):
    number: float
    direction: int = 0  # 1 is up, -1 is down, and 0 means that it has not moved yet.
    moves: int = 0  # How many moves in a row have gone in that direction.

    def moved_to(self, number: float) -> "_Trend":
        direction = 1 if number > self.number else -1
        return _Trend(number, direction, 1 if direction == -self.direction else self.moves + 1)


class _Field(NamedTuple):
    digest: int
    trends: dict[int, _Trend]  # One for each number in the value.


class WriteSeries:
    def __init__(self, clock: Clock) -> None:
        self.steps = Repeats(clock)
        self.without_progress = Repeats(clock, LONG_LOOP_RUNS)
        # Steps that also returned to an earlier state.
        self.without_news = Repeats(clock, LOOP_RUNS)
        self.is_loop = False
        self.triggers: Counter[Place] = Counter()  # The changes that triggered the steps.
        self._clock = clock
        self._fields: dict[Hashable, _Field] = {}
        self._state = 0  # One digest of all the values in `_fields`.
        self._earlier_states = {self._state}
        self._has_progressed = False

    def note_write(self, written: Written) -> None:
        if written.resource.kind.kind == "Event":
            return  # A loop that reports each of its runs in an Event is still a loop.
        if written.is_creation or written.is_deletion:
            self._note_value(written.target, b"" if written.is_deletion else b"exists")
        if written.changed is not None:
            self._note_fields(written.target, written.stored, written.changed)
        elif not written.is_deletion:
            sent = written.sent or written.stored
            self._note_fields(written.target, sent, changed_paths({}, sent))

    def note_change(self, kind: Kind, change: Change) -> None:
        # Watched values are tracked apart from written ones. A watch lags behind the writes, so
        # mixing the two would make a number seem to change direction.
        self._note_fields(("watched", kind, change.entry.key), change.new, change.paths)

    def add_triggers(self, places: Iterable[Place], weight: int = 1) -> None:
        if len(self.triggers) > _MAX_REMEMBERED:
            self.triggers.clear()
        self.triggers.update(dict.fromkeys(places, weight))

    def end_step(self) -> None:
        """Judge all that has been noted since the last step ended."""
        self.steps.add()
        if self._has_progressed or self._state not in self._earlier_states:
            self.without_news.reset()
        else:
            self.without_news.add()
        if self._has_progressed:
            self.is_loop = self._has_progressed = False
            self.without_progress.reset()
            self.triggers = Counter(dict.fromkeys(list(self.triggers)[-_MAX_PATHS:], 0))
        else:
            self.without_progress.add()
        self.is_loop |= self.without_news.is_established or self.without_progress.is_established
        if len(self._earlier_states) > _MAX_REMEMBERED:
            self._earlier_states.clear()
        self._earlier_states.add(self._state)

    def main_triggers(self) -> list[Place]:
        """Return the places whose changes have caused most of the steps since the last progress."""
        ranked = self.triggers.most_common(20)
        return [place for place, count in ranked if count * 2 > ranked[0][1]]

    def _note_fields(self, target: Hashable, obj: Object, paths: Sequence[Path]) -> None:
        paths = [path for path in paths[:_MAX_PATHS] if path[-1] != "observedGeneration"]
        # Each list is also read as a whole, because steady growth or shrinkage is progress.
        lists = (tuple(takewhile(lambda part: isinstance(part, str), path)) for path in paths)
        for path in {*paths, *lists}:
            self._note_value((target, path), json_at(obj, path))

    def _note_value(self, name: Hashable, json: bytes) -> None:
        digest, numbers = read_value(json, self._clock.now())
        earlier = self._fields.pop(name, None)
        self._has_progressed |= earlier is None
        # After a number changes direction, it needs `LOOP_RUNS` moves one way to count again.
        trends = {}
        for position, number in numbers.items():
            trend = _Trend(number, moves=0 if earlier else LOOP_RUNS)
            if earlier and (trend := earlier.trends.get(position, trend)).number != number:
                trend = trend.moved_to(number)
                self._has_progressed |= trend.moves >= LOOP_RUNS
            trends[position] = trend
        self._fields[name] = _Field(digest, trends)
        self._state ^= hash((name, digest)) ^ (hash((name, earlier.digest)) if earlier else 0)
        if len(self._fields) > _MAX_REMEMBERED:
            del self._fields[next(iter(self._fields))]
