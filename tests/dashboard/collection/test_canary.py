"""The canary of real managers, with its count in the database."""

import asyncio
import time
from contextlib import ExitStack, asynccontextmanager

import pytest

from controllers_app import actions, canaries
from controllers_app.fleet.status import Fleet
from controllers_app.models import Canary, Operator, Pause
from dashboard.checks.controllers import pauses as pause_problems
from dashboard.collection.bridge import PeriodicThread
from dashboard.collection.buffer import Dropped
from dashboard.collection.canary_sync import ACCEPTED_AFTER
from dashboard.collection.pause_sync import PauseSync
from dashboard.collection.shipper import Progress
from pilothouse import Kind, Manager, NotFound
from pilothouse.kube.config import ClusterConfig
from pilothouse.local.data_folder import DataFolder
from pilothouse.runtime import ManagerThread, Options
from pilothouse.testing import eventually
from tests.support import factories as make

pytestmark = pytest.mark.django_db(transaction=True)

ConfigMap, Secret = Kind("v1", "ConfigMap"), Kind("v1", "Secret")
NAMES = [f"site-{number:02}" for number in range(24)]


class Shop:
    """Each ConfigMap has a Secret, which is not watched, with a label that the revision sets."""

    def __init__(self, cluster, stack, folder):
        self.cluster, self.records, self.skipped_seconds = cluster, [], 0
        self._stack, self._folder = stack, folder
        for name in NAMES:
            cluster.client.create(ConfigMap.new(name, labels={"app": "shop"}))
            cluster.client.create(Secret.new(name, labels={"tier": "old"}))

    def start(self, revision, tier, *, canary=5, only=NAMES, synced=True, setup=None):
        """Return the manager. Its runs for objects outside `only` never end.

        `setup` may register more, and returns another reconciler.
        """

        async def reconcile(request, client):
            if request.name not in only:
                await asyncio.Event().wait()
            await client.patch(
                Secret.new(request.name, request.namespace),
                {"metadata": {"labels": {"tier": tier}}},
            )
            try:
                await client.delete(await client.get(Secret, "absent", request.namespace))
            except NotFound:
                await client.event(ConfigMap.new(request.name, request.namespace), "Seen", "")

        manager = Manager("shop")
        handler = setup(manager) if setup else reconcile
        manager.add_controller("site", handler, kind=ConfigMap, labels="app=shop", workers=24)
        options = Options(
            cluster=ClusterConfig.load(self.cluster.kubeconfig),
            namespaces=[self.cluster.namespace],
            await_pauses=synced,
            revision=revision,
            canary=canary,
        )
        self.stop()
        self.thread = ManagerThread(manager, options, self.records.append)
        self.thread.start()
        self._stack.callback(self.thread.stop, grace=0)
        if synced:
            self._sync(self.thread)
        return self.thread

    def _sync(self, thread):
        (folder := self._folder / thread.identity).mkdir()  # Only the database is shared.
        sync = PauseSync(
            thread,
            lambda: Progress(0, None, Dropped(), ""),
            folder=DataFolder(folder),
            clock=lambda: time.monotonic() + self.skipped_seconds,
        )
        stepping = PeriodicThread("sync", sync.step, lambda: None, 10, lambda: 0.02)
        stepping.start()
        self._stack.callback(stepping.stop)

    def stop(self):
        """End the manager with no sign-off, as a kill would."""
        self._stack.close()
        self.records.clear()

    def changed_to(self, tier):
        found = self.cluster.client.list(Secret, self.cluster.namespace, labels={"tier": tier})
        return len(found)

    def status(self):
        return self.thread.snapshot()["controllers"][0]

    def wait_until_held(self, objects):
        def is_held():
            status = self.status()
            return (status["paused_count"], status["running"]) == (objects, [])

        eventually(is_held, what=f"{objects} held objects")
        return Pause.objects.active().get()

    def wait_until_done(self):
        def done():
            return {each["name"] for each in list(self.records) if each["outcome"] == "success"}

        eventually(lambda: done() == set(NAMES), what="a good run of every object")


@pytest.fixture
def shop(cluster, tmp_path):
    with ExitStack() as stack:
        yield Shop(cluster, stack, tmp_path)


def test_it_stops_at_the_limit_with_many_workers_and_a_resume_accepts_the_revision(shop):
    shop.start("v2", "new")
    pause = shop.wait_until_held(19)

    assert shop.changed_to("new") == 5
    assert (pause.by, pause.scope, pause.all_clusters) == ("canary", "every object", False)
    assert {each["outcome"] for each in shop.records} == {"success", "requeue"}
    assert shop.status()["failing_count"] == 0
    (problem,) = pause_problems(Fleet())
    assert (problem.code, problem.severity) == ("canary", "error")
    assert "v2 has begun to change the children of 5 objects" in problem.message
    assert problem.message.count(f"{shop.cluster.namespace}/site-") == 5

    actions.resume(pause, by="ann")
    shop.wait_until_done()
    assert shop.changed_to("new") == 24
    assert {each["origin"] for each in shop.records} == {"start"}

    shop.start("v2", "newer")
    shop.wait_until_done()
    assert not Pause.objects.active().exists()


