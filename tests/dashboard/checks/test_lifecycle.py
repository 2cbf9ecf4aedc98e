"""How the findings of the dashboard's own checks open, last and end."""

import sqlite3
import threading
import time
from datetime import timedelta

import pytest
from django.db import OperationalError, connection
from django.utils import timezone

from controllers_app import actions
from controllers_app.acknowledging import acknowledge
from controllers_app.models import AuditEntry, CheckState, Finding, IngestState
from dashboard.checks import running
from dashboard.checks.running import run_checks
from dashboard.collection import batches
from tests.support import factories as make
from tests.support.api_fixtures import Api

pytestmark = pytest.mark.django_db

CHECK = {"name": "db", "source": "", "liveness": False, "passing": False, "detail": "Refused"}
MISSING = {"code": "missing-service", "message": "The Service guard/policy does not exist."}


@pytest.fixture
def shop(db):
    reporter = make.Reporter(data_folder="here")
    reporter.heartbeat(started_at=timezone.now() - timedelta(hours=1))
    return reporter


def problems(api):
    return [(each["code"], each["severity"]) for each in api.read("status/")["problems"]]


def cut_off(shop):
    cluster = shop.snapshot["cluster"] | {"reachable": False}
    shop.report(cluster=cluster, findings=[make.finding("watch-failing", severity="error")])


TROUBLES = {
    "manager-silent": lambda shop: shop.go_silent(),
    "operator-stopped": lambda shop: shop.stop(),
    "manager-blocked": lambda shop: shop.heartbeat(blocked=True),
    "history-late": lambda shop: shop.fall_behind(),
    "cluster-unreachable": cut_off,
    "check-failing": lambda shop: shop.report(checks=[CHECK]),
    "conflict": lambda shop: shop.report(conflicts=[make.conflict()]),
    "controller-not-running": lambda s: s.report(controllers=[make.controller(state="waiting")]),
    "webhook-misconfigured": lambda shop: shop.report(
        cluster_webhooks=make.cluster_webhooks(make.cluster_webhook(flags=[MISSING]))
    ),
}


@pytest.mark.parametrize("code", TROUBLES)
def test_each_problem_is_one_finding_that_is_counted_acknowledged_and_resolved(
    operator, shop, code
):
    well = shop.snapshot | {"cluster_webhooks": make.cluster_webhooks()}
    TROUBLES[code](shop)
    (problem,) = operator.read("status/")["problems"]
    (finding,) = operator.rows("findings/")
    assert (problem["finding"], problem["code"], finding["code"]) == (finding["id"], code, code)
    assert f'pilothouse_findings{{code="{code}"' in operator.get("/metrics").text

    route = f"findings/{finding['id']}/acknowledge/"
    assert operator.send(route, {"reason": "known"}).status_code == 200
    assert operator.read("status/")["state"] == "ok"
    assert "pilothouse_findings{" not in operator.get("/metrics").text

    shop.heartbeat(exit="", blocked=False)
    shop.report(**well | {"taken_at": time.time()})
    assert [(each["id"], each["mended"]) for each in operator.rows("findings/")] == [
        (finding["id"], True)
    ]


@pytest.mark.parametrize("code", ["conflict", "hot-loop"])
def test_a_finding_that_returns_is_news_again(viewer, shop, code):
    trouble = (
        {"conflicts": [make.conflict()]} if code == "conflict" else {"findings": [make.finding()]}
    )
    shop.report(**trouble)
    run_checks()
    acknowledge(Finding.objects.get(), by="ada", reason="known")
    shop.report(conflicts=[], findings=[])
    assert problems(viewer) == []
    shop.report(**trouble)
    (problem,) = viewer.read("status/")["problems"]
    (finding,) = viewer.rows("findings/")
    assert (finding["acknowledged"], finding["reopened"]) == (False, 1)
    assert problem["since"] == finding["reopened_at"] > finding["first_seen"]


