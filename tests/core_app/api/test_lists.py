"""Fields, filters and paging."""

import time

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from controllers_app import actions
from controllers_app.fleet.deploys import settle_figures
from dashboard.api.urls import router
from tests.support import factories as make

UNPAGED = ("status", "explain", "notifications")
LISTS = [f"{prefix}/" for prefix, _, _ in router.registry if prefix not in UNPAGED]


def populate(name):
    reporter = make.Reporter(name, webhooks=[make.webhook()], conflicts=[make.conflict()])
    reporter.report(findings=[make.finding()], revision="1", leading_since=time.time() - 9000)
    list(settle_figures())
    reporter.store(make.reconcile(), make.admission(), make.change())
    actions.pause(reporter.controller(), by="ann", reason="migration")


def test_a_reconcile_reads_as_it_was_reported(operator, shop):
    record = make.reconcile(started_at=1_800_000_000.25, next_at=1_800_000_300, logs_omitted=3)
    task = {"name": "Scale", "result": "failed", "duration_ms": 80.0, "message": "No quota"}
    record |= {"tasks": [task], "tasks_omitted": 2, "trace_id": "ab" * 16}
    shop.store(record)
    (row,) = operator.rows("reconciles/")
    del record["type"], record["absent"], record["panicked"], record["still_failing"]
    del record["waiting"], record["origin"], record["leading_since"]
    assert row == record | {
        "cluster": "",
        "id": row["id"],
        "operator": "shop",
        "controller_id": shop.controller().pk,
        "unrecorded_writes": False,
        "result": "success",
        "started_at": "2027-01-15T08:00:00.250000Z",
        "next_at": "2027-01-15T08:05:00Z",
    }


def test_an_admission_reads_as_it_was_reported(viewer, shop):
    record = make.admission(started_at=1_800_000_000, paths=["spec.size"], warnings=["old"])
    shop.store(record)
    (row,) = viewer.rows("admissions/")
    del record["type"], record["denied"]
    assert row == record | {
        "cluster": "",
        "id": row["id"],
        "operator": "shop",
        "outcome": "patched",
        "admitted": True,
        **dict.fromkeys(("subresource", "part", "parts", "trace_id")),
        "started_at": "2027-01-15T08:00:00Z",
    }


def test_the_registry_reads_as_it_was_reported(viewer, shop):
    assert viewer.rows("conflicts/")[0].items() >= make.conflict().items()
    assert viewer.rows("webhooks/")[0].items() >= make.webhook().items()


def test_a_controller_shows_its_queue_runs_and_counts(viewer, shop):
    run = {"namespace": "default", "name": "one", "started_at": time.time() - 40}
    shop.report(controllers=[make.controller(queue_depth=7, running=[run])])
    shop.store(make.reconcile(), make.reconcile(), make.reconcile(outcome="error"))
    (row,) = viewer.rows("controllers/")
    assert (row["state"], row["queue_depth"], row["pause_state"]) == ("running", 7, None)
    assert row["source"] == "widget.py:20"
    assert row["running"][0]["age_seconds"] >= 40
    assert (row["counts"]["success"], row["counts"]["error"]) == (2, 1)

    shop.go_silent()
    (row,) = viewer.rows("controllers/")
    assert (row["state"], row["queue_depth"], row["running"]) == ("offline", 0, [])


def test_a_manager_shows_its_gates_watches_and_losses(viewer, shop):
    shop.report(gates={"Fast": True})
    shop.heartbeat(records_dropped=12)
    (row,) = viewer.rows("managers/")
    assert (row["operator"], row["identity"], row["leader"]) == ("shop", shop.identity, True)
    assert (row["gates"], row["records_dropped"]) == ({"Fast": True}, 12)
    assert row["watches"][0]["state"] == "watching"

    shop.go_silent()
    (row,) = viewer.rows("managers/")
    assert (row["state"], row["leader"]) == ("silent", False)


@pytest.mark.parametrize("route", LISTS)
def test_each_item_has_a_route_and_pages_cover_the_list(route, viewer):
    for name in "abc":
        populate(name)
    whole = viewer.rows(route)
    page = viewer.read(route, page_size=2)
    rest = viewer.get(page["next"]).json()
    assert page["results"] + rest["results"] == whole[:4]
    key = whole[0]["name" if route == "operators/" else "id"]
    assert viewer.read(f"{route}{key}/") == whole[0]
    assert viewer.get(f"/api/v1/{route}{10**30}/").status_code == 404


@pytest.mark.parametrize("route", LISTS)
def test_the_query_count_does_not_grow_with_the_rows(route, viewer, no_checks_on_reads):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            assert viewer.rows(route)
        return len(captured)

    populate("first")
    queries()  # notes that the token has been used
    few = queries()
    for number in range(5):
        populate(f"operator-{number}")
    assert queries() == few


def test_paging_survives_equal_times_and_new_rows(viewer, shop):
    shop.store(*(make.reconcile(name=f"w{n}", started_at=1_700_000_000) for n in range(7)))
    page, names = viewer.read("reconciles/", page_size=3), []
    while True:
        names += [row["name"] for row in page["results"]]
        shop.store(make.reconcile(name="newer"))
        if not page["next"]:
            break
        page = viewer.get(page["next"]).json()
    assert names == [f"w{n}" for n in reversed(range(7))]


def test_filters_combine_and_take_several_values(viewer, shop):
    shop.store(
        make.reconcile(name="a", outcome="error", namespace="prod"),
        make.reconcile(name="b", outcome="timeout", namespace="prod", started_at=1_700_000_000),
        make.reconcile(name="c", outcome="error", controller="gadget"),
    )

    def names(**params):
        return "".join(sorted(row["name"] for row in viewer.rows("reconciles/", **params)))

    assert names(outcome="error,timeout", namespace="prod") == "ab"
    assert names(outcome=["error", "timeout"], name="") == "abc"
    assert names(controller="gadget") == names(controller=shop.controller("gadget").pk) == "c"
    assert names(until="2024-01-01T00:00:00 02:00") == "b"  # a "+" that nobody escaped
    assert names(since="1h", q="namespace:prod") == "a"
    assert names(operator="other") == ""


@pytest.mark.parametrize(
    ("route", "name", "value", "says"),
    [
        ("reconciles/", "outcom", "error", "Did you mean outcome?"),
        ("reconciles/", "outcome", "eror", "Did you mean error?"),
        ("reconciles/", "since", "yesterday", "not a time"),
        ("reconciles/", "until", "0001-01-01T00:00+05:00", "not a time"),
        ("reconciles/", "name", "a\0b", "NUL"),
        ("reconciles/", "name", "a" * 1001, "limit"),
        ("reconciles/", "q", "outcome:", "needs a value"),
        ("reconciles/", "cursor", "9" * 40, "not a cursor"),
        ("reconciles/export.csv", "page_size", "5", "No such parameter"),
        ("admissions/", "allowed", "maybe", "true, false"),
        ("controllers/", "page_size", "0", "1 to 1000"),
        ("controllers/", "page_size", "1001", "1 to 1000"),
        ("controllers/", "page_size", "9" * 5000, "1 to 1000"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_parameter_is_a_400_that_names_it(route, name, value, says, viewer):
    response = viewer.get(f"/api/v1/{route}", {name: value})
    assert response.status_code == 400
    assert says in response.json()["fields"][name][0]
    assert response.json()["detail"].startswith(f"{name}: ")


def test_a_missing_slash_is_not_redirected_into_a_get(operator):
    response = operator.send("pauses", {"controller": 1, "reason": "x"})
    assert response.status_code == 404
    assert "slash" in response.json()["detail"]
