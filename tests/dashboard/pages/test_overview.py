import re
import time
from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from controllers_app import actions
from controllers_app.acknowledging import acknowledge
from controllers_app.models import Finding, IngestState, SetAsideBatch
from dashboard.notifications.models import ReceiverStatus
from tests.support import factories as make
from tests.support.pages import Html, text

DAY = 86_400


def verdict(client):
    return text(client, "/", "verdict").partition(" 15 min")[0]


def test_a_healthy_operator_gets_one_calm_sentence(viewer):
    make.Reporter(
        controllers=[make.controller("one"), make.controller("two")],
        conflicts=[make.conflict(severity="info")],
        certificate={"not_after": time.time() + 90 * DAY, "error": ""},
    )
    assert verdict(viewer) == "All 2 controllers are running, and nothing needs attention."
    assert not text(viewer, "/", "problems")


FAILING = {"namespace": "prod", "name": "one", "outcome": "error", "error": "boom", "failures": 3}
FAILING |= {"since": 1e9, "next_at": None}
RUNNABLE = {"name": "sync", "source": "", "leader_only": True, "restarts": 2, "detail": "boom"}


@pytest.mark.parametrize(
    ("report", "line"),
    [
        (
            {"conflicts": [make.conflict()]},
            "error: Conflict over widget Two different controllers are named widget.",
        ),
        (
            {"controllers": [make.controller(state="waiting", detail="For the Lease.")]},
            "warning: Not running: widget For the Lease.",
        ),
        (
            {
                "controllers": [make.controller(failing=[FAILING], failing_count=1)],
                "findings": [make.finding("failing", severity="error", message="boom")],
            },
            "error: Failing reconciles in widget boom",
        ),
        (
            {
                "controllers": [make.controller(state="waiting")],
                "watches": [make.watch(state="failing", detail="Forbidden.")],
                "findings": [make.finding("watch-failing", severity="error", message="Forbidden.")],
            },
            "error: Failing watch of Widget Forbidden.",
        ),
        (
            {
                "cluster": {
                    "server": "https://k8s",
                    "reachable": False,
                    "detail": "Cannot reach it",
                },
                "findings": [make.finding("watch-failing", severity="error")],
            },
            "error: Cluster unreachable Cannot reach it",
        ),
        (
            {
                "certificate": {"not_after": time.time() + DAY, "error": ""},
                "findings": [make.finding("webhook-drift", controllers=[], message="It expires.")],
            },
            "warning: Webhook drift It expires.",
        ),
        (
            {"certificate": {"not_after": time.time() + 90 * DAY, "error": "Key mismatch."}},
            "warning: Unusable webhook certificate Key mismatch.",
        ),
        (
            {"runnables": [RUNNABLE | {"state": "restarting"}]},
            "warning: Failing runnable sync boom",
        ),
    ],
)
def test_what_a_manager_reports_wrong_is_one_problem(viewer, shop, report, line):
    shop.heartbeat(started_at=timezone.now() - timedelta(minutes=1))
    shop.report(**report)
    assert text(viewer, "/", "problems").startswith(line)
    assert len(viewer.get("/").context["problems"]) == 1


def test_a_crashing_webhook_is_a_problem_and_a_denial_is_not(viewer, shop):
    shop.store(make.admission(allowed=False, code=403))
    assert not text(viewer, "/", "problems")
    shop.store(make.admission(allowed=False, code=500))
    assert f"error: Failing webhook at {make.VALIDATE}" in text(viewer, "/", "problems")


def test_errors_come_before_warnings_and_a_paused_controller_is_not_running(viewer, shop):
    shop.report(conflicts=[make.conflict(severity="warning"), make.conflict(subject="other")])
    actions.pause(shop.controller(), by="ada", reason="migration")
    shop.acknowledge()
    problems = text(viewer, "/", "problems")
    assert problems.startswith("error: Conflict over other")
    assert "warning: Pause of widget ada paused it: “migration”" in problems
    assert verdict(viewer).endswith(
        "2 more problems need attention. The controller is not running."
    )


def test_the_first_line_says_what_is_wrong_for_whom_and_since_when(viewer, shop):
    objects = [("prod", "one"), ("prod", "two")]
    failing = make.finding("failing", severity="error", objects=objects, since=time.time() - 310)
    shop.report(findings=[make.finding(), failing | {"count": 2}])
    assert verdict(viewer) == (
        "Failing reconciles in widget (shop) for 5 min, affecting 2 objects. "
        "1 more problem needs attention. The controller is running."
    )


def test_one_cause_behind_many_controllers_is_one_problem(viewer):
    names = ["one", "two", "three"]
    make.Reporter(controllers=[make.controller(name) for name in names]).stop()
    problems = text(viewer, "/", "problems")
    assert problems.startswith("warning: Operator stopped All managers of shop have stopped")
    assert re.fullmatch(
        r"Operator stopped \(shop\) for \d+ s. No manager is running.", verdict(viewer)
    )


