"""Counts an object's self-triggered runs, and limits the rate of a very long series of them.

A run is self-triggered if only the controller's own writes or immediate requeues asked for it.
A series is a row of such runs. Any other run ends it, such as one for someone else's edit.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pilothouse.kube.kind import Key, Kind
from pilothouse.reports.records import Write

LONG_SERIES = 10  # An object's answer mentions a series of at least this many runs.
LIMIT_AFTER = 1000  # After this many runs, the rest of a series is rate-limited.
# The seconds from one limited run's start to the next. A shorter requeue counts as immediate.
MIN_INTERVAL = 0.1
# A series also ends if no run is asked for within this many seconds of the last one's end.
ENDS_AFTER = 5


@dataclass(slots=True)
class Series:
    """One object's self-triggered runs in a row. Times come from the queue's clock."""

    since: float
    last_started_at: float
    runs: int = 0
    idle_since: float | None = None  # None while a run is due or under way.
    _changed: tuple[list[str], ...] = ()  # The paths that each of the last ten runs changed.

    @property
    def is_limited(self) -> bool:
        return self.runs >= LIMIT_AFTER

    def note_writes(self, writes: Iterable[Write], kind: Kind, key: Key) -> None:
        """Keep the paths that the latest run changed. `kind` and `key` name its own object."""
        paths = []
        for write in writes:
            if write["changed"] and write["verb"] != "event":
                is_own = (write["kind"], write["namespace"], write["name"]) == (kind.kind, *key)
                paths += [p if is_own else f"{p} of a {write['kind']}" for p in write["paths"]]
        self._changed = (*self._changed, paths)[-LONG_SERIES:]

    def changing_paths(self) -> list[str]:
        """Return the paths that were changed more than once in the last ten runs."""
        times = Counter(path for paths in self._changed for path in paths)
        return [path for path in times if times[path] > 1]


class SeriesTable:
    """The current series of each of a controller's objects."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._series: dict[Key, Series] = {}

    def get(self, key: Key) -> Series | None:
        series = self._series.get(key)
        idle_since = series.idle_since if series else None
        if idle_since is not None and self._clock() - idle_since > ENDS_AFTER:
            self.end(key)
            return None
        return series

    def run_is_due(self, key: Key) -> None:
        """Keep the series alive for as long as the run waits for a worker."""
        if series := self.get(key):
            series.idle_since = None

    def run_started(self, key: Key, *, is_self_triggered: bool) -> Series | None:
        """Extend or end the object's series, and return it."""
        if not is_self_triggered:
            self.end(key)
            return None
        now = self._clock()
        series = self._series[key] = self.get(key) or Series(now, now)
        series.runs += 1
        series.last_started_at, series.idle_since = now, None
        return series

    def run_ended(self, key: Key) -> None:
        if series := self._series.get(key):
            series.idle_since = self._clock()

    def end(self, key: Key) -> None:
        self._series.pop(key, None)

    def not_before(self, key: Key) -> float:
        """Return the earliest time at which the object's next self-triggered run may start."""
        series = self._series.get(key)
        return series.last_started_at + MIN_INTERVAL if series and series.is_limited else 0

    def bring_forward(self, seconds: float) -> None:
        for series in self._series.values():
            series.last_started_at -= seconds
