"""Roll-ups hold counts and latency by minute, by hour and for all time. Charts read only these."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any, NamedTuple, Self

from django.db import connection
from django.db.models import BigIntegerField, Case, Count, F, Max, Q, QuerySet, Sum, When
from django.db.models.functions import Greatest, Least
from django.utils import timezone

from core_app.cluster_filter import filter_by_cluster
from core_app.history.tables import ERROR, WAITING, Rollup, insert_rows
from core_app.times import from_epoch

BOUNDS_MS = (1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000, 60_000, 300_000)
_BUCKETS = (*(f"ms_{bound}" for bound in BOUNDS_MS), "ms_more")
_SPANS = Rollup.Span.values
KEPT = {Rollup.Span.MINUTE: timedelta(days=3), Rollup.Span.HOUR: timedelta(days=400)}


class Sample(NamedTuple):
    owner_id: int
    started_at: float
    outcome: str
    duration_ms: float
    is_wait: bool = False


@dataclass
class Stats:
    """Counts and latency over `seconds`, or over all time if that is 0."""

    counts: dict[str, int]  # The counts by outcome, as the API and the metrics report them.
    failures: int = 0  # A run that only asked to wait is not a failure.
    seconds: float = 0
    total_ms: float = 0
    max_ms: float = 0
    histogram: list[int] = field(default_factory=lambda: [0] * len(_BUCKETS))
    waits: int = 0  # The number of runs with the outcome `error` that only asked to wait.

    @property
    def results(self) -> dict[str, int]:
        """The counts that pages show. Waits have their own count, and are not counted as errors."""
        errors = self.counts.get(ERROR, 0) - self.waits
        return self.counts | {ERROR: errors, WAITING: self.waits}

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def per_minute(self) -> float:
        return self.total * 60 / self.seconds if self.seconds else 0

    @property
    def error_share(self) -> float | None:
        return self.failures / self.total if self.total else None

    @property
    def p50_ms(self) -> float | None:
        return self.quantile(0.5)

    @property
    def p95_ms(self) -> float | None:
        return self.quantile(0.95)

    @classmethod
    def sum(cls, parts: Sequence[Self]) -> Self:
        counts: Counter[str] = Counter()
        for part in parts:
            counts.update(part.counts)
        return cls(
            counts=dict(counts),
            failures=sum(part.failures for part in parts),
            seconds=sum(part.seconds for part in parts),
            total_ms=sum(part.total_ms for part in parts),
            max_ms=max((part.max_ms for part in parts), default=0),
            histogram=[sum(part.histogram[n] for part in parts) for n in range(len(_BUCKETS))],
            waits=sum(part.waits for part in parts),
        )

    def quantile(self, share: float) -> float | None:
        """Estimate a quantile, assuming that the durations in a bucket are evenly spread."""
        rank = share * self.total
        edges = (0, *BOUNDS_MS, math.inf)
        for low, high, count in zip(edges, edges[1:], self.histogram, strict=False):
            if count and rank <= count:
                return low + (min(high, self.max_ms) - low) * rank / count
            rank -= count
        return None


class Window(NamedTuple):
    """The period that a figure covers. Its start is rounded down to the start of a roll-up.

    A figure, its chart and the search that it links to share a window, so their counts agree.
    """

    start: int  # `start` and `end` are in seconds since the epoch.
    end: float
    span: int  # The length of the roll-ups to read, in seconds.

    @classmethod
    def last(cls, length: timedelta, now: datetime | None = None) -> Self:
        end = (now or timezone.now()).timestamp()
        span = int(Rollup.Span.HOUR if length > timedelta(hours=6) else Rollup.Span.MINUTE)
        return cls(int(end - length.total_seconds()) // span * span, end, span)

    @property
    def since(self) -> str:
        """The window's start, in a form that both people and the `since:` field can read."""
        return f"{from_epoch(self.start):%Y-%m-%d %H:%M} UTC"


