"""The registry and the health that follow from snapshots and heartbeats."""

from datetime import timedelta

import pytest
from django.utils import timezone

from controllers_app.fleet.status import Fleet
from controllers_app.models import Conflict, Controller
from dashboard.collection.snapshots import save_snapshot
from tests.support import factories as make
from webhooks_app.models import Webhook

pytestmark = pytest.mark.django_db

REGISTRY = {"webhooks": [make.webhook()], "conflicts": [make.conflict(), make.conflict()]}


def status(reporter, key="widget"):
    return Fleet().controller(reporter.controller(key))


def test_ids_are_stable_across_restarts_and_edits():
    def ids():
        return [list(m.objects.values_list("pk")) for m in (Controller, Webhook, Conflict)]

    make.Reporter(**REGISTRY).stop()
    before = ids()
    restarted = make.Reporter(controllers=[make.controller(source="widget.py:99")], **REGISTRY)
    assert ids() == before
    assert restarted.controller().source == "widget.py:99"
    assert Conflict.objects.count() == 2


def test_what_is_no_longer_registered_goes_but_a_controller_lingers_with_its_history():
    refused = make.controller(key="widget#2", state="refused")
    shop = make.Reporter(controllers=[make.controller(), refused], **REGISTRY)
    assert status(shop, "widget#2").state == "refused"
    shop.report(controllers=[], webhooks=[], conflicts=[])
    assert not Webhook.objects.listed().exists()
    assert not Conflict.objects.exists()
    assert Controller.objects.listed().get() == shop.controller()
    assert status(shop).state == "removed"
    Controller.objects.update(removed_at=timezone.now() - timedelta(days=8))
    assert not Controller.objects.listed().exists()


def test_a_late_snapshot_changes_nothing():
    shop = make.Reporter()
    late = dict(shop.snapshot)
    shop.report(controllers=[make.controller(queue_depth=5, workers=9)])
    save_snapshot(late)
    assert (status(shop).report["queue_depth"], shop.controller().workers) == (5, 9)


def test_a_snapshot_from_a_clock_that_ran_ahead_does_not_block_later_ones():
    shop = make.Reporter()
    shop.report(taken_at=shop.snapshot["taken_at"] + 3600, controllers=[make.controller(workers=2)])
    shop.report(controllers=[make.controller(queue_depth=5, workers=9)])
    assert (status(shop).report["queue_depth"], shop.controller().workers) == (5, 9)


def test_the_leader_speaks_for_its_replicas():
    leader = make.Reporter(leader_elect=True)
    waiting = make.controller(state="waiting", workers=9)
    standby = make.Reporter(leader_elect=True, leader=False, controllers=[waiting])
    assert (status(leader).state, leader.controller().workers) == ("running", 4)
    leader.stop()
    standby.report()
    assert (status(leader).state, leader.controller().workers) == ("waiting", 9)


def test_operators_do_not_affect_each_other():
    shop, mill = make.Reporter("shop"), make.Reporter("mill")
    mill.stop()
    assert (status(shop).state, status(mill).state) == ("running", "offline")


@pytest.mark.parametrize(
    ("trouble", "manager", "controller", "broker", "collectors"),
    [
        ("none", "live", ("running", False), "ok", "ok"),
        ("dead", "silent", ("offline", False), "unknown", "unknown"),
        ("worker stopped", "behind", ("running", True), "ok", "failing"),
        ("worker slow", "behind", ("running", True), "ok", "failing"),
        ("redis down", "behind", ("running", True), "failing", "unknown"),
        ("loop blocked", "blocked", ("running", True), "ok", "unknown"),
    ],
)
def test_kinds_of_trouble_are_told_apart(trouble, manager, controller, broker, collectors):
    shop = make.Reporter()
    if trouble == "dead":
        shop.go_silent()
    elif trouble == "worker slow":
        shop.heartbeat(pending_since=timezone.now() - timedelta(minutes=1))
    elif trouble != "none":
        shop.fall_behind()
        error = "refused" if trouble == "redis down" else ""
        shop.heartbeat(broker_error=error, blocked=trouble == "loop blocked")
    fleet = Fleet()
    assert fleet.managers[0].state == manager
    assert (status(shop).state, status(shop).stale) == controller
    assert (fleet.broker.state, fleet.collectors.state) == (broker, collectors)
