"""PILOTHOUSE_MAX_SIZE, measured on the database's real files."""

import secrets
import shutil
import sqlite3
import time
from collections import Counter
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.db import OperationalError, connection
from django.db.migrations.recorder import MigrationRecorder

from controllers_app.models import Change, Reconcile, TrackedObject
from core_app.history.text_indexes import create_text_indexes
from dashboard.collection import size_limit, tasks
from dashboard.database import size
from dashboard.settings.environment import max_size
from pilothouse import Manager
from tests.support import factories as make
from tests.support.manifests import of_kind, render
from webhooks_app.models import Admission

MIB = 2**20
LIMIT = 16 * MIB


@pytest.fixture
def shop(transactional_db, settings, monkeypatch):
    """An operator, in a database whose files have no space left over from earlier tests."""
    if connection.vendor == "sqlite":  # Its text indexes keep the entries of deleted rows.
        for model in (Reconcile, Admission, Change):
            create_text_indexes(model._meta.db_table, model.SEARCHED.indexed_columns)
    with connection.cursor() as cursor:
        cursor.execute("VACUUM")
    size.trim_wal(0)
    settings.MAX_SIZE = LIMIT
    monkeypatch.setattr(tasks, "_size_guard", size_limit.SizeGuard())
    monkeypatch.setattr(size_limit, "_text_indexes", size_limit._TextIndexes())
    return make.Reporter()


def files():
    if connection.vendor != "sqlite":
        return size.bytes_in_use()
    file = Path(connection.settings_dict["NAME"])
    return sum(each.stat().st_size for each in file.parent.glob(f"{file.name}*"))


def noisy(**fields):
    """A run with 30 KB of logs, which do not compress. With their search column they take 60 KB."""
    logs = [make.log_line(secrets.token_urlsafe(1500)) for _ in range(15)]
    return make.reconcile(controller="noisy", logs=logs, **fields)


def flood(shop, batches):
    """Store batches of 0.5 MB, and return the largest size that the files had."""
    sizes = []
    for _ in range(batches):
        shop.store(*(noisy() for _ in range(8)))
        sizes.append(files())
    return max(sizes)


def test_a_flood_stays_within_the_limit_and_costs_only_its_own_records(shop):
    old = {"started_at": time.time() - 3600}
    shop.store(*(make.reconcile(**old) for _ in range(200)), make.admission(**old))
    shop.store(noisy(name="broken", outcome="terminal", **old))
    assert 0.7 * LIMIT < flood(shop, 70) <= LIMIT
    left = Counter(Reconcile.objects.values_list("controller__name", "outcome"))
    assert (left["widget", "success"], left["noisy", "terminal"]) == (200, 1)
    assert 100 < left["noisy", "success"] < 250
    assert Admission.objects.count() == 1


def test_failing_objects_stay_listed_when_their_last_runs_alone_exceed_the_limit(shop, settings):
    settings.MAX_SIZE = 6 * MIB
    for batch in range(15):
        shop.store(*(noisy(name=f"{batch}-{n}", outcome="terminal") for n in range(8)))
    assert Reconcile.objects.count() < 100
    assert TrackedObject.objects.count() == 120


def test_indexed_text_stays_within_the_limit_without_crowding_out_records(shop):
    sizes = []
    for _ in range(55):
        logs = ([make.log_line(secrets.token_hex(1000)) for _ in range(3)] for _ in range(20))
        shop.store(*(make.reconcile(logs=each) for each in logs))
        sizes.append(files())
    assert max(sizes) <= LIMIT
    assert 300 < Reconcile.objects.count() < 1000


@pytest.mark.postgres
def test_indexes_that_pruning_has_left_sparse_are_rebuilt(shop):
    def index_bytes():
        with connection.cursor() as cursor:
            names = [index.name for index in Reconcile._meta.indexes]
            query = "SELECT sum(pg_relation_size(name)) FROM unnest(%s::regclass[]) AS name"
            return cursor.execute(query, [names]).fetchone()[0]

    shop.store(*(make.reconcile(attempt=number % 50) for number in range(5000)))
    full = index_bytes()
    Reconcile.objects.exclude(attempt=0).delete()
    size.reclaim_postgresql(Reconcile)
    assert index_bytes() < full / 5


@pytest.mark.sqlite
def test_a_disk_that_is_smaller_than_the_limit_is_not_filled(shop, settings, monkeypatch):
    settings.MAX_SIZE, real = max_size(""), shutil.disk_usage("/")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: real._replace(free=LIMIT - files()))
    assert 0.7 * LIMIT < flood(shop, 40) <= LIMIT


@pytest.mark.sqlite
def test_a_worker_that_starts_with_a_lower_limit_makes_the_file_smaller(shop, settings):
    assert flood(shop, 20) > 10 * MIB
    settings.MAX_SIZE = 6 * MIB
    size_limit.SizeGuard().make_room(0)
    assert files() <= 6 * MIB
    assert Reconcile.objects.count() > 40


@pytest.mark.sqlite
def test_batches_wait_while_a_long_read_keeps_the_write_ahead_log_growing(shop):
    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT count(*) FROM controllers_app_reconcile")
        shop.store(*(noisy() for _ in range(40)))
        with pytest.raises(OperationalError, match="write-ahead log"):
            size_limit.SizeGuard().make_room(1)
    shop.store(noisy())
    assert Reconcile.objects.count() == 41


def test_the_default_limit_waits_until_records_from_before_an_upgrade_have_expired(
    shop, settings, caplog
):
    migrated_at = MigrationRecorder(connection).migration_qs.earliest("applied").applied
    shop.store(make.reconcile(started_at=migrated_at.timestamp() - 7200))
    flood(shop, 14)
    settings.MAX_SIZE, settings.MAX_SIZE_IS_DEFAULT = 4 * MIB, True
    size_limit._warn_of_pruning.cache_clear()
    size_limit.SizeGuard().make_room(0)
    assert Reconcile.objects.count() == 113
    assert "size limit" not in caplog.text

    settings.RETENTION = timedelta(hours=1)
    size_limit.SizeGuard().make_room(0)
    assert Reconcile.objects.count() < 70
    assert caplog.text.count("History has reached its size limit of 4 MiB") == 1


def test_a_limit_that_was_set_holds_for_records_from_before_an_upgrade(shop, settings):
    shop.store(make.reconcile(started_at=time.time() - 86_400))
    settings.MAX_SIZE = size.bytes_in_use()
    assert size_limit.limit() == settings.MAX_SIZE


def test_the_default_leaves_room_on_the_volume_that_manifests_prints():
    (claim,) = of_kind(render(Manager("shop"), layout="single"), "PersistentVolumeClaim").values()
    assert max_size("") <= 0.9 * max_size(claim["spec"]["resources"]["requests"]["storage"])


def test_the_limit_is_written_as_kubernetes_writes_sizes():
    sizes = [max_size(text) for text in ("", "500M", "1.5GiB", "100000000")]
    assert sizes == [4 * 2**30, 500_000_000, 3 * 2**29, 100_000_000]


@pytest.mark.parametrize("text", ["big", "500", "500m", "-1Gi", "0", "1Mi"])
def test_a_limit_that_makes_no_sense_is_refused(text):
    with pytest.raises(ImproperlyConfigured, match="PILOTHOUSE_MAX_SIZE must be a size"):
        max_size(text)