class Point(NamedTuple):
    start: datetime
    stats: Stats


@dataclass(frozen=True)
class Rollups:
    """Reads and updates the roll-ups of one kind of record."""

    model: type[Rollup]
    owner: str  # The column that holds the id of the controller or webhook.
    outcomes: Sequence[str]
    failures: Iterable[str]
    has_waits: bool = False  # Whether the model has the column `waits`.

    def totals(self, window: Window | None = None) -> Mapping[int, Stats]:
        """Return each owner's stats for the window, or for all time if no window is given.

        Looking up an owner that has no roll-ups gives stats of zero.
        """
        rows, seconds = self.rows().filter(span=Rollup.Span.ALL_TIME), 0.0
        if window:
            rows, seconds = self._within(window), window.end - window.start
        found = {row[self.owner]: self._stats(row, seconds) for row in self._sum(rows, self.owner)}
        return defaultdict(lambda: self._stats({}, seconds), found)

    def between(
        self, records: QuerySet[Any], owners: Sequence[int], start: datetime, end: datetime
    ) -> dict[int, Stats]:
        """Return each owner's stats between two exact times.

        Whole minutes come from the roll-ups, and the part of a minute at each end from the records.
        """
        first = min(math.ceil(start.timestamp() / 60) * 60, end.timestamp())
        last = max(end.timestamp() // 60 * 60, first)
        of_owners = Q((f"{self.owner}__in", owners))
        minutes = self.rows().filter(of_owners, span=60, start__gte=first, start__lt=last)
        seconds = (end - start).total_seconds()
        found = {
            row[self.owner]: self._stats(row, seconds) for row in self._sum(minutes, self.owner)
        }
        bucket = Case(
            *(When(duration_ms__lte=bound, then=n) for n, bound in enumerate(BOUNDS_MS)),
            default=len(BOUNDS_MS),
        )
        for since, until in ((start, from_epoch(first)), (from_epoch(last), end)):
            rows = records.filter(of_owners, started_at__gte=since, started_at__lt=until).order_by()
            groups = rows.annotate(bucket=bucket).values_list(self.owner, "outcome", "bucket")
            sums = groups.annotate(
                n=Count("*"),
                waits=Count("pk", filter=records.model.WAITS),
                ms=Sum("duration_ms"),
                most=Max("duration_ms"),
            )
            for owner, outcome, number, count, waits, total_ms, max_ms in sums:
                stats = found.setdefault(owner, self._stats({}, seconds))
                stats.counts[outcome] += count
                stats.waits += waits
                stats.failures += (count - waits) * (outcome in self.failures)
                stats.histogram[number] += count
                stats.total_ms, stats.max_ms = stats.total_ms + total_ms, max(stats.max_ms, max_ms)
        return found

    def series(
        self, window: Window, *, owners: Iterable[int] | None = None, cluster: str = ""
    ) -> list[Point]:
        """Return up to about 60 points, oldest first, summed over the owners (by default all)."""
        rows, steps = self._stepped(window, 60)
        rows = filter_by_cluster(rows, cluster)
        if owners is not None:
            rows = rows.filter(**{f"{self.owner}__in": list(owners)})
        return self._points({row["step"]: row for row in self._sum(rows, "step")}, steps)

    def series_by_owner(self, window: Window, *, points: int = 60) -> Mapping[int, list[Point]]:
        """Return a series for each owner with one query, for the sparklines of a list."""
        rows, steps = self._stepped(window, points)
        grouped: dict[int, dict[int, Mapping[str, Any]]] = defaultdict(dict)
        for row in self._sum(rows, self.owner, "step"):
            grouped[row[self.owner]][row["step"]] = row
        found = {owner: self._points(by_step, steps) for owner, by_step in grouped.items()}
        return defaultdict(lambda: self._points({}, steps), found)

    def add(self, samples: Iterable[Sample]) -> None:
        """Add the samples to the roll-ups. The caller must not add the same samples twice."""
        alike: dict[tuple[int, int, str, bool, int], list[float]] = defaultdict(list)
        for owner_id, started_at, outcome, duration_ms, is_wait in samples:
            minute, bucket = int(started_at) // 60 * 60, bisect_left(BOUNDS_MS, duration_ms)
            alike[owner_id, minute, outcome, is_wait, bucket].append(duration_ms)
        sums = self._summed_columns
        rows: dict[tuple[int, int, int], dict[str, float]] = defaultdict(
            lambda: dict.fromkeys(("max_ms", *sums), 0)
        )
        for (owner_id, minute, outcome, is_wait, bucket), durations in alike.items():
            for span in _SPANS:
                row = rows[owner_id, span, span and minute // span * span]
                row[outcome] += len(durations)
                if is_wait:
                    row["waits"] += len(durations)
                row[_BUCKETS[bucket]] += len(durations)
                row["total_ms"] += sum(durations)
                row["max_ms"] = max(row["max_ms"], *durations)
        table = self.model._meta.db_table
        greatest = "MAX" if connection.vendor == "sqlite" else "GREATEST"
        insert_rows(
            self.model,
            # The rows are sorted, so that two workers cannot deadlock.
            [
                {self.owner: owner_id, "span": span, "start": start, **row}
                for (owner_id, span, start), row in sorted(rows.items())
            ],
            f"ON CONFLICT ({self.owner}, span, start) DO UPDATE SET "
            f"max_ms = {greatest}({table}.max_ms, excluded.max_ms), "
            + ", ".join(f'"{name}" = {table}."{name}" + excluded."{name}"' for name in sums),
        )

    def rows(self) -> QuerySet[Rollup]:
        return self.model._default_manager.all()

    @property
    def _summed_columns(self) -> list[str]:
        return ["total_ms", *self.outcomes, *_BUCKETS] + ["waits"] * self.has_waits

    def _within(self, window: Window) -> QuerySet[Rollup]:
        return self.rows().filter(span=window.span, start__gte=window.start)

    def _stepped(self, window: Window, points: int) -> tuple[QuerySet[Rollup], dict[int, float]]:
        """Return the window's rows, annotated with their step's start, and each step's length."""
        start, end, span = window
        step = math.ceil((int(end) - start) // span / points) * span
        last = int(end) // step * step
        bounds = [start, *range(start // step * step + step, last + 1, step), end]
        # A step counts as at least a minute, because the rate of a few seconds is mostly noise.
        steps = {int(at): max(until - at, 60) for at, until in pairwise(bounds)}
        # The first step begins with the window. The last step also gets rows dated in the future.
        own_step = Least(
            Greatest(F("start") / step * step, start), last, output_field=BigIntegerField()
        )
        return self._within(window).annotate(step=own_step), steps

    def _sum(self, rows: QuerySet[Rollup], *keys: str) -> Iterable[Mapping[str, Any]]:
        sums = {f"all_{name}": Sum(name) for name in self._summed_columns}
        return list(rows.values(*keys).annotate(all_max_ms=Max("max_ms"), **sums).order_by())

    def _points(
        self, rows: Mapping[int, Mapping[str, Any]], steps: Mapping[int, float]
    ) -> list[Point]:
        return [
            Point(from_epoch(at), self._stats(rows.get(at, {}), seconds))
            for at, seconds in steps.items()
        ]

    def _stats(self, row: Mapping[str, Any], seconds: float) -> Stats:
        counts = {outcome: row.get(f"all_{outcome}", 0) for outcome in self.outcomes}
        waits = row.get("all_waits", 0)
        return Stats(
            counts,
            failures=sum(counts[outcome] for outcome in self.failures) - waits,
            waits=waits,
            seconds=seconds,
            total_ms=row.get("all_total_ms", 0),
            max_ms=row.get("all_max_ms", 0),
            histogram=[row.get(f"all_{bucket}", 0) for bucket in _BUCKETS],
        )
