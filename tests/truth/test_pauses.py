"""While a pause reads `paused`, the API server counts no write in its scope."""

import asyncio
import itertools
import threading
from contextlib import suppress

import pytest

from controllers_app import actions
from controllers_app.fleet.status import Fleet
from dashboard.collection.buffer import Dropped
from dashboard.collection.pause_sync import PauseSync
from dashboard.collection.shipper import Progress
from pilothouse import Client, ClientRevoked, ClusterUnreachable, Requeue
from pilothouse.kube.config import kubeconfig_of
from pilothouse.local.data_folder import DataFolder
from pilothouse.runtime.election import LEASE, LeaseTimings
from pilothouse.testing import eventually
from tests.support import factories as make
from tests.support.things import Statusless
from tests.support.witness import assert_still, wait_for_writes

pytestmark = pytest.mark.django_db

numbers = itertools.count()


def stamp():
    return {"spec": {"at": next(numbers)}}


async def keep_writing(request, client):
    while True:
        await client.patch(Statusless.new(request.name, request.namespace), stamp())
        await asyncio.sleep(0.01)


def leaving_a_task(work):
    tasks = {}

    async def until_the_manager_stops(request, client):
        with suppress(ClusterUnreachable):
            await work(request, client)

    async def reconcile(request, client):
        if request not in tasks:
            tasks[request] = asyncio.create_task(until_the_manager_stops(request, client))

    return reconcile


def styles(cluster):
    remote = kubeconfig_of("remote", cluster._config.cluster, cluster._config.user)

    async def requeue(request, client):
        await client.patch(Statusless.new(request.name, request.namespace), stamp())
        return Requeue(after=0.01)

    async def raw(request, client):
        path = f"/apis/{Statusless.api_version}/namespaces/{request.namespace}/statuslesses/"
        while True:
            await client.request("PATCH", path + request.name, stamp())

    async def second_cluster(request, client):
        async with Client.from_kubeconfig(remote) as other:
            await keep_writing(request, other)

    def thread(request, client):
        def work():
            # It ends with the manager, whichever way that shows.
            with suppress(BaseException):
                while True:
                    client.patch(Statusless.new(request.name, request.namespace), stamp())

        threading.Thread(target=work, daemon=True).start()

    return {
        "runs": requeue,
        "task": leaving_a_task(keep_writing),
        "raw": leaving_a_task(raw),
        "second cluster": leaving_a_task(second_cluster),
        "thread": thread,
    }


class Fleets:
    """Managers of the operator `shop`, whose pause syncs the test steps."""

    def __init__(self, start, folder):
        earlier = make.Reporter()
        earlier.stop()
        self.controller = earlier.controller()
        self.syncs, self._start, self._folder = [], start, folder

    def add(self, reconcile, **options):
        def setup(manager):
            never = lambda old, new: False  # noqa: E731
            manager.add_controller("widget", reconcile, kind=Statusless, when=never)

        running = self._start(setup, name="shop", await_pauses=True, **options)
        (folder := DataFolder(self._folder / str(len(self.syncs)))).create()
        progress = Progress(0, None, Dropped(), "")
        self.syncs.append(PauseSync(running.thread, lambda: progress, folder=folder))
        self.syncs[-1].step()
        return running

    def pause(self, **scope):
        return actions.pause(self.controller, by="ann", reason="migration", **scope)[0]

    def state(self, pause, syncs=None):
        for sync in syncs or self.syncs:
            sync.step()
        return Fleet().pause(pause).state


@pytest.fixture
def shop(start, tmp_path):
    return Fleets(start, tmp_path)


@pytest.mark.parametrize("style", ["runs", "task", "raw", "second cluster", "thread"])
def test_nothing_is_written_until_the_resume(cluster, client, shop, style):
    client.create(Statusless.new("a"))
    shop.add(styles(cluster)[style])
    for scope in ({}, {"namespace": cluster.namespace, "name": "a"}):
        wait_for_writes(client)
        pause = shop.pause(**scope)
        eventually(lambda pause=pause: shop.state(pause) == "paused")
        assert_still(client)
        actions.resume(pause, by="ann")
        shop.state(pause)
    wait_for_writes(client)


def test_a_leftover_write_that_is_in_flight_keeps_it_pausing(cluster, client, shop, gate):
    arrived = threading.Event()

    def hold(request, client):
        arrived.set()
        gate.wait(30)

    client.create(Statusless.new("a"))
    cluster.run(lambda m: m.add_validator(Statusless, hold, timeout=30), name="guard")
    running = shop.add(leaving_a_task(keep_writing))
    eventually(lambda: arrived.is_set() and not running.controller()["running"])
    pause = shop.pause()
    assert shop.state(pause) == "pausing"
    assert [run["name"] for run in Fleet().pause(pause).waiting_for] == ["a"]
    gate.set()
    eventually(lambda: shop.state(pause) == "paused")
    assert_still(client)


def test_a_task_left_by_another_objects_run_cannot_write_a_paused_one(cluster, client, shop):
    async def write_b(request, client):
        if request.name == "a":
            await keep_writing(type(request)("b", request.namespace), client)

    for name in "ba":
        client.create(Statusless.new(name))
    shop.add(leaving_a_task(write_b))
    wait_for_writes(client)
    pause = shop.pause(namespace=cluster.namespace, name="b")
    eventually(lambda: shop.state(pause) == "paused")
    assert_still(client)


def test_a_namesake_on_another_lease_is_waited_for_even_when_silent(cluster, client, shop):
    client.create(Statusless.new("a"))
    for namespace in (cluster.namespace, "default"):
        running = shop.add(styles(cluster)["runs"], leader_elect=True, lease_namespace=namespace)
        running.wait_running()
    pause, (near, far) = shop.pause(namespace="other"), shop.syncs
    assert shop.state(pause) == "paused"
    far._row.update(last_seen="2020-01-01T00:00Z")
    pause = shop.pause()
    eventually(lambda: shop.state(pause, [near]) == "unconfirmed")
    wait_for_writes(client)
    assert shop.state(pause, [near]) == "unconfirmed"
    eventually(lambda: shop.state(pause) == "paused")
    assert_still(client)


def test_a_leftover_task_is_refused_once_the_lease_is_lost(cluster, client, shop):
    refused = threading.Event()

    async def work(request, client):
        with suppress(ClientRevoked):
            await keep_writing(request, client)
        refused.set()

    client.create(Statusless.new("a"))
    timings = LeaseTimings(duration=60, renew_deadline=50, retry_period=0.05)
    shop.add(leaving_a_task(work), leader_elect=True, lease_timings=timings)
    wait_for_writes(client)
    client.patch(LEASE.new("shop"), {"spec": {"holderIdentity": "another"}})
    eventually(refused.is_set)
    assert_still(client)
