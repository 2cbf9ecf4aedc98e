from datetime import UTC, datetime, timedelta

import pytest

from core_app.pages import charts, formats
from core_app.pages.charts import Series

STARTS = [datetime(2030, 1, 31, 8, tzinfo=UTC) + timedelta(minutes=n) for n in range(3)]
END = STARTS[0] + timedelta(minutes=2, seconds=30)


def test_a_mark_stands_where_its_moment_falls_in_its_slot():
    axis = charts.TimeAxis(STARTS, END, 180)
    moments = (STARTS[0] + timedelta(seconds=each) for each in (-5, 90, 135, 999))
    assert list(map(axis.percent, moments)) == ["0.00%", "50.00%", "83.33%", "100.00%"]


def test_bars_stack_to_scale_under_a_round_top():
    series = [Series("success", "ok", [20, 0, 0]), Series("error", "error", [15, 0, 0])]
    chart = charts.bar_chart(series, charts.TimeAxis(STARTS, END, 180))
    assert chart.y_labels == ["40", "20", "0"]
    assert [shape.path for shape in chart.shapes] == [
        "M0.12 100.0v-50.0h0.76v50.0z",
        "M0.12 50.0v-37.5h0.76v37.5z",
    ]
    assert chart.tips[0] == "2030-01-31 08:00 UTC\nsuccess: 20\nerror: 15"
    assert chart.x_labels == ["3 min ago", "2 min ago", "1 min ago", "now"]


def test_one_failure_among_thousands_is_still_drawn():
    chart = charts.sparkline([Series("success", "ok", [50_000]), Series("error", "error", [1])])
    assert "v-1.5" in chart.shapes[1].path


def test_a_line_does_not_cross_time_in_which_nothing_ran():
    starts = [*STARTS, STARTS[-1] + timedelta(minutes=1)]
    area, line, dots = charts.latency_chart(
        [Series("p95", "info", [10, 5, None, 5])], charts.TimeAxis(starts, END, 240)
    ).shapes
    assert line.path == "M0.5 0.0L1.5 50.0"
    assert area.path == "M0.5 0.0L1.5 50.0V100H0.5z"
    assert dots.path == "M3.5 50.0h0"


@pytest.mark.parametrize(
    ("write", "value", "written"),
    [
        (formats.compact, 0, "0"),
        (formats.compact, 0.02, "<0.1"),
        (formats.compact, 999, "999"),
        (formats.compact, 999.7, "1k"),
        (formats.compact, 2_450_001, "2.5M"),
        (formats.percent, 0.00001, "<0.1%"),
        (formats.milliseconds, 999.9, "1 s"),
        (formats.milliseconds, 600_000, "10 min"),
        (formats.relative, 59.9, "59 s ago"),
        (formats.relative, -7200, "in 2 h"),
    ],
)
def test_numbers_are_short_and_never_round_to_nothing(write, value, written):
    assert write(value) == written
