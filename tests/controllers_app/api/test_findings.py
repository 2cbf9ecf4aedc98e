"""`findings/`, the gauge, and the cluster's webhook entries."""

import re
import time

import pytest

from tests.support import factories as make


@pytest.fixture
def troubled(db):
    found = [
        make.finding(objects=[("prod", "blue"), ("test", "green")]),
        make.finding("field-fight", controllers=["widget", "audit"], objects=[("", "größe.v1")]),
        make.finding("failing", severity="error", kind="Gadget", objects=[("prod", "green")]),
        make.finding("webhook-drift", controllers=[], objects=[], kind="", webhook=make.VALIDATE),
    ]
    controllers = [make.controller(), make.controller("audit")]
    shop = make.Reporter(controllers=controllers, findings=found)
    shop.report(findings=found[:3])
    return shop


def test_a_finding_says_what_where_and_how_to_mend_it(viewer, shop):
    objects = [("prod", f"w{n}") for n in range(1000)]
    reported = make.finding(objects=objects, count=1500, pauses=[7])
    shop.report(findings=[reported])
    (found,) = viewer.rows("findings/", code="hot-loop")
    assert found == viewer.read(f"findings/{found['id']}/")
    for field in ("code", "severity", "count", "paths", "writers", "pauses", "message", "fix"):
        assert found[field] == reported[field]
    assert (found["controller"], found["namespace"], found["name"]) == ("widget", "prod", "w0")
    assert found["objects"][999] == {"namespace": "prod", "name": "w999"}
    assert (found["resolved"], found["stale"]) == (False, False)
    assert found["first_seen"] < found["last_seen"]


@pytest.mark.parametrize(
    ("filters", "codes"),
    [
        ({"code": "failing,hot-loop"}, "failing hot-loop"),
        ({"severity": "error"}, "failing"),
        ({"controller": "audit"}, "field-fight"),
        ({"controller": "audit,widget"}, "failing field-fight hot-loop"),
        ({"webhook": make.VALIDATE}, "webhook-drift"),
        ({"kind": "gadget"}, "failing"),
        ({"namespace": "Test"}, "hot-loop"),
        ({"namespace": "rod"}, ""),
        ({"name": "green"}, "failing hot-loop"),
        ({"name": "gree,reen,gr.en,(,\\"}, ""),
        ({"name": "größe.v1"}, "field-fight"),
        ({"namespace": "prod", "name": "green"}, "failing"),
        ({"resolved": "true"}, "webhook-drift"),
        ({"resolved": "False"}, "failing field-fight hot-loop"),
        ({"operator": "mill"}, ""),
        ({"until": "1h"}, ""),
    ],
)
def test_filters(filters, codes, viewer, troubled):
    assert sorted(row["code"] for row in viewer.rows("findings/", **filters)) == codes.split()


@pytest.mark.parametrize("parameter", ["code", "severity", "resolved", "colour"])
def test_a_bad_filter_is_named(parameter, viewer):
    response = viewer.get("/api/v1/findings/", {parameter: "purple"})
    assert (response.status_code, list(response.json()["fields"])) == (400, [parameter])


def test_a_stack_is_kept_from_viewers_and_a_rule_is_not(viewer, operator, shop):
    stack, rule = make.finding("slow-reconcile"), make.finding("watch-failing")
    shop.report(findings=[stack | {"snippet": "stack"}, rule | {"snippet": "rule"}])
    assert {row["snippet"] for row in viewer.rows("findings/", kind="Widget")} == {None, "rule"}
    assert {row["snippet"] for row in operator.rows("findings/", kind="Widget")} == {
        "stack",
        "rule",
    }


@pytest.mark.parametrize(
    ("reported", "errors"),
    [
        (make.finding(), ["", "now"]),
        (make.finding("failing"), ["before", "now"]),
        (make.finding("field-fight", kind="ConfigMap"), ["", "now", "other object"]),
        (
            make.finding(objects=[("default", "one"), *[("a", c * 253) for c in "bcdef"]]),
            ["", "now"],
        ),
    ],
    ids=["loop", "failing", "on a child", "long names"],
)
def test_the_link_leads_to_the_runs_that_show_it(reported, errors, viewer, shop):
    shop.store(
        make.reconcile(),
        make.reconcile(outcome="error", error="now"),
        make.reconcile(outcome="error", error="before", started_at=reported["since"] - 60),
        make.reconcile(outcome="error", error="other object", name="two"),
        make.reconcile(outcome="error", error="other controller", controller="audit"),
        make.reconcile(outcome="error", error="afterwards", started_at=time.time() + 600),
    )
    make.Reporter("mill").store(make.reconcile(outcome="error", error="other operator"))
    shop.report(findings=[reported])
    shop.report(findings=[])
    runs = viewer.get(viewer.rows("findings/", code=reported["code"])[0]["runs"]).json()["results"]
    assert sorted(run["error"] for run in runs) == errors


def test_a_finding_that_no_run_can_show_has_no_link(viewer, troubled):
    (drift,) = viewer.rows("findings/", code="webhook-drift")
    assert (drift["runs"], drift["controller"], drift["name"]) == (None, None, "")


def test_the_gauge_counts_what_is_open_and_confirmed(viewer, troubled):
    def gauge():
        return re.findall(r"^pilothouse_findings({.*)", viewer.get("/metrics").text, re.MULTILINE)

    assert sorted(gauge()) == [
        '{code="failing",controller="widget",operator="shop",severity="error"} 1.0',
        '{code="field-fight",controller="audit",operator="shop",severity="warning"} 1.0',
        '{code="hot-loop",controller="widget",operator="shop",severity="warning"} 1.0',
    ]
    make.age_findings(60)
    assert gauge() == []


def test_a_manager_lists_the_clusters_webhooks(viewer, shop):
    flag = {"code": "missing-service", "message": "The Service guard/policy does not exist."}
    listed = make.cluster_webhooks(make.cluster_webhook(flags=[flag]))
    shop.report(cluster_webhooks=listed)
    assert viewer.rows("managers/")[0]["cluster_webhooks"] == listed
