import pytest

from pilothouse.reports.pauses import PauseScope


@pytest.mark.parametrize(
    ("scope", "covered"),
    [
        (("", ""), ["shop/a", "shop/b", "lab/a", "/a"]),
        (("shop", ""), ["shop/a", "shop/b"]),
        (("shop", "a"), ["shop/a", "/a"]),
        (("", "a"), ["shop/a", "lab/a", "/a"]),
    ],
)
def test_a_pause_covers_the_objects_in_its_scope_until_it_expires(scope, covered):
    pause, objects = PauseScope(1, "thing", *scope, 100), ["shop/a", "shop/b", "lab/a", "/a"]
    assert [each for each in objects if pause.covers(*each.split("/"), at=99.9)] == covered
    assert [each for each in objects if pause.covers(*each.split("/"), at=100)] == []


def test_the_time_defaults_to_now():
    assert not PauseScope(1, "thing", expires_at=100).covers("shop", "a")
    assert PauseScope(1, "thing").covers("shop", "a")
