"""The bridge around a real manager, on a real cluster."""

import gzip
import itertools
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest
from django.conf import settings
from django.db import OperationalError, connection
from django.db.migrations.recorder import MigrationRecorder
from django.utils import timezone

from controllers_app import actions
from controllers_app.fleet.effects import after_reconcile
from controllers_app.fleet.object_health import ObjectHealth
from controllers_app.fleet.status import Fleet
from controllers_app.models import (
    AuditEntry,
    Controller,
    Operator,
    Pause,
    Reconcile,
    ReconcileRequest,
    TrackedObject,
)
from controllers_app.models import Manager as ManagerRow
from core_app.outages import WrongSchema
from dashboard.collection.answering import Answerer
from dashboard.collection.bridge import Bridge
from dashboard.collection.buffer import Dropped
from dashboard.collection.pause_sync import PauseSync
from dashboard.collection.shipper import Progress
from dashboard.collection.tasks import store_snapshot
from pilothouse import Kind, Manager
from pilothouse.deployment.rbac import rbac
from pilothouse.kube.config import ClusterConfig
from pilothouse.local.data_folder import DataFolder
from pilothouse.reports.wire import encode
from pilothouse.runtime import ManagerThread, Options
from pilothouse.testing import eventually
from tests.support import factories as make
from tests.support.command import REPOSITORY

pytestmark = pytest.mark.django_db(transaction=True)

ConfigMap = Kind("v1", "ConfigMap")


class Shop:
    """An operator whose reconciler notes each call, and waits while `go` is clear."""

    def __init__(self, cluster, stack):
        self.cluster, self.stack = cluster, stack
        self.calls = []
        self.go = threading.Event()
        self.go.set()

    def reconcile(self, request, client):
        self.calls.append(request.name)
        self.go.wait(60)

    def start(self, sink=lambda record: None, cluster=None, **options):
        manager = Manager("shop")
        manager.add_controller("widget", self.reconcile, kind=ConfigMap, labels={"app": "shop"})
        namespace = self.cluster.namespace
        options = Options(
            cluster=cluster or ClusterConfig.load(self.cluster.kubeconfig),
            namespaces=[namespace],
            lease_namespace=namespace,
            await_pauses=True,
            **options,
        )
        thread = ManagerThread(manager, options, sink)
        thread.start()
        self.stack.callback(thread.stop, grace=0)
        self.stack.callback(self.go.set)
        return thread

    def create(self, name, **fields):
        self.cluster.client.create(ConfigMap.new(name, labels={"app": "shop"}, **fields))


@pytest.fixture
def shop(cluster):
    with ExitStack() as stack:
        yield Shop(cluster, stack)


@pytest.fixture
def widget():
    """The controller's row, as an earlier run left it."""
    earlier = make.Reporter()
    earlier.stop()
    return earlier.controller()


def pause(controller, **fields):
    return actions.pause(controller, by="ann", reason="migration", **fields)[0]


def state(pause):
    return Fleet().pause(pause).state


def report(thread):
    return thread.snapshot()["controllers"][0]


def sync_of(thread, folder=None, **options):
    """A pause sync that the test steps itself."""
    folder = folder or DataFolder(Path(tempfile.mkdtemp(dir=settings.DATA_DIR)))
    return PauseSync(thread, lambda: Progress(0, None, Dropped(), ""), folder=folder, **options)


def test_a_run_reaches_the_database_and_stopping_ships_the_last_ones(shop, worker):
    worker.start()
    earlier = make.Reporter()
    earlier.store(make.health(name="deleted-meanwhile"))
    earlier.row.delete()
    bridge = Bridge(DataFolder(settings.DATA_DIR))
    shop.stack.callback(bridge.stop)
    bridge.start(thread := shop.start(bridge.sink))
    shop.create("first")
    eventually(Reconcile.objects.filter(name="first").exists)
    eventually(lambda: Fleet().controller(Controller.objects.get()).state == "running")
    assert (Fleet().broker.state, Fleet().collectors.state) == ("ok", "ok")
    first = TrackedObject.objects.filter(name="first")
    eventually(lambda: ObjectHealth(Fleet()).of(first.get()).health == "healthy")
    eventually(lambda: TrackedObject.objects.get(name="deleted-meanwhile").gone)

    shop.create("last")
    eventually(lambda: "last" in shop.calls)
    bridge.sink(make.reconcile(error=object()))  # It cannot be encoded, so it is dropped.
    thread.stop()
    bridge.stop()
    assert Reconcile.objects.count() == len(shop.calls)
    row = ManagerRow.objects.get()
    assert (row.exit, row.records_pending) == ("clean", 0)
    assert 0 < row.batches_made <= row.ingest_state.stored_through
    assert row.dropped_by == [["reconcile", "widget", 1]]
    assert not bridge.has_unstored_records


