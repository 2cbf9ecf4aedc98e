"""A finding keeps its row while its cause lasts, and may cover several controllers and kinds."""

import time

import pytest
from django.utils.html import escape

from controllers_app.acknowledging import acknowledge
from controllers_app.models import Finding, TrackedObject
from controllers_app.search.objects import OpenFindings
from pilothouse.reports.findings import with_groups
from tests.support import factories as make
from tests.support.api_fixtures import Api
from tests.support.factories import age_findings
from tests.support.pages import object_url, text

pytestmark = pytest.mark.django_db

GADGET = make.WIDGET | {"kind": "Gadget"}
CONTROLLERS = [make.controller(), make.controller("gadget", **GADGET)]


def failing(key, *, widgets="", gadgets="", fingerprints=None, **fields):
    """Each letter of `widgets` and `gadgets` is the name of an object."""
    groups = [
        {"controller": controller, **kind, "objects": [("default", name) for name in names]}
        for controller, kind, names in (
            ("widget", make.WIDGET, widgets),
            ("gadget", GADGET, gadgets),
        )
        if names
    ]
    fields = {"message": key, "fingerprints": fingerprints or [key]} | fields
    return with_groups(make.finding("failing", key=key, **fields), groups)


def manager(*findings):
    return make.Reporter(controllers=CONTROLLERS, findings=list(findings))


def test_each_object_links_to_its_own_page_and_only_those_show_the_finding(client):
    shop = manager(failing("billing is down", widgets="a", gadgets="b"))
    shop.store(
        *(make.health(name=name) for name in "ab"),
        *(make.health(name=name, controller="gadget", **GADGET) for name in "ab"),
    )
    row, affected = Finding.objects.get(), {("Widget", "a"), ("Gadget", "b")}
    client.force_login(make.user("viewer"))
    page, listed = client.get(row.get_absolute_url()).text, OpenFindings()
    assert TrackedObject.objects.count() == 4
    for each in TrackedObject.objects.all():
        url, expected = object_url(each.name, kind=each.kind), (each.kind, each.name) in affected
        assert (escape(url) in page) == expected
        assert ("billing is down" in text(client, url)) == expected
        assert listed.of(each) == [row] * expected

    (found,) = client.get("/api/v1/findings/?kind=gadget&name=b").json()["results"]
    assert (found["kind"], found["count"]) == ("Widget", 2)
    assert found["objects"] == [{"namespace": "default", "name": "a"}]
    assert {(each["kind"], each["name"]) for each in found["all_objects"]} == affected


def test_a_restart_keeps_the_row_and_its_acknowledgement_whichever_object_fails_first():
    manager(failing("old key", widgets="a", gadgets="b", fingerprints=["x", "y"])).stop()
    acknowledge(Finding.objects.get(), by="ann", reason="known")
    restarted = manager(failing("new key", gadgets="b", fingerprints=["y"]))
    restarted.report(findings=[failing("new key", widgets="a", gadgets="b")])
    row = Finding.objects.get()
    assert (row.resolved, row.reopened, row.acknowledged, row.count) == (False, 0, True, 2)


def test_a_deploy_that_brings_a_new_error_ends_one_finding_and_opens_another():
    manager(failing("refused", widgets="a", since=time.time() - 3600)).stop()
    deployed_at = time.time() - 10
    manager(failing("KeyError", widgets="a", since=deployed_at))
    old, new = Finding.objects.order_by("id")
    assert (old.message, old.resolved, old.mended) == ("refused", True, None)
    assert (new.resolved, new.first_seen.timestamp()) == (False, pytest.approx(deployed_at, abs=1))


def test_a_new_error_on_one_object_does_not_end_what_the_next_leader_has_yet_to_find():
    outage = failing("refused", widgets="a", gadgets="b")
    manager(outage).stop()
    restarted = manager(bug := failing("KeyError", widgets="a"))
    restarted.report(findings=[bug, failing("refused", gadgets="b")])
    assert list(Finding.objects.values_list("resolved_at", "reopened")) == [(None, 0)] * 2


def test_a_finding_that_resolves_one_object_at_a_time_keeps_its_worst():
    shop = manager(failing("down", widgets="a", message="one fails"))
    shop.report(findings=[failing("down", widgets="ab", gadgets="a", message="three fail")])
    shop.report(findings=[failing("down", gadgets="a", message="one is left")])
    assert Finding.objects.get().message == "one is left"
    shop.report(findings=[])
    row = Finding.objects.get()
    assert (row.message, row.count, len(row.identities)) == ("three fail", 3, 3)
    assert row.controllers.count() == 2


@pytest.mark.parametrize("code", ["stuck-deletion", "slow-reconcile"])
def test_a_finding_that_failing_replaces_is_not_called_resolved(code):
    shop = manager(make.finding(code, objects=[("default", "a")]))
    shop.report(findings=[failing("locked", widgets="a")])
    row = Finding.objects.get(code=code)
    assert (row.resolved, row.mended) == (True, None)


@pytest.mark.parametrize(
    ("code", "controller", "health"),
    [
        ("degraded", "widget", "progressing"),
        ("not-converging", "", "progressing"),
        ("stuck-deletion", "widget", "terminating"),
    ],
)
def test_a_deadline_that_starts_again_after_a_restart_resolves_nothing(code, controller, health):
    manager(make.finding(code, controllers=[controller] if controller else [])).stop()
    restarted = manager()
    restarted.store(make.health(health, controller=controller))
    age_findings(300)
    restarted.report()
    assert not Finding.objects.get().resolved
    restarted.store(make.health("healthy", controller=controller))
    restarted.report()
    assert Finding.objects.get().mended


def test_its_runs_are_those_of_each_controller_on_its_own_objects():
    shop = manager(failing("billing is down", widgets="a", gadgets="b"))
    for controller, kind in (("widget", make.WIDGET), ("gadget", GADGET)):
        run = {"controller": controller, "outcome": "error", **kind}
        shop.store(*(make.reconcile(name=name, **run) for name in "ab"))
        shop.store(make.reconcile(name="a", waiting=True, **run))
    api = Api(make.user("viewer"))
    runs = api.get(api.rows("findings/", code="failing")[0]["runs"]).json()["results"]
    found = sorted((each["controller"], each["name"], each["result"]) for each in runs)
    assert found == [("gadget", "b", "error"), ("widget", "a", "error")]
