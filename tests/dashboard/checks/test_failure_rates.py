"""`failure-rate`: many runs fail, although no object keeps failing."""

import time

import pytest

from controllers_app.acknowledging import acknowledge
from controllers_app.models import Finding
from tests.support import factories as make

pytestmark = pytest.mark.django_db

OFTEN = "xx." * 10


@pytest.fixture
def shop(db):
    return make.Reporter(controllers=[make.controller(), make.controller("audit")])


def runs(outcomes, *, over=20, ago=0, error="Timeout: db", **fields):
    """One run for each letter, spread over `over` seconds: x fails, w waits, and . succeeds."""
    end, step = time.time() - ago, over / (len(outcomes) - 1)
    return [
        make.reconcile(
            outcome="success" if letter == "." else "error",
            error="" if letter == "." else error,
            waiting=letter == "w",
            started_at=end - over + step * number,
            **fields,
        )
        for number, letter in enumerate(outcomes)
    ]


def rate(viewer):
    found = viewer.rows("findings/", code="failure-rate", resolved="false")
    return found[0] if found else None


@pytest.mark.parametrize(
    ("outcomes", "state"),
    [
        (OFTEN, "error"),
        ("x.......x.......x...", "warning"),
        ("x." * 3 + "." * 94, "ok"),
        ("xx.xx.", "ok"),
        ("xx.xx.xx.", "warning"),
        ("x.", "ok"),
        ("wwwwww.", "ok"),
        ("xxxxxx", "ok"),  # This object is still failing, which is for `failing` to report.
    ],
)
def test_the_verdict_follows_the_share_of_runs_that_fail(viewer, shop, outcomes, state):
    shop.store(*runs(outcomes))
    assert viewer.read("status/")["state"] == state


def test_it_gives_the_figures_and_the_latest_error(viewer, shop):
    shop.store(*runs("x.ww.x.x."))
    message = rate(viewer)["message"]
    assert message.startswith("3 of 9 runs of widget failed since")
    assert message.endswith("The latest error: Timeout: db")


@pytest.mark.parametrize(
    ("is_kopf", "wait"), [(False, "RetryError"), (True, "kopf.TemporaryError")]
)
def test_the_fix_names_the_operators_own_way_to_wait(viewer, is_kopf, wait):
    handler = {"id": "create", "type": "create", "file": "a.py", "line": 1, "filters": ""}
    shop = make.Reporter(controllers=[make.controller(handlers=[handler] * is_kopf)])
    shop.store(*runs(OFTEN))
    assert f"raise `{wait}`" in rate(viewer)["fix"]


def test_a_blip_is_not_a_finding(viewer, shop):
    shop.store(*runs(OFTEN, over=3))
    assert rate(viewer) is None


@pytest.mark.parametrize(
    ("over", "ago", "is_open"), [(20, 10, True), (20, 40, False), (250, 40, True)]
)
def test_it_ends_once_the_failures_have_stopped(viewer, shop, over, ago, is_open):
    shop.store(*runs(OFTEN, over=over, ago=ago))
    assert bool(rate(viewer)) == is_open


def test_an_acknowledgement_covers_only_the_objects_that_were_acknowledged(viewer, shop):
    shop.store(*runs("xxxxxxxx"))
    shop.report(findings=[make.finding("failing", severity="error")])
    acknowledge(Finding.objects.get(), by="ada", reason="known")
    assert viewer.read("status/")["state"] == "ok"
    shop.store(*runs("xx.xx.x." * 4, name="two"))
    (problem,) = viewer.read("status/")["problems"]
    assert (problem["code"], problem["severity"]) == ("failure-rate", "error")
    assert problem["detail"].startswith("20 of 32 runs of widget failed")


@pytest.mark.parametrize("listed", [{}, {"objects": [("default", "other")], "count": 5000}])
def test_the_end_of_a_failing_finding_does_not_open_another(viewer, shop, listed):
    shop.report(findings=[make.finding("failing", severity="error", **listed)])
    shop.store(*runs(OFTEN, ago=1))
    shop.report(findings=[])
    assert viewer.read("status/")["state"] == "ok"


def test_controllers_share_one_finding_and_a_new_one_ends_the_acknowledgement(viewer, shop):
    shop.store(*runs(OFTEN))
    first = rate(viewer)
    acknowledge(Finding.objects.get(), by="ada", reason="known")
    shop.store(*runs(OFTEN, controller="audit"))
    both = rate(viewer)
    assert (both["id"], both["controllers"]) == (first["id"], ["audit", "widget"])
    assert (both["title"], both["acknowledged"]) == ("High failure rate in audit and widget", False)


def test_its_link_finds_the_failed_runs(viewer, shop):
    shop.store(*runs("x.wx.x."), *runs("..", controller="audit"))
    rate(viewer)
    search = Finding.objects.get().link.partition("?")[2]
    assert len(viewer.get(f"/api/v1/reconciles/?{search}").json()["results"]) == 3


@pytest.mark.parametrize(
    ("later", "state"),
    [
        ({"error": "Timeout: another host"}, "ok"),
        ({"error": "PermissionError: revoked"}, "error"),
        ({"traceback": 'Traceback:\n  File "billing.py", line 7, in charge'}, "error"),
    ],
)
def test_an_acknowledgement_does_not_cover_a_new_kind_of_error(viewer, shop, later, state):
    shop.store(*runs(OFTEN, ago=5))
    rate(viewer)
    acknowledge(Finding.objects.get(), by="ada", reason="known")
    shop.store(*runs("xx.", over=2, **later))
    assert viewer.read("status/")["state"] == state
