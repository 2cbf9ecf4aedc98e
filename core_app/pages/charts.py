"""Turns series of numbers into the SVG paths and labels of charts.

A chart is one unit wide per time slot and `HEIGHT` units high; the browser stretches it.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby

from core_app.pages.formats import compact, milliseconds, span

HEIGHT = 100

# A bar has a minimum height, so that one failure among thousands of successes is still visible.
_MIN_BAR_HEIGHT = 1.5
_BAR_WIDTH = 0.76


@dataclass(frozen=True)
class Series:
    label: str
    tone: str
    values: Sequence[float | None]  # One value per slot, or None where nothing was measured.
    counts: Sequence[int] = ()  # If the values are rates, these are the counts that they come from.


@dataclass(frozen=True)
class Event:
    """A moment to mark on a chart, with a link."""

    at: datetime
    label: str
    url: str


@dataclass(frozen=True)
class TimeAxis:
    starts: Sequence[datetime]  # The start of each slot.
    end: datetime
    seconds: float
    events: Sequence[Event] = ()

    def percent(self, at: datetime) -> str:
        """Return a moment's position on the axis, as a CSS percentage."""
        slot = max(bisect_right(self.starts, at) - 1, 0)
        start, end = [*self.starts, self.end][slot : slot + 2]
        within = (at - start) / (end - start) if end > start else 0
        return f"{(slot + min(max(within, 0), 1)) / len(self.starts):.2%}"


@dataclass(frozen=True)
class Shape:
    tone: str
    style: str  # A class of charts.css.
    path: str


@dataclass(frozen=True)
class Chart:
    width: int
    shapes: list[Shape]
    legend: Sequence[Series] = ()
    y_labels: Sequence[str] = ()  # The top label comes first.
    x_labels: Sequence[str] = ()
    tips: Sequence[str] = ()  # One tooltip per slot.
    events: Sequence[tuple[str, Event]] = ()  # Each event has its position on the axis.


def bar_chart(series: Sequence[Series], axis: TimeAxis) -> Chart:
    """Return a chart of stacked bars, with the first series at the bottom."""
    top = ceiling(_tallest_stack(series))
    return _with_axes(_bars(series, top), series, top, axis, compact)


def latency_chart(series: Sequence[Series], axis: TimeAxis) -> Chart:
    top = ceiling(max((value or 0 for one in series for value in one.values), default=0))
    shapes = [shape for one in series for shape in _line(one, top)]
    return _with_axes(shapes, series, top, axis, milliseconds)


def sparkline(series: Sequence[Series]) -> Chart:
    return Chart(len(series[0].values), _bars(series, _tallest_stack(series)))


def wires(count: int) -> list[str]:
    """Return SVG curves that join `count` rows on the left to one point on the right."""
    heights = ((row + 0.5) * HEIGHT / count for row in range(count))
    return [f"M0 {y:.1f}C50 {y:.1f} 50 50 100 50" for y in heights]


def ceiling(value: float) -> float:
    """Round the value up for the top of an axis, so that the middle label is round too."""
    if value <= 0:
        return 2
    magnitude = 10.0 ** math.floor(math.log10(value))
    return next(
        n * magnitude for n in (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10) if n * magnitude >= value
    )


def _tallest_stack(series: Sequence[Series]) -> float:
    slots = zip(*(one.values for one in series), strict=True)
    return max((sum(value or 0 for value in slot) for slot in slots), default=0)


def _bars(series: Sequence[Series], top: float) -> list[Shape]:
    floors: dict[int, float] = {}
    shapes = []
    for one in series:
        path = ""
        for slot, value in enumerate(one.values):
            if value:
                height = max(value / top * HEIGHT, _MIN_BAR_HEIGHT)
                floor = floors.get(slot, HEIGHT)
                floors[slot] = floor - height
                left = slot + (1 - _BAR_WIDTH) / 2
                path += f"M{left:.2f} {floor:.1f}v{-height:.1f}h{_BAR_WIDTH}v{height:.1f}z"
        if path:
            shapes.append(Shape(one.tone, "bars", path))
    return shapes


def _line(series: Series, top: float) -> list[Shape]:
    """Return a line that breaks where nothing was measured. An isolated point becomes a dot."""
    paths = {"area": "", "line": "", "dots": ""}
    for _, stretch in groupby(enumerate(series.values), key=lambda pair: pair[1] is None):
        points = [(slot + 0.5, value) for slot, value in stretch if value is not None]
        path = "M" + "L".join(f"{x} {HEIGHT - value / top * HEIGHT:.1f}" for x, value in points)
        if len(points) == 1:
            paths["dots"] += f"{path}h0"
        elif points:
            paths["line"] += path
            paths["area"] += f"{path}V{HEIGHT}H{points[0][0]}z"
    return [Shape(series.tone, style, path) for style, path in paths.items() if path]


def _with_axes(
    shapes: list[Shape],
    series: Sequence[Series],
    top: float,
    axis: TimeAxis,
    write: Callable[[float], str],
) -> Chart:
    tips = []
    for slot, start in enumerate(axis.starts):
        lines = [
            f"{one.label}: {f'{one.counts[slot]:,}' if one.counts else write(value)}"
            for one in series
            if (value := one.values[slot])
        ]
        tips.append(
            "\n".join([f"{start.astimezone(UTC):%Y-%m-%d %H:%M} UTC", *(lines or ["none"])])
        )
    seconds = axis.seconds
    return Chart(
        width=len(axis.starts),
        shapes=shapes,
        legend=[one for one in series if any(one.values)],
        y_labels=[write(top), write(top / 2), "0"] if shapes else ["", "", "0"],
        x_labels=[*(f"{span(seconds * part)} ago" for part in _marks(seconds)), "now"],
        tips=tips,
        events=[(axis.percent(event.at), event) for event in axis.events],
    )


def _marks(seconds: float) -> list[float]:
    """Return the fractions of the time axis to label, chosen so that labels are whole units."""
    parts = 7 if round(seconds / 86400) == 7 else 3
    return [part / parts for part in range(parts, 0, -1)]
