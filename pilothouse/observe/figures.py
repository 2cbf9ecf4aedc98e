"""Computes totals, rates and latency from successive readings of a metrics page."""

import math
from collections import deque
from collections.abc import Mapping

from pilothouse.observe.series import Reading
from pilothouse.reports.scrapes import Figures

WINDOW = 300  # seconds

Counters = Mapping[str | float, float]


class RunningTotals:
    """The counters of one controller or webhook path, summed across its operator's restarts."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._last = Reading()
        self._totals: deque[tuple[float, Counters]] = deque()  # Oldest first, within the window.

    def has_reset(self, reading: Reading) -> bool:
        return reading.counters.get("total", 0) < self._last.counters.get("total", 0)

    def restart(self) -> None:
        """Count the next reading from zero, because the operator has restarted."""
        self._last = Reading()

    def add(self, reading: Reading, now: float) -> None:
        totals = dict(self._totals[-1][1]) if self._totals else {}
        for name, value in reading.counters.items():
            totals[name] = totals.get(name, 0) + max(value - self._last.counters.get(name, 0), 0)
        self._last = reading
        self._totals.append((now, totals))
        while now - self._totals[0][0] > WINDOW:
            self._totals.popleft()

    def figures(self) -> Figures:
        (since, first), (now, totals) = self._totals[0], self._totals[-1]
        recent = {name: value - first.get(name, 0) for name, value in totals.items() if now > since}
        count, gauges = recent.get("count"), self._last.gauges
        return {
            "name": self._name,
            "total": _rounded(totals.get("total")),
            "errors": _rounded(totals.get("errors")),
            "requeues": _rounded(totals.get("requeues")),
            "window": round(now - since, 3),
            "recent": _rounded(recent.get("total")),
            "recent_errors": _rounded(recent.get("errors")),
            "mean_ms": round(recent["sum"] * 1000 / count, 3)
            if count and "sum" in recent
            else None,
            "p95_at_most_ms": _bucket_bound_ms(recent, 0.95 * count) if count else None,
            "queue_depth": _rounded(gauges.get("queue_depth")),
            "active": _rounded(gauges.get("active")),
            "workers": _rounded(gauges.get("workers")),
            "longest_running": gauges.get("longest_running"),
        }


def _rounded(value: float | None) -> int | None:
    return None if value is None else round(value)


def _bucket_bound_ms(recent: Counters, rank: float) -> float | None:
    """Return the upper bound of the first histogram bucket with at least `rank` samples."""
    enough = (le for le, count in recent.items() if isinstance(le, float) and count >= rank)
    bound = min(enough, default=math.inf) * 1000
    return None if math.isinf(bound) else round(bound, 6)
