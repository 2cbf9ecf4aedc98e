"""One leader at a time, and none of its work lost."""

import asyncio
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest

from pilothouse import ClientRevoked, Requeue
from pilothouse.runtime.election import LEASE, LeaseTimings
from pilothouse.testing import eventually
from tests.support.fault_proxy import status
from tests.support.things import ConfigMap, Thing, do_nothing, trigger_types

# Losing the Lease takes a moment; keeping it survives a stalled test machine.
STEADY = LeaseTimings(duration=60, renew_deadline=50, retry_period=0.05)
BRIEF = LeaseTimings(duration=2, renew_deadline=1, retry_period=0.05)


@pytest.fixture
def candidate(start):
    def candidate(reconcile=do_nothing, timings=STEADY, setup=lambda manager: None, **options):
        def register(manager):
            manager.add_controller("thing", reconcile, kind=Thing)
            setup(manager)

        return start(register, leader_elect=True, lease_timings=timings, **options)

    return candidate


class Clock:
    """It stands still until the test moves it."""

    now = 1000

    def __call__(self):
        return self.now


def noting(calls, name, result=None):
    async def reconcile(request, client):
        calls.append((name, request.name))
        return result

    return reconcile


def test_a_standby_keeps_a_warm_cache_serves_webhooks_and_takes_over_on_release(client, candidate):
    async def default(request, client):
        request.object["spec"] = {"by": "standby"}

    calls = []
    leader = candidate(noting(calls, "leader")).wait_running()
    standby = candidate(noting(calls, "standby"), setup=lambda m: m.add_defaulter(Thing, default))
    standby.wait_detail(f"{leader.thread.identity} holds the Lease")

    assert client.create(Thing.new("a"))["spec"] == {"by": "standby"}
    eventually(lambda: calls and standby.thread.snapshot()["watches"][0]["objects"])
    leader.stop()

    eventually(lambda: len(calls) == 2)  # long before the Lease's minute is up
    assert calls == [("leader", "a"), ("standby", "a")]
    spec = client.get(LEASE, "operator")["spec"]
    assert (spec["holderIdentity"], spec["leaseTransitions"]) == (standby.thread.identity, 1)


def test_stopping_drains_before_it_releases(cluster, client, candidate, gate):
    def reconcile(request, client):
        gate.wait()
        client.create(ConfigMap.new("finished", request.namespace))

    leader = candidate(reconcile).wait_running()
    client.create(Thing.new("a"))
    eventually(lambda: leader.controller()["running"])
    stopping = threading.Thread(target=leader.stop)
    stopping.start()
    leader.wait_detail("is stopping")
    client.create(Thing.new("too-late"))
    renewed = client.get(LEASE, "operator")["spec"]["renewTime"]
    eventually(lambda: client.get(LEASE, "operator")["spec"]["renewTime"] > renewed)

    gate.set()
    stopping.join()
    assert [(run["name"], run["outcome"]) for run in cluster.reconciles] == [("a", "success")]
    assert client.get(LEASE, "operator")["spec"]["holderIdentity"] == ""


def test_the_lease_is_released_though_it_changes_meanwhile(client, candidate, proxy):
    never_renews = LeaseTimings(duration=300, renew_deadline=250, retry_period=200)
    leader = candidate(timings=never_renews, via=proxy.config).wait_running()
    proxy.answer("PUT .*/leases/", 409, status(409, "Conflict"), times=1)
    leader.stop()
    assert client.get(LEASE, "operator")["spec"]["holderIdentity"] == ""


def test_a_leader_that_cannot_renew_stops_before_another_starts(
    cluster, client, candidate, proxy, gate
):
    events = []

    def former(request, client):
        if request.name == "timer":
            return Requeue(after=0.01)
        gate.wait()
        try:
            client.create(ConfigMap.new("late", request.namespace))
        except ClientRevoked:
            events.append("revoked")

    async def runnable(client):
        try:
            await asyncio.Future()
        finally:
            events.append("cancelled")

    client.create(Thing.new("timer"))
    client.create(Thing.new("slow"))
    old = candidate(former, BRIEF, lambda m: m.add_runnable("task", runnable), via=proxy.config)
    eventually(lambda: "slow" in [run["name"] for run in old.controller()["running"]])
    proxy.never_answer("leases")
    calls = []
    new = candidate(noting(calls, "new"), STEADY)
    eventually(lambda: not old.thread.leader)
    client.create(Thing.new("in-the-gap"))

    eventually(lambda: len(calls) == 3)
    gate.set()
    eventually(lambda: "revoked" in events)
    assert (events[0], new.thread.leader) == ("cancelled", True)
    assert client.list(ConfigMap, cluster.namespace) == []
    old_runs = [run["started_at"] for run in cluster.reconciles if run["outcome"] != "success"]
    new_runs = [run["started_at"] for run in cluster.reconciles if run["outcome"] == "success"]
    assert max(old_runs) < min(new_runs)