def test_the_count_and_the_pause_pass_to_the_next_leader(shop):
    shop.start("v2", "new", only=NAMES[-3:])
    eventually(lambda: shop.changed_to("new") == 3)

    shop.start("v2", "new")
    eventually(lambda: shop.changed_to("new") >= 5)
    eventually(lambda: shop.status()["paused_count"] >= 19 and not shop.status()["running"])
    shop.start("v2", "new")
    shop.wait_until_held(24)

    assert shop.changed_to("new") == 5


def test_a_revision_that_changes_nothing_never_pauses_and_edits_are_not_counted(shop):
    client = shop.cluster.client
    shop.start("v2", "old", canary=1)
    shop.wait_until_done()

    for name in NAMES[:3]:
        client.patch(client.get(Secret, name), {"metadata": {"labels": {"tier": "drifted"}}})
        client.patch(client.get(ConfigMap, name), {"data": {"edited": "yes"}})
    eventually(lambda: shop.changed_to("old") == 24)

    assert not Pause.objects.exists()
    assert not Canary.objects.exclude(first_counted_at=None).exists()


@pytest.mark.parametrize("first_canary", [None, 5])
def test_a_rollback_is_not_held_and_its_resume_does_not_accept_the_bad_revision(shop, first_canary):
    shop.start("v1", "old", canary=first_canary)
    shop.wait_until_done()
    eventually(lambda: not first_canary or Canary.objects.filter(has_seen_all=True).exists())
    shop.start("v2", "new")
    pause = shop.wait_until_held(19)

    shop.start("v1", "old")
    shop.wait_until_held(24)
    eventually(lambda: "Another revision" in next(pause_problems(Fleet())).fix)
    actions.resume(pause, by="ann")
    shop.wait_until_done()
    assert (shop.changed_to("old"), Pause.objects.active().count()) == (24, 0)

    shop.start("v2", "new")
    shop.wait_until_held(19)
    assert shop.changed_to("new") == 5


def test_a_write_through_a_lifespans_client_counts_for_the_run_that_makes_it(shop):
    clients = []

    @asynccontextmanager
    async def keep_client(client):
        clients.append(client)
        yield

    async def reconcile(request, client):
        await clients[0].apply(Secret.new(request.name, request.namespace, labels={"tier": "new"}))

    shop.start("v2", "new", setup=lambda manager: manager.add_lifespan(keep_client) or reconcile)
    shop.wait_until_held(19)
    assert shop.changed_to("new") == 5


def test_a_write_that_the_server_fails_on_fails_its_run_as_it_would_with_no_canary(shop):
    async def reconcile(request, client):
        await client.apply(Secret.new(request.name, request.namespace, misspelt={}))

    shop.start("v2", "new", setup=lambda manager: reconcile)
    eventually(lambda: shop.status()["failing_count"] == 24)
    assert "misspelt" in shop.records[0]["error"]
    assert not Pause.objects.exists()


def test_nothing_is_changed_while_the_count_cannot_be_stored(shop, monkeypatch):
    monkeypatch.setattr("pilothouse.controller.canary._ANSWER_TIMEOUT", 0.05)
    shop.start("v2", "new", synced=False)
    eventually(lambda: len(shop.records) >= 24)

    assert shop.changed_to("new") == 0
    assert {each["outcome"] for each in shop.records} == {"requeue"}
    assert "the database does not answer" in shop.records[0]["logs"][-1]["message"]


def test_a_revision_is_accepted_after_an_hour_in_which_it_was_not_held(shop):
    thread = shop.start("v2", "old")
    shop.wait_until_done()
    assert list(thread.canaries()) == ["site"]

    def is_accepted():
        shop.skipped_seconds += ACCEPTED_AFTER
        return not thread.canaries()

    eventually(is_accepted)
    assert Canary.objects.get().accepted_at


def test_the_pause_is_stored_with_the_count_that_reaches_the_limit():
    make.Reporter()
    revision = canaries.note_leader(Operator.objects.get(), "v2", has_canary=True)
    first, second, third = (("shop", name) for name in "abc")

    assert canaries.count(revision, "widget", [first], 2) == {first: True}
    assert canaries.count(revision, "widget", [first], 2) == {first: True}
    assert not Pause.objects.exists()
    assert canaries.count(revision, "widget", [second, third], 2) == {second: True, third: False}
    assert canaries.count(revision, "widget", [third, first], 9) == {third: True, first: True}
    assert Pause.objects.get().controller.key == "widget"
