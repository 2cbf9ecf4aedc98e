"""Health and runs give the same rows, in whatever order their batches are stored."""

from itertools import permutations

import pytest

from controllers_app.fleet.gaps import gaps
from controllers_app.models import Controller, IngestState, ObservedKind, TrackedObject
from pilothouse.reports.health import WORST_FIRST
from tests.support import factories as make

pytestmark = pytest.mark.django_db


def stored():
    return {row.name: row.gone or WORST_FIRST[row.health] for row in TrackedObject.objects.listed()}


def run(at, **fields):
    return make.reconcile(started_at=at, **fields)


def observed(health="healthy", **fields):
    return make.health(health, controller="", **fields)


DELETION = {"absent": True, "triggers": [make.trigger(name="one", type="deleted")]}
CASES = {
    "mended": ([make.health("degraded", at=1), run(2), make.health(at=3)], {"one": "healthy"}),
    "deleted": (
        [make.health(at=1), run(2, **DELETION), make.health(None, at=3)],
        {"one": "deleted"},
    ),
    "deleted, and not yet judged": ([make.health(at=1), run(2, **DELETION)], {"one": "deleted"}),
    "made again": (
        [make.health(None, at=1), run(2, **DELETION), make.health("progressing", at=3)],
        {"one": "progressing"},
    ),
    "observed and deleted": ([observed(at=1), observed(None, at=2)], {}),
    "missed by a round": (
        [make.health(at=1), make.health(name="", at=2), make.health(name="two", at=2)],
        {"one": "absent", "two": "healthy"},
    ),
    "observed, and missed by a round": (
        [observed(at=1), observed(name="", at=2), observed(name="two", at=3)],
        {"two": "healthy"},
    ),
    "first run during a round": ([make.health(name="", at=2), run(3)], {"one": "unknown"}),
    "another's round": (
        [observed(at=1), make.health(name="", at=2), observed(name="", kind="Gadget", at=2)],
        {"one": "healthy"},
    ),
}


@pytest.mark.parametrize(("records", "expected"), CASES.values(), ids=CASES)
def test_the_order_and_repetition_of_batches_do_not_matter(records, expected):
    shop = make.Reporter()
    for batches in [[records], *([[each] for each in order] for order in permutations(records))]:
        for batch in [*batches, batches[0]]:
            shop.store(*batch)
        assert stored() == expected, batches
        TrackedObject.objects.all().delete()
        Controller.objects.update(round_at=None)
        ObservedKind.objects.update(round_at=None)


def test_a_round_finds_that_an_object_was_deleted_while_no_manager_ran():
    shop, billing = make.Reporter(), make.Reporter("billing")
    shop.store(run(1, outcome="error"))
    billing.store(run(1, name="theirs"))
    shop.store(make.health(name="", at=2))
    assert stored() == {"one": "absent", "theirs": "unknown"}


def test_health_is_not_history_even_if_it_cannot_be_stored(caplog):
    shop = make.Reporter()
    shop.store(make.health(), make.health("splendid", name="bad"))
    assert stored() == {"one": "healthy"}
    assert "Cannot store the health of 1 object " in caplog.text
    state = IngestState.objects.get()
    assert (state.stored_through, state.last_record_at, state.records_set_aside) == (1, None, 0)
    assert not gaps(shop.row.operator.managers.all(), shop.row.started_at, shop.row.last_seen)
