"""Storing batches."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import InternalError, OperationalError, connection

from controllers_app.models import IngestState, Reconcile, SetAsideBatch
from controllers_app.models.history import RECONCILE_ROLLUPS
from dashboard.collection.tasks import store_reconciles, store_snapshot
from pilothouse.reports.wire import encode
from tests.support import factories as make
from webhooks_app.models import Admission, Webhook

pytestmark = pytest.mark.django_db


def deliver(reporter, sequence, settled=0):
    payload = encode([make.reconcile(name=f"batch-{sequence}")] * 2).decode()
    store_reconciles(reporter.identity, sequence, settled, 2, payload)


def stored():
    """Rows, and what the roll-ups say there are."""
    return Reconcile.objects.count(), sum(s.total for s in RECONCILE_ROLLUPS.totals().values())


def test_redelivery_in_any_order_doubles_nothing():
    shop = make.Reporter()
    for sequence in (3, 1, 3, 2, 1, 5, 2, 5):
        deliver(shop, sequence)
    assert stored() == (8, 8)
    assert IngestState.objects.values_list("stored_through", "stored_beyond").get() == (3, [5])


def test_each_manager_numbers_its_own_batches():
    deliver(make.Reporter(), 1)
    deliver(make.Reporter(), 1)
    assert stored() == (4, 4)


def test_a_database_restored_from_a_backup_does_not_wait_for_settled_batches():
    deliver(make.Reporter(), 900, settled=899)
    assert IngestState.objects.values_list("stored_through", "stored_beyond").get() == (900, [])


@pytest.mark.django_db(transaction=True)
def test_workers_racing_for_the_same_batches_store_each_once():
    replicas = [make.Reporter(), make.Reporter()]
    together = threading.Barrier(4)

    def work(replica):
        for sequence in range(1, 11):
            together.wait(30)
            deliver(replica, sequence)
        connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, replicas * 2))
    assert stored() == (40, 40)


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    "fault",
    [
        OperationalError("server closed the connection"),
        InternalError("idle-in-transaction timeout"),
    ],
    ids=str,
)
def test_an_outage_in_mid_batch_is_retried_not_set_aside(fault):
    shop, faults = make.Reporter(), [fault]

    def fail_once(execute, sql, *args):
        if "rollup" in sql and faults:
            raise faults.pop()
        return execute(sql, *args)

    with connection.execute_wrapper(fail_once):
        deliver(shop, 1)
    assert (faults, stored()) == ([], (2, 2))


@pytest.mark.parametrize(
    ("text", "kept"),
    [("a\0b", r"a\x00b"), ("a\ud800b", r"a\ud800b"), ("\\\0\0", r"\\x00\x00"), (r"\u0000",) * 2],
    ids=["nul", "surrogate", "nul after a backslash", "only looks like a nul"],
)
def test_text_that_a_database_would_refuse_is_spelt_out(text, kept):
    make.Reporter().store(
        make.reconcile(error=text, logs=[make.log_line(text)]), make.admission(user=text)
    )
    row = Reconcile.objects.get()
    assert row.error == row.logs[0]["message"] == Admission.objects.get().user == kept


def test_a_name_too_long_to_index_is_cut():
    make.Reporter().store(make.admission(name="".join(map(str, range(5000)))))
    assert len(Admission.objects.get().name) == 512


@pytest.mark.parametrize(
    "fault",
    [{"outcome": "new"}, {"started_at": 1e30}, {"attempt": 2**63}, {"error": None}, {"logs": 7}],
    ids=str,
)
def test_a_record_that_can_never_be_stored_is_set_aside_and_costs_no_other(fault):
    shop = make.Reporter()
    sound = make.reconcile(controller="quiet")
    shop.store(sound, make.reconcile(**fault), sound, sound)
    shop.store(sound)
    assert stored() == (4, 4)
    assert IngestState.objects.values_list("stored_through", "records_set_aside").get() == (2, 1)
    aside = SetAsideBatch.objects.get()
    assert ("Error" in aside.error, "quiet" in aside.payload) == (True, False)


def test_a_batch_that_is_not_json_is_set_aside_whole():
    store_reconciles(make.Reporter().identity, 1, 0, 3, "[{")
    assert IngestState.objects.values_list("stored_through", "records_set_aside").get() == (1, 3)


def test_a_batch_meant_for_another_database_is_ignored(caplog):
    store_reconciles("stranger", 1, 0, 1, encode([make.reconcile()]).decode())
    assert stored() == (0, 0)
    assert "stranger" in caplog.text


def test_records_may_overtake_the_snapshot_that_describes_their_source():
    shop = make.Reporter(controllers=[])
    shop.store(make.reconcile(), make.admission())
    shop.report(controllers=[make.controller()], webhooks=[make.webhook()])
    assert Reconcile.objects.get().controller.source == "widget.py:20"
    assert Admission.objects.get().webhook == Webhook.objects.listed().get()


def test_a_snapshot_of_the_wrong_shape_is_reported_and_changes_nothing(caplog):
    shop = make.Reporter()
    before = IngestState.objects.get().snapshot
    store_snapshot(encode(shop.snapshot | {"taken_at": 2e9, "watches": 7}).decode())
    assert "Cannot read a manager's snapshot: Expected `array`" in caplog.text
    assert IngestState.objects.get().snapshot == before
