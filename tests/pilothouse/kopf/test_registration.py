"""What is read from kopf's registry, with no cluster."""

import gc
import weakref

import kopf
import pytest

from pilothouse.kopf.registration import read_handlers, source_of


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
