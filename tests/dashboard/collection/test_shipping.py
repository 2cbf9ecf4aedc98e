"""The shipper, a real Redis and a real worker. The test steps the shipper, and sets its clock."""

import os
import re
import signal
import time

import pytest
from django.db import OperationalError, connection, transaction
from django.utils import timezone
from redis import Redis

from controllers_app.models import IngestState, Reconcile, TrackedObject
from controllers_app.models.history import RECONCILE_ROLLUPS
from dashboard.collection import shipper as shipping
from dashboard.collection.broker import Broker
from dashboard.collection.buffer import Buffer
from dashboard.collection.health_feed import TAKE_RECORDS, HealthFeed
from pilothouse.reports.wire import queue_name
from pilothouse.testing import eventually
from tests.support import factories as make
from webhooks_app.models import Admission

pytestmark = pytest.mark.django_db(transaction=True)


class Line:
    """A manager's end of the line."""

    def __init__(self, redis):
        self.reporter = make.Reporter(leading_since=1)
        self.health = []
        self.buffer = Buffer(max_records=3000)
        self.broker = Broker(redis.url)
        self.redis = Redis(unix_socket_path=str(redis.socket))
        self.now = 0
        self.made = 0
        self.shipper = shipping.Shipper(
            self.reporter.identity,
            self.snapshot,
            self.buffer,
            self.broker,
            lambda: self.now,
            self.sleep,
            health=HealthFeed(self.reporter.identity, self.take_health, lambda rows: None),
        )

    def take_health(self, limit):
        taken, self.health = self.health[:limit], self.health[limit:]
        return taken

    def sleep(self, seconds):
        self.now += seconds

    def snapshot(self):
        controllers = [make.controller(queue_depth=self.made)]
        return self.reporter.snapshot | {"taken_at": time.time(), "controllers": controllers}

    def reconcile(self, count):
        for _ in range(count):
            self.made += 1
            self.buffer.append(make.reconcile(name=str(self.made)))

    def step(self, seconds=1):
        self.now += seconds
        self.shipper.step()
        return self.shipper.progress()

    def queued(self):
        return self.redis.llen(queue_name())

    def assert_all_stored_once(self):
        eventually(lambda: not self.step().pending, timeout=60)
        expected = self.made - self.buffer.dropped.records
        names = list(Reconcile.objects.values_list("name", flat=True))
        assert len(names) == len(set(names)) == expected
        assert sum(stats.total for stats in RECONCILE_ROLLUPS.totals().values()) == expected


@pytest.fixture
def line(redis):
    line = Line(redis)
    yield line
    line.broker.close()
    line.redis.close()


@pytest.mark.parametrize(("each_step", "batches"), [(10, 8), (100, 3), (500, 8)])
def test_records_gather_for_a_second_at_most_and_only_while_many_come(line, each_step, batches):
    for _ in range(8):
        line.reconcile(each_step)
        line.step(0.25)
    line.step(0.25)
    snapshots = 1
    assert (len(line.buffer), line.queued() - snapshots) == (0, batches)


def test_with_no_worker_redis_stays_small_and_afterwards_all_is_accounted_for(line, worker):
    line.buffer.append(make.admission())
    for _ in range(100):
        line.reconcile(50)
        progress = line.step(10)
    assert line.queued() == shipping.MAX_UNCONFIRMED + 1  # and one snapshot
    assert progress.dropped.records > 0
    assert progress.pending + progress.dropped.records == line.made + 1
    assert not Reconcile.objects.exists()

    worker.start()
    line.assert_all_stored_once()
    assert Admission.objects.count() == 1

    def reported_depth():
        line.step()
        return IngestState.objects.get().snapshot["controllers"][0]["queue_depth"]

    eventually(lambda: reported_depth() == line.made)


def test_what_redis_loses_is_sent_again_after_five_seconds(line):
    line.reconcile(1)
    line.step()
    assert line.queued() == 2
    line.redis.flushall()
    line.step(4)
    assert line.queued() == 0
    line.step(1)
    assert line.queued() == 2


def test_a_lost_batch_is_sent_again_though_others_keep_the_queue_busy(line):
    line.reconcile(1)
    line.step()
    line.reconcile(1)
    line.step()
    before = line.queued()
    IngestState.objects.update(stored_beyond=[2])
    line.step(5)
    assert line.queued() == before + 2  # the first batch, and the snapshot sent with it


