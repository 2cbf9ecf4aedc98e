"""Counts an object's self-triggered runs, and limits the rate of a very long series of them.

A run is self-triggered if only the controller's own writes or immediate requeues asked for it.
A series is a row of such runs. Any other run ends it, such as one for someone else's edit.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from pilothouse.kube.kind import Key, Kind
from pilothouse.reports.records import Write

LONG_SERIES = 10  # An object's answer mentions a series of at least this many runs.
LIMIT_AFTER = 1000  # After this many runs, the rest of a series is rate-limited.
# The seconds from one limited run's start to the next. A shorter requeue counts as immediate.
MIN_INTERVAL = 0.1
# A series also ends if no run is asked for within this many seconds of the last one's end.
ENDS_AFTER = 5
_MAX_PATHS = 100


@dataclass(slots=True)
class Series:
    """One object's self-triggered runs in a row. Times come from the queue's clock."""

    since: float
    last_started_at: float
    runs: int = 0
    idle_since: float | None = None  # None while a run is due or under way.
    # For each kind and path that was changed: how often, and the number of the last run to do so.
    _changes: dict[tuple[str, str], tuple[int, int]] = field(default_factory=dict)

    @property
    def is_limited(self) -> bool:
        return self.runs >= LIMIT_AFTER

    def note_writes(self, writes: Iterable[Write], kind: Kind, key: Key) -> None:
        """Count the paths that the latest run changed. `kind` and `key` name its own object."""
        for write in writes:
            if write["verb"] == "event" or not write["changed"]:
                continue
            is_own = (write["kind"], write["namespace"], write["name"]) == (kind.kind, *key)
            for path in write["paths"]:
                place = "" if is_own else write["kind"], path
                times, _ = self._changes.pop(place, (0, 0))
                self._changes[place] = times + 1, self.runs
                if len(self._changes) > _MAX_PATHS:
                    del self._changes[next(iter(self._changes))]

    def changing_paths(self) -> list[str]:
        """Return the paths that were changed more than once, and within the last ten runs."""
        return [
            f"{path} of a {kind}" if kind else path
            for (kind, path), (times, last_run) in sorted(self._changes.items())
            if times > 1 and self.runs - last_run < LONG_SERIES
        ]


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