def test_a_stopped_bridge_says_that_the_worker_has_records_left_to_store(shop, redis, monkeypatch):
    monkeypatch.setattr("dashboard.collection.shipper.FLUSH_IDLE_LIMIT", 0)
    bridge = Bridge(DataFolder(settings.DATA_DIR))
    shop.stack.callback(bridge.stop)
    bridge.start(thread := shop.start(bridge.sink))
    bridge.sink(make.reconcile())
    eventually(ManagerRow.objects.filter(batches_made__gt=0).exists)
    thread.stop()
    bridge.stop()
    assert bridge.has_unstored_records


def test_pause_resume_and_reconcile_now_work_with_redis_down(shop, widget, redis, monkeypatch):
    monkeypatch.setattr("dashboard.collection.shipper.LONGEST_FLUSH", 0)
    redis.process.stop(grace=0)
    bridge = Bridge(DataFolder(settings.DATA_DIR))
    shop.stack.callback(bridge.stop)
    bridge.start(thread := shop.start(bridge.sink))
    eventually(lambda: Fleet().broker.state == "failing")

    made = pause(widget)
    eventually(lambda: state(made) == "paused")
    shop.create("one")
    eventually(lambda: report(thread)["paused_count"] == 1)
    assert shop.calls == []

    actions.resume(made, by="ann")
    eventually(lambda: shop.calls == ["one"])
    actions.reconcile_now(widget, by="ann", namespace=shop.cluster.namespace, name="one")
    eventually(lambda: shop.calls == ["one", "one"])


def test_a_pause_waits_for_the_run_under_way(shop, widget):
    sync = sync_of(shop.start())
    sync.step()
    shop.go.clear()
    shop.create("slow")
    eventually(lambda: shop.calls)
    made, elsewhere = pause(widget), pause(widget, namespace="other")
    sync.step()
    assert (state(made), state(elsewhere)) == ("pausing", "paused")
    assert [run["name"] for run in Fleet().pause(made).waiting_for] == ["slow"]
    shop.go.set()
    eventually(lambda: sync.step() or state(made) == "paused")


def test_a_blocked_manager_is_alive_but_confirms_nothing(shop, widget, monkeypatch):
    monkeypatch.setattr("pilothouse.runtime.thread._CALL_TIMEOUT", 0.2)
    thread = shop.start()
    sync = sync_of(thread, clock=itertools.count().__next__)
    sync.step()
    shop.go.clear()
    with pytest.raises(TimeoutError):
        thread.call(lambda _: shop.go.wait(60))
    made = pause(widget)
    sync.step()
    assert (Fleet().managers[0].state, state(made)) == ("blocked", "pausing")
    shop.go.set()
    eventually(
        lambda: sync.step() or (Fleet().managers[0].state, state(made)) == ("live", "paused")
    )


def test_nothing_runs_before_the_pauses_are_read_and_the_manager_is_on_record_first(shop, widget):
    shop.create("held")
    shop.create("free")
    pause(widget, namespace=shop.cluster.namespace, name="held")
    thread = shop.start()
    sync = sync_of(thread)

    def refuse_pauses(execute, sql, *args):
        if "controllers_app_pause" in sql:
            raise OperationalError("connection lost")
        return execute(sql, *args)

    with connection.execute_wrapper(refuse_pauses), pytest.raises(OperationalError):
        sync.step()
    assert ManagerRow.objects.filter(identity=thread.identity).exists()
    eventually(lambda: "pauses" in report(thread)["detail"])
    assert (report(thread)["state"], shop.calls) == ("waiting", [])

    sync.step()
    eventually(lambda: shop.calls and report(thread)["paused_count"] == 1)
    assert shop.calls == ["free"]


