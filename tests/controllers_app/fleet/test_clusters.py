"""Which cluster a manager is taken to be on, and where a pause then holds."""

from dataclasses import replace

import pytest

from controllers_app import actions
from controllers_app.fleet.status import Fleet
from controllers_app.models import Cluster, Operator, Pause, Reconcile
from dashboard.checks.running import run_checks
from dashboard.verdict import assess
from pilothouse.reports.clusters import ClusterIdentity, name_from_context
from tests.support import factories as make
from tests.support.factories import Reporter, cluster

pytestmark = pytest.mark.django_db

POD = {"server": "https://10.96.0.1:443", "in_cluster": True}


def pause(manager, *, only_here=True):
    where = manager.row.operator.cluster_name * only_here
    return actions.pause(manager.controller(), by="ann", reason="why", cluster=where)[0]


def is_held(manager):
    return bool(Fleet().controller(manager.controller()).pauses)


def problems():
    run_checks()
    return [problem.title for problem in assess(Fleet()).problems]


def in_use():
    return sorted(each.cluster_name for each in Operator.objects.filter(retired_at=None))


@pytest.mark.parametrize(
    ("context", "name"),
    [
        ("arn:aws:eks:eu-west-1:1:cluster/Prod", "prod"),
        ("kubernetes-admin@kubernetes", "kubernetes-admin-kubernetes"),
        ("日本", ""),
    ],
)
def test_a_name_is_made_from_a_context(context, name):
    assert name_from_context(context) == name


def test_a_pause_on_one_cluster_leaves_the_other_and_waits_only_for_its_own():
    east, west = Reporter(on=cluster("east")), Reporter(on=cluster("west"))
    made = pause(east)
    east.acknowledge()
    assert (Fleet().pause(made).state, is_held(east), is_held(west)) == ("paused", True, False)
    assert problems() == ["Pause of widget on east"]


def test_a_pause_on_all_waits_for_each_and_holds_on_a_cluster_that_comes_later():
    east, west = Reporter(on=cluster("east")), Reporter(on=cluster("west"))
    made = pause(east, only_here=False)
    assert pause(west, only_here=False) == made
    east.acknowledge()
    assert Fleet().pause(made).state == "pausing"
    west.go_silent()
    assert Fleet().pause(made).state == "unconfirmed"
    west.acknowledge()
    north = Reporter(on=cluster("north"))
    assert (Fleet().pause(made).state, is_held(north)) == ("paused", True)
    assert len(set(Operator.objects.values_list("revision"))) == 1


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (cluster(), cluster("renamed", uid="uid-east")),
        (cluster(uid=""), cluster(uid="", server="https://east:7000", is_named=True)),
        (cluster(uid=""), cluster("renamed", uid="", server="https://east:6443", is_named=True)),
        (cluster(uid="", is_named=True, **POD), cluster(is_named=True, **POD)),
        (cluster(uid=""), cluster("renamed", uid="", server="https://east:6443")),
        (cluster(uid=""), cluster()),
        (cluster(), cluster(uid="")),
        (cluster("", uid="", **POD), cluster("east", is_named=True, **POD)),
        (cluster(), ClusterIdentity("https://east:7000", "east")),
    ],
    ids=[
        *("context", "port", "renamed, no uid", "named pod allowed", "context, no uid"),
        *("allowed", "forbidden", "pod", "unreachable"),
    ],
)
def test_a_cluster_keeps_its_history_and_pauses_when_what_is_known_of_it_changes(before, after):
    first = Reporter(on=before)
    pause(first)
    first.stop()
    second = Reporter(on=after)
    assert (second.controller(), is_held(second)) == (first.controller(), True)


