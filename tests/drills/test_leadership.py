"""The leader dies, or loses the database or the API server."""

from contextlib import ExitStack
from itertools import groupby

import pytest

from tests.drills.waiting import until

pytestmark = [pytest.mark.drill, pytest.mark.timeout(900)]


def test_the_next_leader_honours_a_pause_and_only_unsent_records_die(fleet, drill):
    leader = fleet.leader()
    (standby,) = set(fleet.managers) - {leader}

    with drill.one_held() as state, fleet.killed(leader):
        drill.admission_goes_on()  # while nobody leads
        until(lambda: drill.calls("widget")[-1].pid == standby.process.pid)
        backlog = drill.unconverged()
        until(lambda: backlog & drill.unconverged() == {"held"})
        drill.admission_goes_on()
        assert state() == "paused"

    def only_the_leaders_last(ledger):
        """Nothing that ended before a stored call of its handler began."""
        kept = [call for call in ledger.kept if call.pid == leader.process.pid]
        return all(
            lost.pid == leader.process.pid
            and all(call.began < lost.ended for call in kept if call.handler == lost.handler)
            for lost in ledger.lost
        )

    drill.finish(may_lose=only_the_leaders_last, may_disturb=True)
    assert len(drill.traffic.surprises) <= 1  # the request that it was answering
    turns = [pid for pid, _ in groupby(call.pid for call in drill.calls("widget"))]
    assert turns == [leader.process.pid, standby.process.pid]


def test_a_pause_is_unconfirmed_while_the_leader_is_cut_off_from_the_database(fleet, drill):
    seen = set()
    with ExitStack() as pausing:
        with fleet.cut_off_from_database(fleet.leader()):
            state = pausing.enter_context(drill.pause())
            until(lambda: seen.add(state()) or seen - {"pausing"})
            drill.work_goes_on()  # so `paused` would have been untrue
            assert (seen | {state()}) - {"pausing"} == {"unconfirmed"}
        drill.pause_holds(state)
    drill.finish()


def test_every_object_converges_after_the_api_server_restarts(fleet, drill):
    with drill.one_held():
        fleet.plane.stop_api_server()
        try:
            until(lambda: drill.traffic.surprises)
            until(lambda: fleet.web.results("managers/")[0]["cluster"]["reachable"] is False)
        finally:
            fleet.plane.start_api_server()
    drill.finish(may_disturb=True)