def test_a_throttled_write_is_not_sent_again_once_another_leads(cluster, client, candidate, proxy):
    child = ConfigMap.new("late", cluster.namespace)
    path = f"/api/v1/namespaces/{cluster.namespace}/configmaps"
    writes = {
        "create": lambda own, thing: own.create(child),
        "request": lambda own, thing: own.request("POST", path, child),
        "event": lambda own, thing: own.event(thing, "Late", "too late"),
    }
    endings = {}

    def reconcile(request, own):  # plain, so that it cannot be cancelled
        try:
            thing = own.get(Thing, request.name, request.namespace)
            endings[request.name] = writes[request.name](own, thing)
        except Exception as error:
            endings[request.name] = type(error)

    throttled = "POST .*/(configmaps|events)"
    proxy.answer(throttled, 429, headers={"Retry-After": "3"})
    candidate(reconcile, via=proxy.config).wait_running()
    for name in writes:
        client.create(Thing.new(name))
    eventually(lambda: len(proxy.seen(throttled)) >= len(writes))
    client.patch(LEASE.new("operator"), {"spec": {"holderIdentity": "another"}})

    eventually(lambda: len(endings) == len(writes))
    assert endings == dict.fromkeys(writes, ClientRevoked)


def test_a_former_leader_leads_again_and_starts_from_the_whole_cache(
    cluster, client, candidate, proxy
):
    client.create(Thing.new("a"))
    running = candidate(timings=replace(STEADY, clock=(clock := Clock())), via=proxy.config)
    eventually(lambda: cluster.reconciles)
    proxy.answer("leases", 500)
    answered = len(proxy.seen("leases"))
    eventually(lambda: len(proxy.seen("leases")) > answered + 1)
    assert running.thread.leader
    clock.now += STEADY.renew_deadline
    running.wait_detail("Cannot use the Lease")
    client.create(Thing.new("b"))
    eventually(lambda: running.thread.snapshot()["watches"][0]["objects"] == 2)
    cluster.reconciles.clear()

    proxy.mend()
    eventually(lambda: len(cluster.reconciles) >= 2)
    runs = cluster.reconciles[:2]
    assert {run["name"]: trigger_types(run) for run in runs} == {"a": ["startup"], "b": ["startup"]}


def test_a_standby_takes_a_lease_only_once_it_has_gone_unrenewed_for_its_duration(
    client, candidate, proxy
):
    client.create(LEASE.new("operator", spec={"holderIdentity": "x", "leaseDurationSeconds": 15}))
    standby = candidate(timings=replace(STEADY, clock=(clock := Clock())), via=proxy.config)
    standby.wait_detail("x holds the Lease")
    clock.now += 14
    reads = len(proxy.seen("leases"))
    eventually(lambda: len(proxy.seen("leases")) > reads + 1)
    assert not standby.thread.leader
    clock.now += 1
    standby.wait_running()


def test_a_replaced_leader_reads_the_pauses_again_before_it_leads_again(client, candidate):
    running = candidate(await_pauses=True)
    running.thread.set_pauses([])
    running.wait_running()

    client.patch(LEASE.new("operator"), {"spec": {"holderIdentity": "another"}})
    running.wait_detail("another holds the Lease")
    client.patch(LEASE.new("operator"), {"spec": {"holderIdentity": ""}})
    running.wait_detail("Waiting to read the pauses")
    running.thread.set_pauses([])
    running.wait_running()


def test_a_handler_that_blocks_the_loop_past_the_deadline_cannot_write(
    cluster, client, candidate, gate
):
    async def reconcile(request, client):
        if not gate.is_set():
            blocking.set()
            gate.wait()
            await client.create(ConfigMap.new("late", request.namespace))

    blocking = threading.Event()
    running = candidate(reconcile, replace(STEADY, clock=(clock := Clock()))).wait_running()
    client.create(Thing.new("a"))
    eventually(blocking.is_set)
    clock.now += STEADY.renew_deadline
    assert not running.thread.leader
    gate.set()

    assert "ClientRevoked" in eventually(lambda: cluster.reconciles)[0]["error"]
    assert client.list(ConfigMap, cluster.namespace) == []


LEADER = """
import signal, sys, threading
from pilothouse import Manager
from pilothouse.kube.config import ClusterConfig
from pilothouse.runtime import ManagerThread, Options

config = ClusterConfig.load(sys.argv[1])
options = Options(cluster=config, leader_elect=True, lease_namespace=sys.argv[2])
thread, done = ManagerThread(Manager(), options, print), threading.Event()
signal.signal(signal.SIGTERM, lambda *_: done.set())
thread.start()
done.wait()
thread.stop()
"""


@pytest.mark.drill
@pytest.mark.parametrize(
    ("how", "soonest", "latest"), [(signal.SIGTERM, 0, 5), (signal.SIGKILL, 15, 25)]
)
def test_as_shipped_a_standby_takes_over_in_time(
    cluster, client, candidate, monkeypatch, how, soonest, latest
):
    clock, is_gone = Clock(), threading.Event()

    async def skip(seconds):
        """Move the standby's clock by each of its waits, from the leader's end to the takeover."""
        if is_gone.is_set() and not standby.thread.leader:
            clock.now += seconds
        await asyncio.sleep(0.05)

    skipping = SimpleNamespace(sleep=skip, get_running_loop=asyncio.get_running_loop)
    monkeypatch.setattr("pilothouse.runtime.election.asyncio", skipping)
    leader = subprocess.Popen([sys.executable, "-c", LEADER, cluster.kubeconfig, cluster.namespace])
    try:
        eventually(lambda: client.get(LEASE, "operator"))
        standby = candidate(timings=LeaseTimings(clock=clock))
        standby.wait_detail("holds the Lease")
        leader.send_signal(how)
        leader.wait(30)
        is_gone.set()
        eventually(lambda: standby.thread.leader)
        assert soonest <= clock.now - Clock.now <= latest
    finally:
        leader.kill()
        leader.wait()