@pytest.mark.parametrize(
    ("before", "after", "folder"),
    [
        (cluster(uid=""), cluster(uid="", server="https://east:7000"), ""),
        (cluster(uid=""), cluster("other", uid=""), "here"),
        (cluster(uid="", is_named=True, **POD), cluster("prod", uid="", is_named=True, **POD), ""),
        (cluster(is_named=True, **POD), cluster("", uid="", **POD), ""),
        (cluster(), cluster(uid="new"), ""),
        (cluster(), cluster(uid="new", server="https://east:7000"), "here"),
        (cluster(), cluster(uid="new", server="https://east:7000", is_named=True), ""),
    ],
    ids=[
        "new address, no uid",
        "new name and address, no uid",
        "renamed pod, no uid",
        "pod loses its name and uid",
        "rebuilt",
        "rebuilt at a new address, same data folder",
        "rebuilt at a new address, same --cluster-name",
    ],
)
def test_a_pause_holds_on_a_new_cluster_that_may_be_the_old_one(before, after, folder):
    first = Reporter(on=before, data_folder=folder)
    pause(first)
    first.stop()
    second = Reporter(on=after, data_folder=folder)
    assert (Cluster.objects.count(), is_held(second)) == (2, True)


@pytest.mark.parametrize(
    ("before", "after", "folder"),
    [
        (cluster(uid=""), cluster("other", uid=""), "here"),
        (cluster(), cluster(uid="new", server="https://east:7000", is_named=True), ""),
    ],
    ids=["listed with no cluster", "listed under the old cluster"],
)
def test_a_pause_carries_over_though_the_manager_first_waited_for_its_cluster(
    before, after, folder
):
    first = Reporter(on=before, data_folder=folder)
    pause(first)
    first.stop()
    second = Reporter(on=replace(after, has_answered=False, uid=""), data_folder=folder)
    second.register(after)
    second.report()
    assert (Cluster.objects.count(), is_held(second)) == (2, True)


def test_waiting_under_a_namesake_cluster_does_not_link_the_two():
    pause(Reporter(on=cluster("default")))
    second = Reporter(on=ClusterIdentity("https://other", "default"), data_folder="here")
    second.register(cluster("default", uid="3fa29c00", server="https://other"))
    second.report()
    assert not is_held(second)


def test_a_pause_holds_through_a_second_rebuild_and_a_rename():
    pause(Reporter(on=cluster(), data_folder="here"))
    for uid in ("second", "third"):
        latest = Reporter(on=cluster(uid=uid, server=f"https://{uid}"), data_folder="here")
    latest.register(cluster("prod", uid="third", server="https://moved", is_named=True))
    assert (in_use(), is_held(latest)) == (["prod"], True)


def test_a_data_folder_does_not_link_two_clusters_that_differ_in_uid_and_name():
    pause(Reporter(on=cluster("east"), data_folder="here"))
    assert not is_held(Reporter(on=cluster("west"), data_folder="here"))


def test_an_operator_that_may_not_read_the_uid_joins_the_cluster_at_its_address():
    Reporter("billing", on=cluster())
    Reporter(on=cluster("my-context", uid="", server="https://east:6443"))
    assert (in_use(), Cluster.objects.get().uid) == (["east", "east"], "uid-east")


def test_an_operator_keeps_its_history_when_its_uid_shows_it_to_be_on_a_known_cluster():
    Reporter("billing", on=cluster())
    shop = Reporter(on=cluster("tunnel", uid=""))
    controller = pause(shop).controller
    shop.register(cluster("tunnel", uid="uid-east"))
    assert (in_use(), shop.controller(), is_held(shop)) == (["east", "east"], controller, True)


def test_a_manager_rereads_its_pauses_when_a_peer_describes_its_cluster():
    pause(Reporter(on=cluster("east")))
    west = Reporter(on=cluster("west"))
    revision = west.row.operator.revision
    Reporter(on=cluster("east", uid="uid-west"))
    assert is_held(west)
    assert west.row.operator.revision > revision


def test_a_uid_that_only_another_operator_has_read_takes_no_cluster_out_of_a_pause():
    pause(Reporter(on=cluster("east", uid="", is_named=True, **POD)))
    west = Reporter(on=cluster("west"))
    Reporter("billing", on=cluster("east", is_named=True, **POD))
    assert (Cluster.objects.get(name="east").uid, is_held(west)) == ("uid-east", True)


def test_a_carried_pause_still_holds_when_the_uid_shows_the_cluster_to_be_a_known_one():
    Reporter("billing", on=cluster("prod"))
    pause(Reporter(on=cluster("east", uid=""), data_folder="here"))
    moved = Reporter(on=cluster("tunnel", uid=""), data_folder="here")
    moved.register(cluster("tunnel", uid="uid-prod"))
    assert (moved.row.operator.cluster_name, is_held(moved)) == ("prod", True)


