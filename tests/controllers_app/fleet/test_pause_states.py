"""When a pause may be called `paused`."""

from datetime import timedelta

import pytest
from django.utils import timezone

from controllers_app import actions
from controllers_app.fleet import registration
from controllers_app.fleet.forgetting import forget_manager
from controllers_app.fleet.status import Fleet
from tests.support import factories as make

pytestmark = pytest.mark.django_db

RUN = {"namespace": "prod", "name": "one", "started_at": 1_700_000_000.0}


def pause(reporter, **scope):
    return actions.pause(reporter.controller(), by="ann", reason="migration", **scope)[0]


def state(pause):
    return Fleet().pause(pause).state


def replicas():
    return make.Reporter(leader_elect=True), make.Reporter(leader_elect=True, leader=False)


def test_every_manager_of_the_operator_must_acknowledge():
    leader, standby = replicas()
    make.Reporter("another")
    made = pause(leader)
    leader.acknowledge()
    assert state(made) == "pausing"
    assert Fleet().pause(made).detail == "Waiting to hear from the manager on host."
    standby.acknowledge()
    assert state(made) == "paused"


def test_it_names_the_runs_it_waits_for():
    shop = make.Reporter()
    made = pause(shop)
    shop.acknowledge({made: [RUN]})
    assert (state(made), Fleet().pause(made).waiting_for) == ("pausing", [RUN])
    shop.go_silent()
    assert state(made) == "unconfirmed"


def test_a_silent_manager_leaves_only_newer_pauses_unconfirmed():
    shop = make.Reporter()
    known = pause(shop, namespace="known")
    shop.acknowledge()
    shop.go_silent()
    assert (state(known), state(pause(shop))) == ("paused", "unconfirmed")


def test_it_stays_paused_through_a_restart():
    shop = make.Reporter()
    shop.stop()
    made = pause(shop)
    assert state(made) == "paused"
    make.Reporter()
    assert state(made) == "paused"


def test_a_restart_on_the_same_data_folder_proves_the_old_manager_dead():
    killed = make.Reporter(data_folder="host:/data")
    killed.go_silent()
    made = pause(killed)
    make.Reporter(data_folder="host:/elsewhere")
    assert state(made) == "unconfirmed"
    make.Reporter(data_folder="host:/data")
    assert state(made) == "paused"
    assert killed.row.exit == "replaced"


def test_a_silent_standby_counts_because_it_may_yet_lead():
    leader, standby = replicas()
    standby.go_silent()
    made = pause(leader)
    leader.acknowledge()
    assert state(made) == "unconfirmed"


def test_a_silent_leader_counts_unless_another_holds_the_lease():
    leader, standby = replicas()
    leader.go_silent()
    made = pause(leader)
    standby.acknowledge()
    assert state(made) == "unconfirmed"
    standby.report(leader=True)
    assert state(made) == "paused"
    standby.stop()
    assert state(made) == "unconfirmed"


def test_a_leader_gives_up_on_a_peer_only_after_a_long_silence():
    new, old = replicas()
    made = pause(old)
    new.acknowledge()
    for minutes, expected in ((14, "unconfirmed"), (16, "paused")):
        old.go_silent(minutes * 60)
        registration.retire_silent_peers(new.row)
        assert state(made) == expected


def test_held_deletions_are_listed_with_the_pause_that_holds_them():
    held = [{"namespace": name, "name": "one", "finalizers": ["a/b"]} for name in ("prod", "test")]
    shop = make.Reporter(controllers=[make.controller(held_deletions=held)])
    scopes = [{}, {"namespace": "prod"}, {"namespace": "prod", "name": "two"}]
    listed = [Fleet().pause(pause(shop, **scope)).held_deletions for scope in scopes]
    assert listed == [held, held[:1], []]


def test_a_pause_names_the_background_tasks_whose_writes_it_has_stopped():
    tasks = [
        {"namespace": "prod", "name": "one", "handler": "poll", "refused": False},
        {"namespace": "test", "name": "two", "handler": "push", "refused": True},
    ]
    shop = make.Reporter(controllers=[make.controller(held_tasks=tasks)])
    whole, part = (Fleet().pause(pause(shop, **s)).detail for s in ({}, {"namespace": "prod"}))
    assert "holds the writes of background tasks from: poll on prod/one." in whole
    assert "refused the writes of background tasks from: push on test/two." in whole
    assert ("poll" in part, "push" in part) == (True, False)


@pytest.mark.parametrize("elect", [True, False])
def test_a_silent_manager_that_shares_no_lease_is_awaited_until_it_is_forgotten(elect):
    here = make.Reporter(leader_elect=elect, lease="here", data_folder="op-0:/data#1")
    there = make.Reporter(leader_elect=elect, lease="there", data_folder="op-0:/data#2")
    made = pause(here)
    here.acknowledge()
    assert state(made) == "pausing"
    there.go_silent(3600)
    registration.retire_silent_peers(here.row)
    assert state(made) == "unconfirmed"
    forget_manager(there.row, by="ann")
    assert state(made) == "paused"
    there.heartbeat(exit="")  # it was alive after all
    assert state(made) == "pausing"


@pytest.mark.parametrize(("milliseconds", "holds"), [(-1, True), (0, False)])
def test_the_database_the_dashboard_and_the_manager_agree_on_when_a_pause_expires(
    milliseconds, holds
):
    made = pause(make.Reporter(), expires_at=timezone.now() + timedelta(hours=1))
    now = made.expires_at + timedelta(milliseconds=milliseconds)
    assert bool(Fleet(now).pauses) == holds
    assert (Fleet(now).pause(made).state != "expired") == holds
    assert made.for_manager().covers("prod", "one", now.timestamp()) == holds