def test_lost_records_are_shown_here_and_over_the_history(viewer, shop):
    now = timezone.now()
    shop.heartbeat(records_dropped=1200, first_dropped_at=now, last_dropped_at=now)
    SetAsideBatch.objects.create(manager=shop.row, sequence=1, at=now, records=7, payload="private")
    IngestState.objects.update(records_set_aside=7)
    shop.report()
    assert "1 more problem needs attention." in verdict(viewer)
    for url in ("/", "/history/"):
        assert re.search("1,200 records (were )?dropped", text(viewer, url))
        assert re.search("7 records (were )?set aside", text(viewer, url))
        assert b"private" not in viewer.get(url).content


def test_figures_and_charts_cover_the_chosen_period(viewer, shop):
    earlier = time.time() - 3 * 3600
    shop.store(
        make.reconcile(),
        make.reconcile(outcome="error"),
        *(make.reconcile(outcome="timeout", started_at=earlier) for _ in range(2)),
    )
    assert text(viewer, "/", "figures").startswith("Reconciles 2 in 15 min Failed 1 50%")
    assert "timeout" not in text(viewer, "/", "charts")
    for period in ("6h", "24h", "7d"):
        assert "Failed 3 75%" in text(viewer, "/", "figures", period=period)
        charts = Html(viewer.get("/", {"period": period}), "charts")
        assert charts.all("path", **{"class": "bars tone-orange"})


def test_several_operators_are_told_apart(viewer, shop):
    make.Reporter("depot").go_silent()
    assert "Manager silent (depot)" in text(viewer, "/controllers/", "freshness")
    ours = text(viewer, "/controllers/", f"operator-{shop.row.operator_id}")
    assert ours.startswith("shop")
    assert "running" in ours
    assert "offline" not in ours


def test_the_verdict_mentions_degraded_objects_before_their_finding_opens(viewer, shop):
    shop.report(judged=[make.judged()])
    shop.store(
        make.health("degraded"),
        make.health(name="two"),
        make.health(name="three"),
        make.health(None, name="deleted"),
    )
    assert text(viewer, "/", "object-counts") == "Objects 1 degraded 2 healthy"
    assert viewer.get("/").context["verdict"] == (
        "ok",
        "The controller is running, but 1 object is degraded.",
        "If that lasts, it becomes a finding.",
    )
    shop.report(findings=[make.finding("degraded", severity="error")])
    assert verdict(viewer).startswith("Degraded objects in widget (shop) for")
    acknowledge(Finding.objects.get(), by="ada", reason="known")
    assert verdict(viewer).endswith("1 object is degraded. 1 open finding is acknowledged.")
    shop.go_silent()
    assert text(viewer, "/", "object-counts") == "Objects 3 unknown"


def test_a_webhook_that_was_not_checked_is_in_the_verdict(viewer, shop):
    entry = make.cluster_webhook(flags=[{"code": "unchecked", "message": "Unknown."}])
    shop.report(cluster_webhooks=make.cluster_webhooks(entry))
    assert viewer.get("/").context["verdict"].sentence.endswith("1 webhook is not checked.")
    shop.report(controllers=[], webhooks=[])
    assert viewer.get("/").context["verdict"].headline.startswith("Unchecked webhooks")


def test_a_path_that_has_recovered_is_not_said_to_be_failing(viewer, shop):
    shop.store(make.admission(allowed=False, code=500), make.admission())
    assert "warning: Failing webhook" in text(viewer, "/", "problems")


def test_two_leaders_of_one_name_are_a_problem(viewer, shop):
    make.Reporter()
    assert "2 managers share a name but no Lease" in text(viewer, "/", "problems")


def test_a_failing_check_is_a_problem_that_is_unconfirmed_while_its_manager_is_silent(viewer):
    check = {"name": "db", "source": "", "liveness": False, "passing": False, "detail": "Refused"}
    shop = make.Reporter(checks=[check])
    assert "Failing check db Refused. So /readyz on host" in text(viewer, "/", "problems")
    shop.go_silent()
    make.age_findings(60)
    assert "unknown: Failing check db" in text(viewer, "/", "problems")


def test_a_conversion_that_crashes_is_listed_and_left_to_its_finding(viewer):
    shop = make.Reporter(webhooks=[make.webhook("/convert", type="conversion")])
    call = {"path": "/convert", "operation": "CONVERT", "name": "", "namespace": "", "user": ""}
    shop.store(make.admission(**call), make.admission(**call, allowed=False, code=500))
    assert "converted Widget objects" in text(viewer, reverse("admissions"))
    assert "/convert" not in text(viewer, "/", "problems")


def test_it_says_if_nobody_is_notified(viewer, shop):
    assert text(viewer, "/", "notifications") == "Notifications Nobody is notified of findings."
    now = timezone.now()
    ReceiverStatus.objects.create(digest="a", position=1, seen_at=now, held_until=now)
    assert text(viewer, "/", "notifications") == "Notifications Findings are sent to 1 receiver."
