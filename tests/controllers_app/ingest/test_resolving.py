"""A finding is resolved only by the knowledge that its cause has gone."""

import time

import pytest

from controllers_app import actions
from controllers_app.models import Finding
from tests.support import factories as make
from tests.support.factories import age_findings
from tests.support.pages import text

pytestmark = pytest.mark.django_db

STILL = {"namespace": "default", "name": "one", "outcome": "error", "error": "", "failures": 1}
STILL |= {"since": time.time(), "next_at": None}


def failing(error, *names):
    objects = [("default", name) for name in names]
    return make.finding("failing", key=error, message=error, objects=objects)


def states():
    return [(row.message, row.resolved) for row in Finding.objects.order_by("id")]


def test_a_new_error_carries_the_finding_on():
    shop = make.Reporter(findings=[failing("refused", "one")])
    shop.report(findings=[failing("no route", "one")])
    assert states() == [("no route", False)]
    shop.report(findings=[])
    assert states() == [("no route", True)]


def test_objects_that_join_another_finding_keep_their_first_one_open():
    shop = make.Reporter(findings=[failing("refused", "one"), failing("no route", "two")])
    shop.report(findings=[failing("no route", "one", "two")])
    assert states() == [("It goes on, with another cause: no route", False), ("no route", False)]
    shop.report(findings=[failing("no route", "two")])
    assert [resolved for _, resolved in states()] == [True, False]


def test_a_resolved_finding_names_every_object_that_it_had():
    shop = make.Reporter(findings=[failing("refused", "a", "b")])
    for names in ("bc", "c"):
        shop.report(findings=[failing("refused", *names)])
    assert Finding.objects.get().keys == ["default/c"]
    shop.report(findings=[])
    row = Finding.objects.get()
    assert (sorted(row.keys), row.count) == (["default/a", "default/b", "default/c"], 3)


@pytest.mark.parametrize(
    "blind",
    [
        {"unchecked": ["failing"]},
        {"cluster": {"server": "", "reachable": False, "detail": ""}},
        {"watches": [make.watch(state="failing")]},
        {"findings": [failing("other", "two") | {"count": 5000}]},
    ],
)
def test_a_leader_that_cannot_see_resolves_nothing(blind):
    shop = make.Reporter(findings=[failing("refused", "one")])
    shop.report(**{"findings": []} | blind)
    assert states()[0] == ("refused", False)


@pytest.mark.parametrize(
    ("controller", "paused", "resolves"),
    [
        ({}, "two", True),
        ({}, "one", False),
        ({"catching_up": True}, "two", False),
        ({"failing": [STILL], "failing_count": 1}, "two", False),
    ],
)
def test_a_new_leader_must_have_run_the_objects(controller, paused, resolves):
    old = make.Reporter(findings=[failing("refused", "one")])
    old.stop()
    actions.pause(old.controller(), by="ann", reason="why", namespace="default", name=paused)
    new = make.Reporter(controllers=[make.controller(**controller)])
    age_findings(60)
    new.report()
    assert Finding.objects.get().mended is (resolves or None)


def test_the_finding_of_a_removed_controller_is_closed_and_not_called_resolved(client):
    make.Reporter(findings=[failing("refused", "one")]).stop()
    new = make.Reporter(controllers=[make.controller("renamed")])
    age_findings(60)
    new.report()
    row = Finding.objects.get()
    assert (row.resolved, row.mended) == (True, None)
    client.force_login(make.user("viewer"))
    page = text(client, f"/findings/{row.pk}/")
    assert ("is unknown" in page, "esolved" in page) == (True, False)


def test_a_fight_that_a_pause_has_stopped_is_not_resolved():
    shop = make.Reporter(findings=[make.finding("field-fight")])
    pause, _ = actions.pause(shop.controller(), by="ann", reason="why")
    shop.report(findings=[])
    assert not Finding.objects.get().resolved
    actions.resume(pause, by="ann")
    shop.report()
    assert Finding.objects.get().resolved
