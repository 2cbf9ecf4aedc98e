"""What a deploy wrote, as it is stored from snapshots and batches and then pruned."""

import itertools
import time
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone

from controllers_app.fleet.change_wording import describe_group
from controllers_app.fleet.deploy_writes import written_by
from controllers_app.ingest import deploys, start_changes
from controllers_app.models import Deploy, Manager, Reconcile, Start, StartChange
from dashboard.collection import quotas, retention
from tests.support import factories as make
from tests.support.deploys import TIER, Leader, counts, created, deleted, relabelled

pytestmark = pytest.mark.django_db


def sentences(deploy=None):
    return [describe_group(each) for each in written_by(deploy or Deploy.objects.first()).groups]


def caveats():
    return " ".join(written_by(Deploy.objects.first()).caveats)


def story():
    return [(each.title, sentences(each)) for each in Deploy.objects.reverse()]


def test_only_runs_that_no_edit_asked_for_count():
    shop = Leader("v1", ago=20_000)
    shop.store(
        shop.run(deleted("at-start")),
        shop.run(deleted("after-a-pause"), after=15_000),
        shop.run(deleted("first-period"), origin="routine", after=3599),
        shop.run(deleted("later-period"), origin="routine", after=3601),
        shop.run(deleted("edited"), origin="edit"),
        shop.run(deleted("older-release"), origin=None, leading_since=None),
    )
    assert sorted(StartChange.objects.values_list("name", flat=True)) == [
        "after-a-pause",
        "at-start",
        "first-period",
    ]


def test_events_refusals_and_an_objects_own_status_and_notes_are_left_out():
    shop = Leader("v1")
    note = "metadata.annotations[kopf.zalando.org/last-handled-configuration]"
    shop.store(
        shop.run(
            make.write(),
            make.write(changed=None),
            make.write(verb="patch", paths=[note, "status.phase"]),
            make.write(verb="patch", paths=[note, "metadata.labels.seen"]),
            make.write(verb="event", kind="Event", status=201, paths=[]),
            relabelled("refused", status=422),
            relabelled("the-same", paths=[]),
        )
    )
    assert (sentences(), caveats()) == (["1 Widget changed in metadata.labels.seen"], "")


def test_an_object_that_changed_twice_counts_once():
    shop = Leader("v1")
    scaled = relabelled("a", paths=["spec.replicas"], restarts_pods=False)
    shop.store(shop.run(relabelled("a"), created("new")), shop.run(relabelled("a"), name="two"))
    shop.store(shop.run(relabelled("a"), scaled, make.write(**created("new") | {"status": 200})))
    assert sentences() == [
        f"1 Deployment changed in spec.replicas and {TIER}, which restarts its Pods",
        "1 ConfigMap was created",
    ]


@pytest.mark.parametrize("order", list(itertools.permutations(range(4))), ids=str)
def test_snapshots_and_batches_may_come_in_any_order_and_twice(order):
    Leader("v1", ago=300, judged=counts(healthy=3))
    update = Leader("v2", ago=200, is_reported=False, judged=counts(healthy=1, degraded=2))
    restart = Leader("v2", ago=100, is_reported=False, judged=counts(degraded=3))

    def batch(leader, *writes):
        leader.sequence = 0
        leader.store(leader.run(*writes, relabelled("maybe", changed=None)))

    steps = [
        update.lead,
        restart.lead,
        lambda: batch(update, deleted("a"), deleted("b")),
        lambda: batch(restart, created("c")),
    ]
    for index in order * 2:
        steps[index]()
    assert story() == [
        ("First recorded start of shop v1", []),
        ("shop updated to v2", ["2 Services were deleted"]),
        ("shop restarted", ["1 ConfigMap was created"]),
    ]
    assert caveats() == "The effect of 1 write is unknown."
    written = [written_by(each) for each in Deploy.objects.all()[:2]]
    assert [(w.health_before["degraded"], w.health_after["degraded"]) for w in written] == [
        (2, 3),
        (0, 2),
    ]


@pytest.mark.parametrize("is_late", [False, True])
def test_a_restart_that_changed_nothing_leaves_the_deploy_as_it_was(is_late):
    Leader("v1", ago=300)
    update = Leader("v2", ago=200, is_reported=not is_late)
    restart = Leader("v2", ago=100)
    update.lead()
    update.store(update.run(deleted("a")))
    restart.store(restart.run(make.write(), relabelled("a", changed=None)))
    assert (story()[1:], caveats()) == ([("shop updated to v2", ["1 Service was deleted"])], "")


def test_a_restart_with_no_row_of_its_own_counts_for_the_deploy_before_it(monkeypatch):
    monkeypatch.setattr(deploys, "_needs_own_deploy", lambda restart: False)
    both = [make.controller(), make.controller("other")]
    leaders = [Leader(name, ago=ago, controllers=both) for name, ago in [("v1", 300), ("v2", 200)]]
    leaders.append(Leader("v2", ago=100, controllers=both))
    for number, each in enumerate(leaders):
        each.store(
            each.run(relabelled(f"site-{number}"), relabelled("shared")),
            each.run(deleted("theirs"), controller="other"),
        )
    (group,) = (g for g in written_by(Deploy.objects.first()).groups if g["controller"] != "other")
    assert group["examples"] == ["default/shared", "default/site-1", "default/site-2"]


