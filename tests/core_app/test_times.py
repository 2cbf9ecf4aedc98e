"""Durations as people type them."""

from datetime import timedelta

import pytest

from core_app.times import parse_duration


@pytest.mark.parametrize(("text", "hours"), [("1h 30M", 1.5), ("0.5d", 12), ("2w", 336)])
def test_a_duration_is_read(text, hours):
    assert parse_duration(text) == timedelta(hours=hours)


@pytest.mark.parametrize(
    "text", ["5ms", "5mm", "1y", "5", "", "0s", "-1h", "3651d", "9" * 400 + "d"]
)
def test_a_slip_is_refused_and_not_taken_for_another_unit(text):
    with pytest.raises(ValueError, match=r"is not a duration|must be more than zero"):
        parse_duration(text)
