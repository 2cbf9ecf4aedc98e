"""What is read from kopf's registry, with no cluster."""

import gc
import weakref

import kopf
import pytest

from pilothouse import Manager
from pilothouse.kopf.registration import read_handlers, register, source_of


def is_big(*_, **__):
    return True


def handler(**_):
    pass


@pytest.mark.parametrize(
    ("filters", "text"),
    [
        ({}, ""),
        ({"labels": {"tier": "gold", "old": kopf.ABSENT}}, "label tier=gold, label old absent"),
        ({"labels": {"tier": ""}}, "label tier=''"),
        ({"labels": {"size": is_big}}, "label size accepted by is_big"),
        ({"annotations": {"a/b": kopf.PRESENT}}, "annotation a/b present"),
        ({"field": "spec.size"}, "field spec.size"),
        ({"field": "spec.size", "value": 0}, "field spec.size=0"),
        ({"field": "spec.size", "value": "3"}, "field spec.size='3'"),
        ({"field": "spec.size", "value": kopf.ABSENT}, "field spec.size absent"),
        ({"field": "spec.a", "old": kopf.ABSENT, "new": 2}, "old spec.a absent, new spec.a=2"),
        ({"when": is_big}, "when is_big"),
    ],
)
def test_a_filter_is_shown_with_what_it_asks_for(registry, filters, text):
    kopf.on.update("widgets", **filters)(handler)
    assert [each.describe()["filters"] for each in read_handlers(registry)] == [text]


def test_the_source_of_a_sub_handler_is_read_once_and_does_not_keep_it_alive():
    def sub_handler_for(body):
        return lambda **_: body

    first = sub_handler_for({})
    source, alive = source_of(first), weakref.ref(first)
    assert source.call["code"] == "return lambda **_: body"
    assert source_of(sub_handler_for({})) is source
    del first
    gc.collect()
    assert alive() is None


def is_small(**_):
    return False


def conflicts_of(registry, *decorators):
    for decorator in decorators:
        decorator(lambda **_: None)
    register(manager := Manager("shop"), registry)
    return manager.registry.conflicts()


GOLD, SIZE = {"tier": "gold"}, "spec.size"


@pytest.mark.parametrize(
    ("one", "other", "severity"),
    [
        ("widgets", "widget", "error"),
        ("policy.example.com", "Policy", "error"),
        ("deploy", "deployments", "error"),
        ("wd", "widgets", "warning"),
        (kopf.EVERYTHING, "widgets", "warning"),
        ("wd", "pods", None),
        ("wd.example.org", "widgets.example.com", None),
        ("gadgets", "widgets", None),
        ("po", "svc", None),
    ],
)
def test_one_id_clashes_by_what_the_names_of_the_kinds_prove(registry, one, other, severity):
    found = conflicts_of(registry, kopf.on.create(one, id="a"), kopf.on.create(other, id="a"))
    assert [each["severity"] for each in found] == ([severity] if severity else [])
    assert all(("a cluster" in each["message"]) == (severity == "warning") for each in found)


@pytest.mark.parametrize(
    ("on", "one", "other", "severity", "second_serves"),
    [
        ("create", {}, {"labels": GOLD}, "error", False),
        ("create", {"labels": GOLD}, {"labels": {"tier": kopf.PRESENT}}, "error", True),
        ("create", {"labels": GOLD}, {"labels": {"size": "big"}}, "error", True),
        ("create", {"labels": GOLD}, {"labels": {"tier": kopf.ABSENT}}, None, None),
        ("create", {"labels": GOLD}, {"labels": {"tier": "tin"}}, None, None),
        ("create", {"labels": GOLD}, {"labels": {"tier": is_big}}, "warning", True),
        ("create", {"when": is_big}, {"when": is_small}, "warning", True),
        ("create", {"when": is_big}, {"when": is_big}, "error", False),
        ("create", {"when": is_big}, {}, "error", True),
        ("create", {"field": SIZE, "value": 1}, {"field": SIZE, "value": 2}, None, None),
        # kopf compares `value` with both the old and the new value, and a new object has no old.
        ("update", {"field": SIZE, "value": 1}, {"field": SIZE, "value": 2}, "error", True),
        ("create", {"field": SIZE, "value": kopf.ABSENT}, {"field": SIZE}, "error", True),
        ("update", {"field": SIZE, "new": 1}, {"field": SIZE, "new": 2}, None, None),
        ("event", {}, {}, None, None),
        ("index", {}, {}, "error", True),
        ("validate", {}, {}, "error", True),
        # kopf calls every handler of a path, whatever its operations are.
        ("validate", {"operations": ["CREATE"]}, {"operations": ["UPDATE"]}, "error", True),
        ("validate", {}, {"subresource": "status"}, "info", True),
        ("mutate", {"when": is_big}, {"when": is_small}, "warning", True),
    ],
)
def test_one_id_clashes_by_what_the_filters_prove(
    registry, on, one, other, severity, second_serves
):
    decorators = (getattr(kopf.on, on)("widgets", id="a", **each) for each in (one, other))
    found = conflicts_of(registry, *decorators)
    assert [(each["severity"], each["claimants"][1]["serving"]) for each in found] == (
        [(severity, second_serves)] if severity else []
    )
    assert all(("is unknown" in each["message"]) == (severity == "warning") for each in found)


def test_a_mutating_and_a_validating_handler_with_one_id_clash(registry):
    decorators = kopf.on.mutate("widgets", id="a"), kopf.on.validate("widgets", id="a")
    (conflict,) = conflicts_of(registry, *decorators)
    assert (conflict["severity"], conflict["subject"]) == ("error", "/a of widgets")
    assert "a denial by an earlier one is lost" in conflict["message"]