def test_records_wait_while_redis_is_down(line, redis, worker):
    worker.start()
    line.reconcile(10)
    line.assert_all_stored_once()

    redis.process.stop(grace=0)
    for _ in range(3):
        line.reconcile(10)
        progress = line.step()
    assert progress.broker_error
    assert progress.pending == 30

    redis.process.start()
    line.assert_all_stored_once()
    assert not line.step().broker_error


def test_a_worker_that_loses_redis_in_mid_batch_says_so_in_single_lines(line, redis, worker):
    line.reconcile(10)
    line.step()
    with transaction.atomic():
        IngestState.objects.update(records_set_aside=0)  # The worker must wait for this lock.
        worker.start()
        eventually(lambda: line.redis.hlen("unacked"), timeout=60)
        redis.process.stop(grace=0)
    eventually(lambda: "Cannot connect" in worker.log.tail())

    redis.process.start()
    line.assert_all_stored_once()
    worker.stop()
    log = worker.log.path.read_text()
    assert re.search(rf"Couldn't ack .*{re.escape(str(redis.socket))}", log)
    assert [text for text in log.splitlines() if not re.match(r"[\d :-]{20}[A-Z]+ ", text)] == []


def test_records_are_sent_while_the_database_cannot_be_read(line):
    def refuse(*_):
        raise OperationalError("connection refused")

    line.step()
    line.reconcile(1)
    with connection.execute_wrapper(refuse):
        assert line.step().pending == 1
    assert line.queued() == 2


def test_a_worker_killed_in_mid_stream_loses_and_doubles_nothing(line, worker):
    worker.start()
    line.reconcile(3000)
    line.step()
    eventually(Reconcile.objects.exists)
    os.kill(worker.pid, signal.SIGKILL)
    line.reconcile(1000)
    line.assert_all_stored_once()


def test_a_blocked_event_loop_holds_up_no_records(line):
    def blocked():
        raise TimeoutError

    shipper = shipping.Shipper(line.reporter.identity, blocked, line.buffer, line.broker)
    line.reconcile(1)
    shipper.step()
    assert line.queued() == 1


def test_stopping_with_redis_down_ends_and_counts_what_is_lost(line, redis):
    redis.process.stop(grace=0)
    line.reconcile(600)
    line.shipper.flush()
    progress = line.shipper.progress()
    assert progress.pending + progress.dropped.records == 600
    assert len(line.buffer) == 0
    assert line.now == pytest.approx(shipping.FLUSH_IDLE_LIMIT, abs=0.1)


@pytest.mark.drill
def test_a_frozen_redis_is_noticed_and_loses_nothing(line, redis, worker):
    worker.start()
    line.reconcile(10)
    line.assert_all_stored_once()
    os.kill(redis.process.pid, signal.SIGSTOP)
    line.reconcile(10)
    eventually(lambda: line.step().broker_error)
    os.kill(redis.process.pid, signal.SIGCONT)
    line.assert_all_stored_once()


def test_a_snapshot_that_says_nothing_new_is_sent_less_often(line):
    def sent_in_a_second():
        line.redis.delete(queue_name())
        IngestState.objects.update(snapshot_at=timezone.now())  # as if a worker had stored the last
        line.step()
        return line.queued()

    assert [sent_in_a_second() for _ in range(4)] == [1, 0, 0, 1]
    line.made += 1
    assert sent_in_a_second() == 1


def test_health_and_history_do_not_hold_each_other_up_and_lost_health_is_sent_again(
    line, worker, monkeypatch
):
    monkeypatch.setattr(shipping, "MAX_UNCONFIRMED", 1)
    line.health = [make.health(name=f"judged-{n}") for n in range(TAKE_RECORDS + 1)]
    progress = line.step()
    assert (progress.pending, progress.pending_since, progress.batches) == (0, None, 0)
    line.reconcile(shipping.BATCH_RECORDS + 1)
    line.step()
    # A snapshot and one batch of each sort are waiting. The manager keeps the rest of the health.
    assert (line.queued(), len(line.health)) == (3, 1)

    line.redis.delete(queue_name())
    worker.start()
    line.assert_all_stored_once()
    judged = TrackedObject.objects.exclude(judged_at=None)
    eventually(lambda: line.step() and judged.count() == TAKE_RECORDS + 1)
