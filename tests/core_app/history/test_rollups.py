"""Counts, rates and latency."""

from datetime import UTC, datetime, timedelta

import pytest

from controllers_app.models.history import RECONCILE_ROLLUPS as ROLLUPS
from core_app.history.rollups import Window
from tests.support import factories as make

pytestmark = pytest.mark.django_db

NOW = datetime(2030, 1, 31, 12, 30, 30, tzinfo=UTC)


def run(minutes_ago=0, **fields):
    return make.reconcile(started_at=NOW.timestamp() - minutes_ago * 60, **fields)


def test_totals_cover_their_window_or_all_time():
    shop = make.Reporter()
    shop.store(run(), run(2, outcome="error"), run(10), run(60 * 30))
    shop.store(run(), run(controller="gadget"))
    pk = shop.controller().pk
    recent = ROLLUPS.totals(Window.last(timedelta(minutes=5), NOW))[pk]
    assert (recent.total, recent.error_share) == (3, pytest.approx(1 / 3))
    assert recent.per_minute == pytest.approx(3 / 5.5)
    assert ROLLUPS.totals(Window.last(timedelta(days=1), NOW))[pk].total == 4
    assert ROLLUPS.totals()[pk].total == 5
    assert (ROLLUPS.totals()[0].total, ROLLUPS.totals()[0].p95_ms) == (0, None)


def test_a_series_has_a_point_for_every_step():
    shop = make.Reporter()
    shop.store(run(), run(2), run(2), run(15), run(controller="gadget"))
    pk, window = shop.controller().pk, Window.last(timedelta(minutes=15), NOW)
    points = ROLLUPS.series(window, owners=[pk])
    assert [point.stats.total for point in points] == [1] + [0] * 12 + [2, 0, 1]
    assert points[-1].start == NOW.replace(second=0)
    assert ROLLUPS.series_by_owner(window)[pk] == points
    assert ROLLUPS.series(window)[-1].stats.total == 2


@pytest.mark.parametrize("hours", [1, 6, 24, 7 * 24])
def test_a_long_series_has_wider_steps_and_loses_nothing(hours):
    make.Reporter().store(*(run(hours * 5 * n) for n in range(10)))
    points = ROLLUPS.series(Window.last(timedelta(hours=hours), NOW))
    assert 24 <= len(points) <= 61
    assert sum(point.stats.total for point in points) == 10


def test_quantiles_are_close_and_never_above_the_slowest_run():
    shop = make.Reporter()
    shop.store(*(run(duration_ms=ms) for ms in range(1, 801)))
    shop.store(run(controller="slow", duration_ms=900_000), run(controller="quick", duration_ms=11))
    totals = ROLLUPS.totals()
    spread = totals[shop.controller().pk]
    assert (spread.p50_ms, spread.p95_ms) == pytest.approx((400, 760))
    assert 300_000 < totals[shop.controller("slow").pk].p95_ms <= 900_000
    assert 10 < totals[shop.controller("quick").pk].p95_ms <= 11