def test_a_pause_expires_without_the_database_and_is_audited_later(shop, widget):
    sync = sync_of(shop.start())
    pause(widget, expires_at=timezone.now() + timedelta(seconds=1))
    sync.step()
    shop.create("one")
    eventually(lambda: shop.calls)
    eventually(lambda: sync.step() or AuditEntry.objects.filter(action="expire").exists())


def test_a_held_deletion_is_listed_with_its_pause(shop, widget):
    thread = shop.start()
    made = pause(widget)
    sync_of(thread).step()
    shop.create("one")
    obj = shop.cluster.client.get(ConfigMap, "one")
    shop.cluster.client.add_finalizer(obj, "example.com/hold")
    shop.cluster.client.delete(obj)
    eventually(lambda: report(thread)["held_deletions"])
    store_snapshot(encode(thread.snapshot()).decode())
    (held,) = Fleet().pause(made).held_deletions
    assert (held["name"], held["finalizers"]) == ("one", ["example.com/hold"])


def test_a_standby_acknowledges_pauses_and_leaves_requests_to_the_leader(shop, widget):
    leader = shop.start(leader_elect=True)
    eventually(lambda: leader.leader)
    syncs = [sync_of(shop.start(leader_elect=True)), sync_of(leader)]
    for sync in syncs:
        sync.step()
    made = pause(widget, namespace="other")
    actions.reconcile_now(widget, by="ann")
    after_each = []
    for sync in syncs:
        sync.step()
        after_each.append((state(made), ReconcileRequest.objects.count()))
    assert after_each == [("pausing", 1), ("paused", 0)]


def test_a_manager_given_up_for_dead_or_forgotten_comes_back(shop):
    sync = sync_of(shop.start(), clock=itertools.count().__next__)
    sync.step()
    for forget in (lambda rows: rows.update(exit="replaced"), lambda rows: rows.delete()):
        forget(ManagerRow.objects.all())
        sync.step()
        assert [status.state for status in Fleet().managers] == ["live"]


def test_a_leader_retires_a_long_silent_peer_but_not_just_after_an_outage(shop):
    thread = shop.start(leader_elect=True)
    peer = make.Reporter(
        leader_elect=True, lease=eventually(lambda: thread.leader and thread.lease)
    )
    peer.go_silent(3600)
    now = 0
    sync = sync_of(thread, clock=lambda: now)
    now = 3600
    sync.step()
    assert peer.row.exit == ""
    for _ in range(61):
        now += 1
        sync.step()
    assert peer.row.exit == "replaced"


def test_reconcile_now_says_what_was_queued_or_why_nothing_was(shop, widget):
    shop.create("mine")
    shop.cluster.client.create(ConfigMap.new("other"))
    sync, here = sync_of(shop.start()), shop.cluster.namespace
    sync.step()
    eventually(lambda: shop.calls)

    def ask(**scope):
        entry, _ = actions.reconcile_now(widget, by="ann", **scope)
        sync.step()
        entry.refresh_from_db()
        return after_reconcile(widget, entry)

    assert ask(namespace=here, name="other") == (
        f"Nothing will run. There is no ConfigMap {here}/other that matches the selector app=shop."
    )
    assert ask(namespace="far") == "Nothing will run. The manager does not watch the namespace far."
    assert ask().endswith("It has queued 1 object.")
    eventually(lambda: shop.calls == ["mine", "mine"])


def test_a_pause_says_when_no_object_is_in_its_scope(shop, widget):
    shop.create("one")
    thread, here = shop.start(), shop.cluster.namespace
    scopes = [{"name": "one"}, {}, {"name": "typo"}, {"namespace": "far"}]
    scopes += [{"namespace": "", "name": name} for name in ("one", "typo")]
    made = [pause(widget, **{"namespace": here} | scope) for scope in scopes]
    sync_of(thread).step()
    eventually(lambda: report(thread)["state"] == "running")
    store_snapshot(encode(thread.snapshot()).decode())
    notices = ["covers nothing yet" in Fleet().pause(each).detail for each in made]
    assert notices == [False, False, True, True, False, True]