def test_a_start_whose_revision_is_unknown_is_not_blamed_on_the_deploy_before_it():
    Leader("v1", ago=200)
    crashed = Leader("v2", is_reported=False)
    crashed.store(crashed.run(deleted("a")))
    assert sentences() == []
    assert "A later start made 1 change, but has not reported its revision" in caveats()


def test_each_way_in_which_the_list_is_incomplete_is_stated():
    shop = Leader("v1")
    collection = deleted("", verb="deletecollection", changed=True)
    shop.store(shop.run(collection, relabelled("a", paths_omitted=4), writes_omitted=7))
    shop.heartbeat(
        records_dropped=1,
        dropped_by=[["reconcile", "widget", 1]],
        first_dropped_at=timezone.now(),
        last_dropped_at=timezone.now(),
    )
    list(retention.prune())
    assert "1 request deleted a collection of the kind Service" in sentences()
    for words in ("leave out 7 writes", "whole collection", "more fields", "History has a gap"):
        assert words in caveats()


def test_a_record_that_still_has_an_idle_write_has_omitted_no_change():
    shop = Leader("v1")
    shop.store(shop.run(deleted("a"), relabelled("the-same", paths=[]), writes_omitted=70))
    assert caveats() == ""


def test_the_gap_that_the_previous_leader_left_is_not_this_deploys():
    Leader("v1", ago=200).heartbeat(exit=Manager.Exit.REPLACED)
    Leader("v2")
    list(retention.prune())
    assert list(Start.objects.values_list("has_gap", flat=True)) == [True, False]


def test_a_full_start_says_so_and_still_has_room_for_deletions(monkeypatch):
    monkeypatch.setattr(start_changes, "MAX_CHANGES", 2)
    shop = Leader("v1")
    shop.store(shop.run(created("a"), created("b")), shop.run(created("a")))
    assert caveats() == ""
    shop.store(shop.run(created("c"), deleted("d")))
    assert sentences() == ["1 Service was deleted", "2 ConfigMaps were created"]
    assert "the counts are too low" in caveats()


def test_what_a_deploy_wrote_outlasts_history_and_the_rows_of_its_changes(monkeypatch):
    shop = Leader("v1", ago=timedelta(days=100).total_seconds())
    shop.store(shop.run(deleted("a"), deleted("b")))
    monkeypatch.setattr(quotas, "START_CHANGES_KEPT", 1)
    list(retention.prune())
    assert (Reconcile.objects.count(), StartChange.objects.count()) == (0, 1)
    assert (sentences(), caveats()) == (["2 Services were deleted"], "")

    shop.store(shop.run(deleted("c")))
    assert "1 change had to be pruned" in caveats()


def test_old_starts_are_pruned_unless_a_deploy_shows_them_or_they_are_the_latest():
    day = timedelta(days=1).total_seconds()
    pruned = Leader("v1", ago=104 * day)
    pruned.store(pruned.run(deleted("a")))
    deploy, _, latest = (Leader("v2", ago=days * day) for days in (103, 102, 101))
    Deploy.objects.filter(revision="v1").delete()
    list(retention.prune())
    kept = [each.at.timestamp() for each in Start.objects.all()]
    assert kept == pytest.approx([deploy.since, latest.since], abs=1)
    assert not StartChange.objects.exists()


def test_health_is_counted_only_when_complete_and_for_an_hour_after_the_last_start_up_write():
    old = Leader("v1", ago=9000, judged=counts(healthy=5))
    old.report(judged=[make.judged(blind_because="It is stopping.")])
    half_judged = [*counts(healthy=1), make.judged("other")]
    new = Leader("v2", ago=3000, judged=half_judged)

    def healthy():
        written = written_by(Deploy.objects.first())
        return [side and side["healthy"] for side in (written.health_before, written.health_after)]

    assert healthy() == [5, None]
    new.report(judged=[*counts(healthy=4), make.judged("")])
    assert healthy() == [5, 4]
    new.report(judged=counts(healthy=3), taken_at=time.time() + 1000)
    assert healthy() == [5, 4]
    new.store(new.run(deleted("a"), after=2900))
    new.report(taken_at=time.time() + 1001)
    assert healthy() == [5, 3]


def test_a_dump_restores_what_a_deploy_wrote(tmp_path):
    shop = Leader("v1")
    shop.store(shop.run(deleted("a")))
    call_command("dumpdata", "controllers_app", output=tmp_path / "dump.json")
    Start.objects.all().delete()
    call_command("loaddata", tmp_path / "dump.json", verbosity=0)
    assert sentences() == ["1 Service was deleted"]