def test_an_operator_keeps_its_pause_when_its_uid_shows_that_it_joined_the_wrong_cluster():
    Reporter("billing", on=cluster())
    first = Reporter(on=cluster(uid=""))
    controller = pause(first).controller
    first.stop()
    second = Reporter(on=cluster("other", server="https://east:6443"))
    assert (second.controller(), is_held(second)) == (controller, True)


def test_a_pause_follows_the_cluster_name_though_the_old_manager_still_runs():
    pause(Reporter(on=cluster(is_named=True)))
    assert is_held(Reporter(on=cluster(uid="new", server="https://east:7000", is_named=True)))


def test_only_a_given_name_renames_a_cluster_and_it_does_so_for_every_operator():
    Reporter(on=cluster(), scrapes=[make.scrape()])
    Reporter("billing", on=cluster("my-context", uid="uid-east"))
    assert in_use() == ["east"] * 3
    Reporter("billing", on=cluster("prod", uid="uid-east", is_named=True))
    assert in_use() == ["prod"] * 3


def test_two_clusters_with_one_name_stay_apart_and_that_is_said():
    one = Reporter(on=cluster("prod"))
    other = Reporter(on=cluster("prod", uid="3fa29c00", server="https://other"))
    assert (in_use(), problems()) == (["prod", "prod-3fa29c"], ["Two clusters named prod"])
    pause(one)
    assert not is_held(other)


def test_pods_with_no_name_are_told_apart_by_uid():
    one, other = (Reporter(on=cluster("", uid=uid, **POD)) for uid in ("aaaaaaaa-1", "bbbbbbbb-2"))
    pause(one)
    assert (in_use(), is_held(other)) == (["cluster-aaaaaaaa", "cluster-bbbbbbbb"], False)


def test_without_uids_addresses_tell_clusters_apart():
    pause(Reporter(on=cluster("east", uid="")))
    assert not is_held(Reporter(on=cluster("west", uid="")))


def test_a_pause_holds_on_pods_that_cannot_be_told_apart_until_they_can():
    east, west = (
        Reporter(on=cluster(name, uid="", is_named=True, **POD)) for name in ("east", "west")
    )
    made = pause(east)
    assert is_held(west)
    assert "It also holds on west, which may be the same cluster." in Fleet().pause(made).detail
    assert "Unidentified cluster" in problems()
    for manager, name in ((east, "east"), (west, "west")):
        manager.register(cluster(name, is_named=True, **POD))
    assert (is_held(east), is_held(west)) == (True, False)


def test_pods_that_shared_a_row_both_keep_its_pause_when_they_are_told_apart():
    one, other = (Reporter(on=cluster("", uid="", **POD)) for _ in range(2))
    pause(one)
    for manager, uid in ((one, "a"), (other, "b")):
        manager.register(cluster("", uid=uid, **POD))
        manager.report()
    assert (len(in_use()), is_held(one), is_held(other)) == (2, True, True)


def test_a_manager_that_waited_for_its_cluster_moves_there_and_leaves_nothing_behind():
    east, _ = Reporter(on=cluster("east")), Reporter(on=cluster("west"))
    east.stop()
    waiting = Reporter(on=ClusterIdentity(**POD))
    assert in_use() == ["", "east", "west"]
    waiting.register(replace(cluster("", **POD), uid="uid-east"))
    waiting.report()
    assert (waiting.controller(), in_use(), problems()) == (east.controller(), ["east", "west"], [])


def test_history_and_pauses_from_before_clusters_carry_over():
    old = Reporter()
    old.store(make.reconcile())
    Pause.objects.create(controller=old.controller(), by="ann", reason="old", revision=0)
    old.stop()
    upgraded, elsewhere = Reporter(on=cluster("east")), Reporter(on=cluster("west"))
    assert Reconcile.objects.get().controller == upgraded.controller()
    assert (in_use(), is_held(upgraded), is_held(elsewhere)) == (["east", "west"], True, True)


def test_an_operator_is_scraped_on_each_cluster():
    for name in ("east", "west"):
        Reporter(on=cluster(name), scrapes=[make.scrape()])
    assert list(map(str, Operator.objects.filter(name="theirs"))) == ["theirs@east", "theirs@west"]
    assert problems() == []
