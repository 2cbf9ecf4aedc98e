"""Pilothouse judges the filters that are not callbacks exactly as kopf does."""

import itertools
from types import SimpleNamespace

import kopf
import pytest
from kopf._core.intents import causes, registries

from pilothouse.kopf.filters import judge
from pilothouse.kopf.registration import read_handlers

WANTED = [kopf.PRESENT, kopf.ABSENT, "1", 1, {"b": 1}]
STATES = [{}, {"spec": "text"}, *({"spec": {"a": each}} for each in (None, "1", 1, {"b": 1}))]
RESOURCE = kopf.Resource("example.com", "v1", "things")


def nothing(**_):
    pass


@pytest.mark.parametrize("decorator", [kopf.on.create, kopf.on.update, kopf.on.field])
def test_filters_on_a_field_in_a_change(registry, decorator):
    options = [{"value": each} for each in (None, *WANTED)]
    if decorator is not kopf.on.create:
        options += [{"old": a, "new": b} for a, b in itertools.product((None, *WANTED), repeat=2)]
    for each in options:
        decorator("things", field="spec.a", **each)(nothing)
    unused = dict.fromkeys(("indices", "logger", "memo", "patch", "initial", "reason"))

    for old, new in itertools.product([None, *STATES], STATES):
        cause = causes.ChangingCause(
            resource=RESOURCE,
            body=kopf.Body(new),
            old=old,
            new=new,
            **unused | {"indices": {}},
        )
        for handler in read_handlers(registry):
            expected = bool(registries.match(handler.original, cause))
            assert judge(handler, new, (old, new)).is_accepted == expected, (handler, old, new)


def test_filters_on_the_present_state(registry):
    for wanted in WANTED:
        kopf.on.event("things", field="spec.a", value=wanted)(nothing)
        kopf.on.event("things", labels={"a": wanted})(nothing)
        kopf.on.event("things", annotations={"a": wanted})(nothing)
    metadata = [{part: {"a": v}} for part in ("labels", "annotations") for v in ("1", "")]

    for body in [*STATES, *({"metadata": each} for each in metadata)]:
        cause = SimpleNamespace(resource=RESOURCE, body=kopf.Body(body), kwargs={})
        for handler in read_handlers(registry):
            expected = bool(registries.match(handler.original, cause))
            assert judge(handler, body).is_accepted == expected, (handler, body)