def test_an_acknowledgement_that_expires_is_audited_once(viewer, shop):
    shop.report(findings=[make.finding()])
    later = timezone.now() + timedelta(hours=1)
    acknowledge(Finding.objects.get(), by="ada", reason="known", expires_at=later)
    Finding.objects.update(acknowledged_until=timezone.now())
    assert problems(viewer) == problems(viewer) == [("hot-loop", "warning")]
    entry = AuditEntry.objects.get(action="unacknowledge")
    assert (entry.by, entry.detail) == (AuditEntry.SYSTEM, "It expired.")


def test_an_acknowledged_error_stays_acknowledged_while_its_severity_varies(viewer, shop):
    shop.report(findings=[make.finding(severity="error")])
    acknowledge(Finding.objects.get(), by="ada", reason="known")
    for severity in ("warning", "error"):
        shop.report(findings=[make.finding(severity=severity)])
    assert problems(viewer) == []


def test_a_stop_becomes_an_error_if_it_lasts(viewer, shop):
    shop.stop()
    assert problems(viewer) == [("operator-stopped", "warning")]
    make.age_findings(300)
    assert problems(viewer) == [("operator-stopped", "error")]


@pytest.mark.parametrize(
    ("seconds", "problem"), [(20, ("replica-silent", "warning")), (60, ("manager-silent", "error"))]
)
def test_a_standby_gets_time_to_take_over_before_anyone_is_paged(viewer, seconds, problem):
    make.Reporter(leader_elect=True, leader=False)
    make.Reporter(leader_elect=True).go_silent(seconds)
    IngestState.objects.update(first_led_at=None)
    assert set(problems(viewer)) == {problem, ("history-gap", "warning")}


def test_a_stop_after_a_failover_is_not_blamed_on_the_old_leader(viewer):
    make.Reporter(leader_elect=True).go_silent()
    IngestState.objects.update(first_led_at=timezone.now() - timedelta(hours=1))
    make.Reporter(leader_elect=True).stop()
    codes = {code for code, _ in problems(viewer)}
    assert codes == {"operator-stopped", "replica-silent", "history-gap"}


def test_watches_that_have_yet_to_reconnect_after_an_outage_are_no_finding(viewer, shop):
    reachable = shop.snapshot["cluster"]
    cut_off(shop)
    assert problems(viewer) == [("cluster-unreachable", "error")]
    shop.report(cluster=reachable)
    assert problems(viewer) == []
    make.age_findings(60)
    shop.report()
    assert problems(viewer) == [("watch-failing", "error")]


def test_a_blocked_loop_is_one_finding_if_the_manager_names_the_line(viewer, shop):
    shop.report(findings=[make.finding("slow-reconcile", severity="error")])
    shop.heartbeat(blocked=True)
    assert problems(viewer) == [("slow-reconcile", "error")]


def test_acknowledging_a_crashing_webhook_does_not_cover_another_crash(viewer, shop):
    def crash(error):
        shop.store(make.admission(allowed=False, code=500, message=f"check failed: {error}"))
        return problems(viewer)

    shop.report(webhooks=[make.webhook()])
    assert crash("KeyError: 'a'") == [("webhook-failing", "error")]
    acknowledge(Finding.objects.get(), by="ada", reason="known")
    assert crash("KeyError: 'b'") == []
    assert crash("TimeoutError") == [("webhook-failing", "error")]


def test_a_manager_that_has_just_died_is_not_blamed_on_the_workers(shop):
    shop.go_silent(9)
    shop.fall_behind(11)
    run_checks(now=shop.row.last_seen + timedelta(seconds=9))
    assert not Finding.objects.exists()


def test_a_start_is_no_finding_but_is_not_green_either(viewer, db):
    make.Reporter(controllers=[make.controller(state="waiting", detail="Filling its cache.")])
    status = viewer.read("status/")
    assert (status["state"], status["problems"]) == ("waiting", [])
    assert status["sentence"] == "The controller is not running. Filling its cache."


