"""The leader dies, or loses the database or the API server."""

import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import groupby
from statistics import quantiles

import pytest

from tests.drills.waiting import until
from tests.support.command import unpacked

pytestmark = [pytest.mark.drill, pytest.mark.timeout(900)]

# Rounds of traffic are the clock: they are at least 250 ms apart, and slow down with the machine.
# A record that is sent within 250 ms sees one at most, or two if sending takes a while.
USUAL_WAIT = 2
LONGEST_WAIT = 2 * USUAL_WAIT
SAMPLED_ROUNDS = 30


@contextmanager
def watching_sends(fleet):
    """Yields a dict of when each call's record first reached Redis, by the call's id."""
    sent = {}

    def watch(monitor):
        while (command := monitor.next_command()["command"]) != "ECHO enough":
            if body := re.match(r'LPUSH .*"body": ?"([\w+/=]+)"', command):
                for call in re.findall(rb"[0-9a-f]{32}", unpacked(body[1])):
                    sent.setdefault(call.decode(), time.monotonic())

    with fleet.redis.client.monitor() as monitor, ThreadPoolExecutor(1) as pool:
        watching = pool.submit(watch, monitor)
        try:
            yield sent
        finally:
            fleet.redis.client.echo("enough")
            watching.result()


def test_the_next_leader_honours_a_pause_and_only_unsent_records_die(fleet, drill):
    leader = fleet.leader()
    (standby,) = set(fleet.managers) - {leader}

    with watching_sends(fleet) as sent, drill.one_held() as state:
        watched_from, enough = time.monotonic(), drill.traffic.rounds + SAMPLED_ROUNDS
        until(lambda: drill.traffic.rounds >= enough)
        killed_at = time.monotonic()
        with fleet.killed(leader):
            drill.admission_goes_on()  # while nobody leads
            until(lambda: drill.calls("widget")[-1].pid == standby.process.pid)
            backlog = drill.unconverged()
            until(lambda: backlog & drill.unconverged() == {"held"})
            drill.admission_goes_on()
            assert state() == "paused"

    def only_the_leaders_last(ledger):
        """Nothing that reached Redis, or that ended before a stored call of its handler began."""
        kept = [call for call in ledger.kept if call.pid == leader.process.pid]
        return all(
            lost.pid == leader.process.pid
            and lost.id not in sent
            and all(call.began < lost.ended for call in kept if call.handler == lost.handler)
            for lost in ledger.lost
        )

    ledger = drill.finish(may_lose=only_the_leaders_last, may_disturb=True)
    rounds = [call.began for call in drill.calls("validate") if call.name.startswith("invalid")]

    def rounds_waited(call, end):
        return sum(call.ended < moment < end for moment in rounds)

    assert [call for call in ledger.lost if rounds_waited(call, killed_at) > LONGEST_WAIT] == []
    # One kill may come just after a send. These are what a kill at any other moment would meet.
    sampled = [c for c in ledger.kept if c.pid == leader.process.pid and c.began > watched_from]
    waits = sorted(rounds_waited(call, sent[call.id]) for call in sampled)
    print(f"Rounds that records waited to be sent: {Counter(waits)}")
    assert quantiles(waits, n=5)[-1] <= USUAL_WAIT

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
