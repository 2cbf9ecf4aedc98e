"""Gaps in history: whose records were dropped, and what a manager that died may have lost."""

from datetime import timedelta

import pytest
from django.db.models.signals import post_init
from django.utils import timezone

from controllers_app.fleet.gaps import gaps
from controllers_app.models import Finding, IngestState, Manager
from core_app.pages.formats import exact
from dashboard.checks.running import run_checks
from tests.support import factories as make
from tests.support.pages import Html

pytestmark = pytest.mark.django_db


def ago(**span):
    return timezone.now() - timedelta(**span)


def killed(last_record, last_seen, **fields):
    manager = make.Reporter(**fields)
    manager.store(make.reconcile(started_at=last_record.timestamp()))
    manager.store(make.admission(started_at=last_record.timestamp() - 5))
    manager.heartbeat(started_at=last_record - timedelta(hours=1), last_seen=last_seen)
    IngestState.objects.filter(pk=manager.pk).update(first_led_at=last_record)
    return manager


@pytest.fixture
def history(client):
    client.force_login(make.user("viewer"))
    return lambda query="": Html(client.get("/history/", {"q": query})).text


def test_the_finding_names_whose_records_were_dropped():
    shop = make.Reporter(controllers=[make.controller("noisy"), make.controller("quiet")])
    sources = [["admission", "/check", 2], ["reconcile", "noisy", 1200]]
    at = ago(minutes=1)
    shop.heartbeat(
        records_dropped=1202, dropped_by=sources, first_dropped_at=at, last_dropped_at=at
    )
    run_checks()
    gap = Finding.objects.get()
    assert ": 1,200 of the controller noisy, 2 of the webhook /check." in gap.message
    assert [controller.name for controller in gap.controllers.all()] == ["noisy"]


@pytest.mark.parametrize("data_folder", ["", "host:/data"], ids=["another pod", "the same folder"])
def test_a_killed_manager_leaves_a_gap_from_its_last_record_to_its_successor(history, data_folder):
    last_record = ago(minutes=3)
    killed(last_record, ago(minutes=2), data_folder=data_folder)
    assert "may be missing" not in history()  # It may only be cut off from the database.
    successor = make.Reporter(data_folder=data_folder)
    period = f"may be missing from {exact(last_record)} to {exact(successor.row.started_at)}."
    assert period in history()
    assert period in Finding.objects.get(code="history-gap").message


def test_managers_that_were_replaced_before_the_period_are_not_read():
    for hours in (9, 7, 5, 3):
        killed(ago(hours=hours), ago(hours=hours))
    make.Reporter()
    read = []

    def note(instance, **_):
        read.append(instance)

    post_init.connect(note, sender=Manager)  # It is held weakly, so it ends with this test.
    (gap,) = gaps(Manager.objects.all(), ago(hours=1), timezone.now())
    assert (gap.start < ago(hours=2), len(read)) == (True, 1)


def test_a_killed_leaders_gap_ends_when_a_standby_takes_over(history):
    standby = make.Reporter(leader_elect=True, leader=False)
    standby.heartbeat(started_at=ago(days=2))
    IngestState.objects.update(snapshot_at=ago(minutes=5))
    last_record, takeover = ago(minutes=3), ago(minutes=1)
    killed(last_record, ago(minutes=2), leader_elect=True)
    standby.report(leader=True, taken_at=takeover.timestamp())
    standby.report()
    assert f"from {exact(last_record)} to {exact(takeover)}." in history()


def test_the_gap_starts_earlier_if_older_records_were_still_waiting(history):
    waiting_since = ago(minutes=9)
    killed(ago(minutes=3), ago(minutes=2)).heartbeat(
        pending_since=waiting_since, exit=Manager.Exit.REPLACED
    )
    assert f"may be missing from {exact(waiting_since)}" in history()


def test_a_clean_exit_leaves_a_gap_only_while_its_last_batches_are_not_stored(history):
    shop = make.Reporter()
    shop.heartbeat(batches_made=1, records_pending=1, pending_since=ago(minutes=1))
    shop.stop()
    make.Reporter()
    assert "stopped before they were stored" in history()
    shop.store(make.reconcile())
    assert "missing" not in history()


def test_an_old_gap_is_shown_with_the_records_around_it_and_is_no_finding(history):
    killed(ago(days=3), ago(days=3), data_folder="here")
    successor = make.Reporter(data_folder="here")
    successor.heartbeat(started_at=ago(days=2))
    successor.store(make.reconcile(name="new"))
    successor.report()
    assert "may be missing" in history()
    assert "may be missing" not in history("since:1h")
    assert not Finding.objects.open().exists()


def test_a_crash_loop_is_one_finding_and_a_few_lines(history):
    for minutes in range(50, 0, -10):
        killed(ago(minutes=minutes), ago(minutes=minutes), data_folder="here")
    make.Reporter(data_folder="here")
    run_checks()
    assert "the latest of 5 such gaps" in Finding.objects.get().message
    assert (history().count("without a clean exit"), "2 more gaps" in history()) == (3, True)