@pytest.mark.parametrize("restarts", [False, True])
def test_pauses_that_the_database_has_lost_are_restored(shop, widget, tmp_path, caplog, restarts):
    pause(widget)
    ended = pause(widget, namespace="other")
    sync = sync_of(thread := shop.start(), DataFolder(tmp_path))
    sync.step()
    actions.resume(ended, by="ann")
    sync.step()
    Operator.objects.all().delete()
    if restarts:
        thread.stop()
        sync = sync_of(thread := shop.start(), DataFolder(tmp_path))
    shop.create("one")
    eventually(lambda: sync.step() or report(thread)["paused_count"] == 1)
    (restored,) = Pause.objects.all()
    assert (restored.by, restored.scope, shop.calls) == ("ann", "every object", [])
    eventually(lambda: sync.step() or state(restored) == "paused")
    assert AuditEntry.objects.filter(action="restore").count() == 1
    assert "has been emptied or replaced" in caplog.text
    actions.resume(restored, by="ann")
    eventually(lambda: sync.step() or shop.calls == ["one"])


@contextmanager
def newer_schema():
    future = MigrationRecorder(connection).migration_qs.create(app="dashboard", name="9999_future")
    try:
        yield
    finally:
        future.delete()


def refused(step):
    """Call a step that must meet the newer schema, and check that it writes nothing."""

    def only_reads(execute, sql, *args):
        assert sql.lstrip().startswith("SELECT"), sql
        return execute(sql, *args)

    with connection.execute_wrapper(only_reads), pytest.raises(WrongSchema, match="Upgrade it"):
        step()


@pytest.mark.parametrize("restarts", [False, True])
def test_under_a_newer_schema_a_manager_follows_the_pauses_and_writes_nothing(
    shop, widget, restarts
):
    here = shop.cluster.namespace
    first = pause(widget, namespace=here, name="first")
    pause(make.Reporter(on=make.cluster("far")).controller(), cluster="far")
    sync = sync_of(thread := shop.start(cluster_name="near"))
    eventually(lambda: sync.step() or report(thread)["state"] == "running")
    with newer_schema():
        if restarts:  # in a new pod, so with no copy of the pauses
            thread.stop()
            refused(sync.sign_off)
            sync = sync_of(thread := shop.start(cluster_name="near"))
        pause(widget, namespace=here, name="second")
        refused(sync.step)
        refused(Answerer(thread).step)
        for name in ("first", "second", "free"):
            shop.create(name)
        eventually(lambda: refused(sync.step) or report(thread)["paused_count"] == 2)
        eventually(lambda: shop.calls == ["free"])

        actions.resume(first, by="ann")
        Pause.objects.filter(name="second").delete()  # A newer release may keep it elsewhere.
        refused(sync.step)
        eventually(lambda: shop.calls == ["free", "first"])
        assert report(thread)["paused_count"] == 1
    eventually(lambda: sync.step() or Pause.objects.filter(name="second").exists())
    assert ManagerRow.objects.filter(identity=thread.identity, exit="").exists()


def test_a_new_manager_waits_if_a_newer_schema_hides_the_pauses(shop, widget):
    shop.create("one")
    sync = sync_of(thread := shop.start())
    thread.cluster(wait=30)
    with newer_schema(), connection.cursor() as cursor:
        cursor.execute("ALTER TABLE controllers_app_pause RENAME TO moved")
        try:
            refused(sync.step)
        finally:
            connection.cursor().execute("ALTER TABLE moved RENAME TO controllers_app_pause")
    eventually(lambda: "pauses" in report(thread)["detail"])
    assert shop.calls == []


