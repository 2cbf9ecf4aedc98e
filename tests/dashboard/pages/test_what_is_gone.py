"""Operators, controllers and managers that are gone, and forgetting them."""

import pytest

from controllers_app import actions
from controllers_app.fleet import registration
from controllers_app.models import AuditEntry, Finding, Manager, Operator
from dashboard.collection import retention
from tests.support import factories as make
from tests.support.pages import Html, text

pytestmark = pytest.mark.django_db


def troubled(**options):
    trouble = {"conflicts": [make.conflict()], "findings": [make.finding()]}
    return make.Reporter("old", webhooks=[make.webhook()], **trouble, **options)


def tabs(client):
    html = Html(client.get("/"))
    return html.text[html.text.index("Overview Findings") : html.text.index(" History")]


@pytest.mark.parametrize("data_folder", ["host:/data#1", "host:/data"])
def test_an_operator_whose_data_folder_another_has_taken_is_past(operator, data_folder):
    old = troubled(data_folder=data_folder)
    make.Reporter("new", data_folder="host:/data#1")
    old.report()  # a snapshot that was still on its way
    assert text(operator, "/", "verdict").startswith("The controller is running, and nothing needs")
    assert tabs(operator) == "Overview Findings Controllers 1 Objects Webhooks Conflicts"
    assert Finding.objects.get().mended is None
    assert "old No longer run Forget" in text(operator, "/controllers/")

    troubled(data_folder="host:/data#1")  # Its forerunner's abrupt end is the third finding.
    assert tabs(operator) == "Overview Findings 3 Controllers 1 Objects Webhooks 1 Conflicts 1"


def test_one_that_stopped_elsewhere_is_a_warning_until_it_is_forgotten(operator, shop):
    old = troubled()
    url, api = f"/operators/{old.row.operator_id}/forget/", "/api/v1/operators/old/"
    assert operator.delete(api).status_code == 409
    old.stop()
    problems = text(operator, "/", "problems")
    assert ("Operator stopped old" in problems, "Conflict" in problems) == (True, False)

    pause, _ = actions.pause(old.controller(), by="ann", reason="why")
    assert "1 pause in force" in operator.delete(api).json()["detail"]
    actions.resume(pause, by="ann")
    operator.post(url)
    assert operator.delete(api).status_code == 204
    assert "nothing needs attention" in text(operator, "/", "verdict")
    assert [row["operator"] for row in operator.get("/api/v1/controllers/").json()["results"]] == [
        "shop"
    ]
    assert AuditEntry.objects.filter(action="forget").get().target == "the operator old"


def test_one_whose_managers_have_all_been_pruned_is_past(db):
    troubled().stop()
    Manager.objects.all().delete()
    list(retention.prune())
    assert Operator.objects.get().retired_at


def test_a_removed_controller_has_its_history_and_no_pause_button(operator, shop):
    shop.store(make.reconcile())
    page = f"/controllers/{shop.controller().pk}/"
    assert operator.delete(f"/api/v1{page}").status_code == 409
    shop.report(controllers=[make.controller("renamed")])
    assert text(operator, page, "head").endswith("removed 15 min 1 h 6 h 24 h 7 d 30 d Forget")
    assert "default/one" in text(operator, page, "recent")
    assert operator.get(f"/api/v1{page}").json()["state"] == "removed"
    assert operator.delete(f"/api/v1{page}").status_code == 204
    assert "widget " not in text(operator, "/controllers/")
    assert "default/one" in text(operator, "/history/", q="controller:widget")


def test_a_silent_managers_controllers_and_webhooks_are_unknown_not_offline(operator, shop):
    shop.go_silent()
    for page in ("/controllers/", f"/controllers/{shop.controller().pk}/", "/webhooks/"):
        words = text(operator, page)
        assert ("unknown" in words, "offline" in words.lower()) == (True, False)
    for route in ("managers", "controllers"):
        assert operator.get(f"/api/v1/{route}/").json()["results"][0]["alive"] is None
    assert operator.delete(f"/api/v1/managers/{shop.pk}/").status_code == 204
    assert operator.get(f"/api/v1/managers/{shop.pk}/").json()["alive"] is False


def test_a_retired_operator_keeps_its_pause_and_is_unknown_until_its_next_report(operator):
    old = troubled(data_folder="host:/data#1")
    pk = old.controller().pk
    pause, _ = actions.pause(old.controller(), by="ann", reason="why")
    make.Reporter("new", data_folder="host:/data#1")
    assert "will hold if" in operator.get(f"/api/v1/pauses/{pause.pk}/").json()["detail"]

    registration.register("old", "back", data_folder="", leader_elect=False)
    controller = operator.get(f"/api/v1/controllers/{pk}/").json()
    assert (controller["state"], controller["alive"]) == ("offline", None)
