"""A finding is resolved only by the knowledge that its cause has gone."""

import time

import pytest
from django.utils import timezone

from controllers_app import actions
from controllers_app.ingest.resolving import REDISCOVERY
from controllers_app.models import Finding, Pause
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


def test_without_fingerprints_a_new_key_for_the_same_object_carries_the_finding_on():
    shop = make.Reporter(findings=[failing("refused", "one")])
    shop.report(findings=[failing("no route", "one")])
    assert states() == [("no route", False)]
    shop.report(findings=[])
    assert states() == [("no route", True)]


def test_a_finding_whose_objects_join_another_is_closed_and_not_called_resolved():
    apart = [failing("refused", "one"), failing("no route", "two")]
    shop = make.Reporter(findings=apart)
    shop.report(findings=[failing("no route", "one", "two")])
    assert states() == [("refused", True), ("no route", False)]
    assert Finding.objects.get(message="refused").mended is None
    shop.report(findings=apart)
    assert states() == [("refused", False), ("no route", False)]


@pytest.mark.parametrize("stops_cleanly", [True, False])
def test_findings_that_an_earlier_release_kept_apart_become_one(stops_cleanly):
    names = [f"db-{number}" for number in range(100)]
    mended = failing("mended by the deploy", "other")
    old = make.Reporter(findings=[*(failing(f"no {name}", name) for name in names), mended])
    if stops_cleanly:
        old.stop()
    listed = [STILL | {"name": name} for name in names[:50]]
    new = make.Reporter(
        controllers=[make.controller(failing=listed, failing_count=100)],
        findings=[failing("no host", *names)],
    )
    if stops_cleanly:
        assert Finding.objects.open().count() == 2
    age_findings(60)
    new.report()
    assert [(row.message, row.count) for row in Finding.objects.open()] == [("no host", 100)]
    assert [row.message for row in Finding.objects.all() if row.mended] == [mended["message"]]


def test_a_second_live_leader_does_not_close_what_the_first_reports():
    make.Reporter(findings=[failing("refused", "one")])
    make.Reporter(findings=[failing("no route", "one")]).report()
    assert states() == [("refused", False), ("no route", False)]


@pytest.mark.parametrize("unnamed", [{"count": 5000}, {"is_summary": True}])
@pytest.mark.parametrize(("controller", "mended"), [("widget", None), ("noisy", True)])
def test_a_finding_that_does_not_name_all_leaves_only_its_own_controller_in_doubt(
    unnamed, controller, mended
):
    controllers = [make.controller(), make.controller("noisy")]
    shop = make.Reporter(controllers=controllers, findings=[failing("refused", "one")])
    shop.report(findings=[failing("other", "two") | {"controllers": [controller]} | unnamed])
    row = Finding.objects.get(message="refused")
    assert (row.resolved, row.mended) == (True, mended)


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
        {"watches": [make.watch(state="failing", namespace="default")]},
        {"watches": [make.watch(state="failing", namespace="def*")]},
    ],
)
def test_a_leader_that_cannot_see_resolves_nothing(blind):
    shop = make.Reporter(findings=[failing("refused", "one")])
    shop.report(**{"findings": []} | blind)
    assert states()[0] == ("refused", False)


def test_a_watch_that_fails_in_another_namespace_keeps_no_finding_open():
    shop = make.Reporter(findings=[failing("refused", "one")])
    watches = [make.watch(namespace="default"), make.watch(state="failing", namespace="other")]
    shop.report(findings=[], watches=watches)
    assert Finding.objects.get().resolved_at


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


@pytest.mark.parametrize("controllers", [["widget"], []])
def test_degraded_objects_stay_open_until_a_new_leader_has_judged_them(controllers):
    make.Reporter(findings=[make.finding("degraded", controllers=controllers)]).stop()
    new = make.Reporter(unchecked=["degraded"])
    age_findings(60)
    new.report()
    assert not Finding.objects.get().resolved
    new.report(unchecked=[], controllers=[make.controller(catching_up=True)])
    assert Finding.objects.get().resolved is (not controllers)
    new.report(controllers=[make.controller()])
    assert Finding.objects.get().mended


def test_a_degraded_object_keeps_its_finding_when_the_cause_changes():
    shop = make.Reporter(findings=[make.finding("degraded", key="a", message="refused")])
    shop.report(findings=[make.finding("degraded", key="b", message="not ready")])
    assert states() == [("not ready", False)]


@pytest.mark.parametrize("code", ["field-fight", "growing-children"])
def test_a_problem_that_a_pause_has_stopped_is_not_resolved(code):
    shop = make.Reporter(findings=[make.finding(code)])
    pause, _ = actions.pause(shop.controller(), by="ann", reason="why")
    shop.report(findings=[])
    assert not Finding.objects.get().resolved
    actions.resume(pause, by="ann")
    shop.report()
    assert not Finding.objects.get().resolved  # The loop has had no time to show itself again.
    Pause.objects.update(ended_at=timezone.now() - REDISCOVERY)
    shop.report()
    assert Finding.objects.get().resolved
