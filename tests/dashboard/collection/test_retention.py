"""Pruning."""

import itertools
import time
from collections import Counter
from datetime import timedelta

import pytest

from controllers_app.fleet.forgetting import forget_operator
from controllers_app.models import (
    Change,
    IngestState,
    Manager,
    Reconcile,
    ReconcileRollup,
    TrackedObject,
)
from controllers_app.models.history import RECONCILE_ROLLUPS
from core_app.history.rollups import Window
from dashboard.collection import quotas, retention, tasks
from pilothouse.reports.wire import encode
from tests.support import factories as make
from webhooks_app.models import Admission

pytestmark = pytest.mark.django_db

DAY = 86_400


def runs(count, age=0, **fields):
    """Runs of one object, a second apart, each with its number as its `attempt`."""
    start = time.time() - age - count
    return [make.reconcile(started_at=start + n, attempt=n, **fields) for n in range(count)]


def left():
    list(retention.prune())
    return Counter(Reconcile.objects.values_list("controller__name", "outcome"))


def test_old_rows_go_and_charts_outlive_them():
    shop = make.Reporter()
    shop.store(*runs(3, age=8 * DAY), *runs(2, age=6 * DAY))
    shop.store(make.admission(started_at=time.time() - 8 * DAY), make.admission())
    assert left().total() == 2
    assert Admission.objects.count() == 1
    assert (
        sum(point.stats.total for point in RECONCILE_ROLLUPS.series(Window.last(timedelta(days=9))))
        == 5
    )
    assert not ReconcileRollup.objects.filter(span=60).exists()


def test_over_the_cap_the_oldest_successes_go_first(settings):
    settings.MAX_RECORDS = 10
    make.Reporter().store(*runs(2, age=DAY, outcome="error"), *runs(20))
    assert left() == {("widget", "error"): 2, ("widget", "success"): 8}
    assert Reconcile.objects.filter(outcome="success").last().attempt == 12


@pytest.mark.parametrize("outcome", ["success", "error"])
def test_whoever_fills_the_cap_loses_its_own_records(settings, outcome):
    settings.MAX_RECORDS = 20
    make.Reporter().store(
        *runs(3, age=DAY, outcome="error", controller="quiet"),
        *runs(5, age=2 * DAY, controller="quiet"),
        *runs(50, outcome=outcome, controller="noisy"),
    )
    assert left() == {("quiet", "error"): 3, ("quiet", "success"): 5, ("noisy", outcome): 12}


def test_failures_leave_a_tenth_of_a_share_to_the_latest_successes(settings):
    settings.MAX_RECORDS = 20
    make.Reporter().store(*runs(5, age=DAY), *runs(50, outcome="error"))
    assert left() == {("widget", "error"): 18, ("widget", "success"): 2}


def test_a_busy_kind_does_not_push_out_the_changes_of_another(settings):
    settings.MAX_RECORDS = 10
    rare = make.change(kind="Gadget", at=time.time() - DAY)
    make.Reporter().store(rare, *(make.change() for _ in range(30)))
    list(retention.prune())
    assert Counter(Change.objects.values_list("kind", flat=True)) == {"Gadget": 1, "Widget": 9}


def test_a_controller_of_many_objects_does_not_push_out_those_of_another(settings):
    settings.MAX_RECORDS = 10
    many = (make.reconcile(name=str(number)) for number in range(30))
    make.Reporter().store(*runs(1, age=DAY, controller="quiet"), *many)
    list(retention.prune())
    owners = TrackedObject.objects.values_list("controller__name", flat=True)
    assert Counter(owners) == {"quiet": 1, "widget": 9}


def test_a_failing_object_and_its_last_run_outlast_the_retention_and_the_cap(settings):
    settings.MAX_RECORDS = 2
    shop = make.Reporter()
    failing = make.controller(failing=[make.OBJECT], failing_count=1)
    IngestState.objects.update(snapshot=shop.snapshot | {"controllers": [failing]})
    shop.store(*runs(3, age=8 * DAY, outcome="terminal"))
    shop.store(*runs(4, name="another", outcome="timeout"))
    assert left() == {("widget", "terminal"): 1, ("widget", "timeout"): 1}
    last_run = TrackedObject.objects.with_last_run().get(name="one").last_run_id
    assert Reconcile.objects.get(pk=last_run).attempt == 2

    shop.store(make.reconcile())
    assert ("widget", "terminal") not in left()


@pytest.mark.parametrize(
    ("state", "is_kept"),
    [("running", True), ("stopped", True), ("removed", False), ("gone", False)],
)
def test_an_old_failure_is_kept_until_its_object_or_controller_is_gone(state, is_kept):
    shop = make.Reporter()
    shop.store(*runs(1, age=9 * DAY, outcome="terminal"))
    {
        "running": shop.report,
        "stopped": shop.stop,
        "removed": lambda: shop.report(controllers=[]),
        "gone": lambda: shop.store(make.health(name="", at=time.time() - 8 * DAY)),
    }[state]()
    assert (left().total(), TrackedObject.objects.count()) == (is_kept, is_kept)


def tracked():
    list(retention.prune())
    return {row.name for row in TrackedObject.objects.all()}