def test_a_new_manager_obeys_the_pauses_though_a_newer_schema_has_changed_other_tables(
    shop, widget
):
    shop.create("held")
    shop.create("free")
    tomorrow = timezone.now() + timedelta(days=1)
    pause(widget, namespace=shop.cluster.namespace, name="held", expires_at=tomorrow)
    sync = sync_of(thread := shop.start())
    with newer_schema():
        connection.cursor().execute("ALTER TABLE controllers_app_cluster RENAME TO moved")
        try:
            eventually(lambda: refused(sync.step) or report(thread)["paused_count"] == 1)
        finally:
            connection.cursor().execute("ALTER TABLE moved RENAME TO controllers_app_cluster")
    eventually(lambda: shop.calls == ["free"])


def test_a_copy_of_the_pauses_that_could_not_be_written_is_written_later(shop, widget, tmp_path):
    pause(widget)
    (copy := tmp_path / "pauses-shop.json").mkdir()
    sync = sync_of(shop.start(), DataFolder(tmp_path))
    sync.step()
    copy.rmdir()
    sync.step()
    assert "migration" in copy.read_text()
    assert list(tmp_path.glob(".pauses-*")) == []


def test_a_copy_of_the_pauses_from_before_clusters_is_restored_for_all(shop, tmp_path):
    scope = '"controller":"widget","namespace":"","name":"","reason":"old","by":"ann"'
    times = '"created_at":"2020-01-01T00:00:00Z","expires_at":null'
    (tmp_path / "pauses-shop.json").write_text(f"[{{{scope},{times}}}]")
    shop.create("one")
    sync = sync_of(thread := shop.start(), DataFolder(tmp_path))
    eventually(lambda: sync.step() or report(thread)["paused_count"] == 1)
    assert (Pause.objects.get().all_clusters, shop.calls) == (True, [])


@pytest.mark.postgres
def test_a_pause_that_only_the_old_sqlite_file_has_moves_to_postgresql(shop, tmp_path):
    released = REPOSITORY / "tests/upgrade/releases/d971b0f/sqlite/db.sqlite3.gz"
    (tmp_path / "db.sqlite3").write_bytes(gzip.decompress(released.read_bytes()))
    sync = sync_of(shop.start(), DataFolder(tmp_path))
    eventually(lambda: sync.step() or Pause.objects.exists())
    assert Pause.objects.get().scope == "namespace frozen"

    actions.resume(Pause.objects.get(), by="ann")
    sync_of(shop.start(), DataFolder(tmp_path)).step()
    assert not Pause.objects.active().exists()


def test_a_manager_goes_by_address_until_it_may_read_the_uid(shop, monkeypatch):
    monkeypatch.setattr("pilothouse.runtime.identity.ASK_AGAIN_AFTER", 0.1)
    client, name = shop.cluster.client, shop.cluster.namespace
    client.create(Kind("v1", "ServiceAccount").new(name))
    token = shop.cluster.kubectl("create", "token", name).stdout.strip()
    config = replace(ClusterConfig.load(shop.cluster.kubeconfig), user={"token": token})
    sync = sync_of(shop.start(cluster=config, cluster_name="east"))
    eventually(lambda: sync.step() or Operator.objects.filter(cluster__name="east").exists())
    assert (row := Operator.objects.get()).cluster.uid is None

    for each in rbac(Manager(name), name, ()):
        client.apply(each)
    eventually(lambda: sync.step() or Operator.objects.get().cluster.uid)
    uid = client.get(Kind("v1", "Namespace"), "kube-system")["metadata"]["uid"]
    assert Operator.objects.values_list("pk", "cluster__uid").get() == (row.pk, uid)


def test_nothing_runs_until_the_cluster_has_said_which_it_is(shop):
    config = ClusterConfig.load(shop.cluster.kubeconfig)
    unknown = replace(config, user={"token": "not-accepted"})
    sync = sync_of(thread := shop.start(cluster=unknown))
    sync.step()
    assert (Operator.objects.get().cluster, thread.cluster().has_answered) == (None, False)

    shop.create("one")
    answered = shop.start()
    answered.set_pauses([], is_cluster_known=False)
    eventually(lambda: report(answered)["detail"] == "Asking the cluster which one it is")
    assert shop.calls == []
    sync_of(answered).step()
    eventually(lambda: shop.calls == ["one"])
