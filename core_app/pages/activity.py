"""Turns roll-ups into the figures and charts for the period that a page shows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property

from django.http import HttpRequest

from core_app.history.rollups import Point, Stats, Window
from core_app.pages import charts
from core_app.pages.charts import Chart, Series
from core_app.pages.serving import choice_parameter
from core_app.pages.states import style_of
from core_app.times import from_epoch

SPARKLINE_POINTS = 30


@dataclass(frozen=True)
class Period:
    key: str
    label: str
    length: timedelta

    @cached_property
    def window(self) -> Window:
        """The period's window. It is fixed at first use, so that all figures of a page agree."""
        return Window.last(self.length)


PERIODS = (
    Period("15m", "15 min", timedelta(minutes=15)),
    Period("1h", "1 h", timedelta(hours=1)),
    Period("6h", "6 h", timedelta(hours=6)),
    Period("24h", "24 h", timedelta(hours=24)),
    Period("7d", "7 d", timedelta(days=7)),
    Period("30d", "30 d", timedelta(days=30)),
)


@dataclass(frozen=True)
class Activity:
    stats: Stats
    rate: Chart
    latency: Chart


def chosen_period(request: HttpRequest) -> Period:
    by_key = {period.key: period for period in PERIODS}
    key = choice_parameter(request, "period", by_key) or PERIODS[0].key
    return replace(by_key[key])  # Each request needs a copy, because `window` is cached.


def activity(points: Sequence[Point], period: Period, events: Sequence[charts.Event]) -> Activity:
    starts = [point.start for point in points]
    axis = charts.TimeAxis(
        starts, from_epoch(period.window.end), period.length.total_seconds(), events
    )
    latencies = [
        Series("p50", "info", [point.stats.p50_ms for point in points]),
        Series("p95", "violet", [point.stats.p95_ms for point in points]),
    ]
    return Activity(
        stats=combined(points),
        rate=charts.bar_chart(_rates(points), axis),
        latency=charts.latency_chart(latencies, axis),
    )


def sparkline(points: Sequence[Point]) -> Chart:
    return charts.sparkline(_rates(points))


def combined(points: Sequence[Point]) -> Stats:
    """Return the sum of the points' stats."""
    return Stats.sum([point.stats for point in points])


def _rates(points: Sequence[Point]) -> list[Series]:
    slots = [(point.stats.results, point.stats.seconds) for point in points]
    return [
        Series(
            result,
            style_of(result).tone,
            [counts[result] * 60 / seconds for counts, seconds in slots],
            [counts[result] for counts, _ in slots],
        )
        for result in points[0].stats.results
    ]