def test_a_judged_object_outlasts_its_runs_and_the_cap_until_its_controller_is_removed(settings):
    settings.MAX_RECORDS = 1
    shop, long_ago = make.Reporter(), time.time() - 8 * DAY
    shop.store(*runs(1, age=8 * DAY), make.health(at=long_ago), make.health(name="b", at=long_ago))
    shop.store(make.health(None, name="deleted", at=long_ago))
    assert (tracked(), left().total()) == ({"one", "b"}, 0)
    shop.report(controllers=[])
    assert tracked() == set()


def test_observed_objects_are_kept_until_they_or_their_kind_or_operator_are_gone():
    shop = make.Reporter(judged=[make.judged("")], leading_since=time.time())
    old = {"controller": "", "at": time.time() - 8 * DAY}
    shop.store(
        make.health(name="widget", **old),
        make.health(name="gadget", kind="Gadget", **old),
        make.health(None, name="gone", controller="", at=time.time() - 3600),
        make.health(None, name="just-gone", controller=""),
    )
    assert tracked() == {"widget", "gadget", "just-gone"}  # A new leader may yet find Gadgets.
    shop.report(leading_since=time.time() - 3600)
    assert tracked() == {"widget", "just-gone"}
    shop.stop()
    assert tracked() == {"widget", "just-gone"}
    forget_operator(shop.row.operator, by="ann")
    assert tracked() == {"just-gone"}


def test_two_workers_pruning_at_once_stop_at_the_cap(settings, monkeypatch):
    settings.MAX_RECORDS = 10
    monkeypatch.setattr(quotas, "CHUNK", 3)
    make.Reporter().store(*runs(30))
    list(itertools.zip_longest(retention.prune(), retention.prune()))
    assert Reconcile.objects.count() == 10


def test_the_pruner_works_in_short_turns_and_then_rests(monkeypatch):
    monkeypatch.setattr(quotas, "CHUNK", 2)
    shop = make.Reporter()
    shop.store(*runs(5, age=8 * DAY))
    pruner = retention.Pruner(clock=itertools.count().__next__)  # each look at it takes a second
    remaining = []
    for _ in range(10):
        pruner.advance()
        remaining.append(Reconcile.objects.count())
    assert remaining[:3] == [3, 1, 0]

    shop.store(*runs(1, age=8 * DAY))
    pruner.advance()
    assert Reconcile.objects.count() == 1
    for _ in range(retention.EVERY):
        pruner.advance()
    assert Reconcile.objects.count() == 0


def test_a_long_gone_manager_is_forgotten_but_not_its_controllers():
    gone, alive = make.Reporter("gone"), make.Reporter()
    gone.go_silent(8 * DAY)
    list(retention.prune())
    assert Manager.objects.get() == alive.row
    assert gone.controller().name == "widget"


def test_a_worker_that_was_overtaken_by_another_deletes_nothing_more(settings, monkeypatch):
    settings.MAX_RECORDS = 10
    monkeypatch.setattr(quotas, "CHUNK", 3)
    shop = make.Reporter()
    for name in ("a", "b"):
        shop.store(*runs(20, outcome="error", controller=name))
    slow = retention.prune()
    next(slow)
    fair = left()
    list(slow)
    assert left() == fair == {("a", "error"): 5, ("b", "error"): 5}


def test_a_noisy_webhook_does_not_push_out_a_rare_refusal(settings):
    settings.MAX_RECORDS = 10
    rare = make.admission(path="/rare", allowed=False, code=403, started_at=time.time() - DAY)
    make.Reporter().store(rare, *(make.admission(allowed=False, code=500) for _ in range(30)))
    list(retention.prune())
    assert Counter(Admission.objects.values_list("outcome", flat=True)) == {"denied": 1, "error": 9}


def test_charts_outlive_the_rows_however_long_those_are_kept(settings):
    settings.RETENTION = timedelta(days=500)
    make.Reporter().store(*runs(1, age=600 * DAY))
    assert not left()
    assert (
        sum(
            point.stats.total
            for point in RECONCILE_ROLLUPS.series(Window.last(timedelta(days=700)))
        )
        == 1
    )


def test_the_overview_still_charts_what_has_been_pruned(client):
    make.Reporter().store(*runs(3, age=20 * DAY))
    assert not left()
    client.force_login(make.user("viewer"))
    assert client.get("/", {"period": "30d"}).context["activity"].stats.total == 3


def test_snapshots_drive_the_pruning(monkeypatch):
    monkeypatch.setattr(tasks, "_pruner", retention.Pruner())
    shop = make.Reporter()
    shop.store(*runs(3, age=8 * DAY))
    tasks.store_snapshot(encode(shop.snapshot).decode())
    assert not Reconcile.objects.exists()


def test_the_pruner_takes_longer_turns_when_it_gets_fewer(monkeypatch):
    monkeypatch.setattr(quotas, "CHUNK", 1)
    make.Reporter().store(*runs(30, age=8 * DAY))
    waited = 0
    pruner = retention.Pruner(clock=lambda: waited - Reconcile.objects.count() / 8)
    pruner.advance()
    assert Reconcile.objects.count() == 28
    waited += 3
    pruner.advance()
    assert Reconcile.objects.count() == 20
    waited += 0.5
    pruner.advance()
    assert Reconcile.objects.count() == 16  # as long as the storing in between