def test_a_restart_resolves_nothing_until_the_new_manager_has_had_time_to_look(shop):
    shop.report(checks=[CHECK])
    run_checks()
    make.age_findings(30)
    shop.stop()
    run_checks()
    successor = make.Reporter(data_folder="here")
    run_checks()
    assert [each.code for each in Finding.objects.open()] == ["check-failing"]
    successor.heartbeat(started_at=timezone.now() - timedelta(seconds=25))
    run_checks()
    assert not Finding.objects.open().exists()


def test_a_pause_is_a_finding_as_soon_as_it_is_made_and_until_it_is_lifted(
    operator, shop, settings
):
    settings.CHECKS_OVERDUE_AFTER = timedelta(hours=1)
    assert problems(operator) == []
    pause = operator.send("pauses/", {"controller": shop.controller().pk, "reason": "why"}).json()
    assert problems(operator) == [("paused", "warning")]
    actions.resume(shop.controller().pauses.get(pk=pause["id"]), by="ada")
    run_checks()
    assert problems(operator) == []


def test_a_grant_shows_a_misconfigured_webhook_only_if_it_is_the_operators_own(viewer, shop):
    entries = (
        make.cluster_webhook("ours", configuration="shop", ours=True, flags=[MISSING]),
        make.cluster_webhook("theirs", flags=[MISSING]),
    )
    shop.report(cluster_webhooks=make.cluster_webhooks(*entries))
    assert sorted(each["operator"] for each in viewer.rows("findings/")) == ["", "shop"]
    team = Api(make.grantee(shop="operator"))
    assert [each["operator"] for each in team.rows("findings/")] == ["shop"]
    hidden = Finding.objects.get(operator=None).pk
    assert team.send(f"findings/{hidden}/acknowledge/", {"reason": "mine"}).status_code == 404


def test_a_check_that_crashes_is_reported_and_resolves_nothing(viewer, shop, monkeypatch):
    def broken(fleet):
        raise KeyError("oops")

    shop.report(conflicts=[make.conflict(severity="warning")])
    run_checks()
    monkeypatch.setattr(running, "CHECKS", [broken])
    assert problems(viewer) == [("checks-crashing", "error"), ("conflict", "warning")]


def full_disk(*arguments):
    cause = sqlite3.OperationalError("database or disk is full")
    cause.sqlite_errorcode = sqlite3.SQLITE_FULL
    raise OperationalError(*cause.args) from cause


def test_a_disk_too_full_for_any_finding_is_named_and_not_the_silence_that_follows(
    viewer, shop, monkeypatch
):
    shop.go_silent()
    monkeypatch.setattr(running, "store", full_disk)
    status = viewer.read("status/")
    assert status["state"] == "error"
    assert status["sentence"].startswith("The database's disk is full.")


def test_a_disk_too_full_for_history_is_not_blamed_on_the_workers(viewer, shop, monkeypatch):
    run_checks()
    monkeypatch.setattr(batches, "_RETRY_DELAYS", ())
    monkeypatch.setattr(connection, "close", lambda: None)
    batches.retry_outages(full_disk)
    shop.fall_behind()
    (problem,) = viewer.read("status/")["problems"]
    assert (problem["title"], problem["severity"]) == ("Disk full", "error")


def test_reading_runs_no_check_while_a_worker_keeps_them_current(viewer, shop, settings):
    settings.CHECKS_OVERDUE_AFTER = timedelta(seconds=5)
    run_checks()
    shop.go_silent()
    assert problems(viewer) == []
    CheckState.objects.update(checked_at=timezone.now() - timedelta(seconds=5))
    assert problems(viewer) == [("manager-silent", "error")]


@pytest.mark.django_db(transaction=True)
def test_processes_that_check_at_once_store_one_finding(monkeypatch):
    make.Reporter().go_silent()
    together, errors = threading.Barrier(3, timeout=10), []

    def wait_for_the_others(fleet):
        together.wait()
        return []

    def work():
        try:
            run_checks()
        except Exception as error:
            errors.append(error)
        connection.close()

    monkeypatch.setattr(running, "CHECKS", [*running.CHECKS, wait_for_the_others])
    threads = [threading.Thread(target=work) for _ in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert (errors, [each.code for each in Finding.objects.all()]) == ([], ["manager-silent"])
