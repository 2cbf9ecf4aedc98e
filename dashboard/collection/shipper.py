"""Sends records and snapshots as Celery tasks, and keeps each until the database has stored it.

At most `MAX_UNCONFIRMED` batches of history and one snapshot are unconfirmed at a time, so Redis
does not fill up while the workers are stopped. The other records wait in the buffer, which can
choose what to drop.

One batch of health may be unconfirmed as well, so health and history cannot delay each other.
Allowing only one such batch keeps a manager's health records in order.
"""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from django.db import Error as DatabaseError
from django.db import connection

from controllers_app.models import IngestState
from core_app.times import from_epoch
from dashboard.collection.broker import Broker, BrokerError
from dashboard.collection.buffer import Buffer, Dropped
from dashboard.collection.health_feed import HealthFeed
from pilothouse.reports.snapshot import Snapshot
from pilothouse.reports.text import clip
from pilothouse.reports.wire import STORE_HEALTH, STORE_RECORDS, STORE_SNAPSHOT, Batch, encode
from pilothouse.runtime import ManagerStopped

logger = logging.getLogger(__name__)

BATCH_RECORDS = 500
BATCH_BYTES = 2**19
MAX_UNCONFIRMED = 16
# Storing a batch has a fixed cost of about a hundred records. So above this many records a second,
# the shipper waits for a batch to fill.
BUSY_RATE = 100
LONGEST_LINGER = 1  # The most seconds that the shipper waits for a batch to fill.
SNAPSHOT_EVERY = 1
UNCHANGED_SNAPSHOT_EVERY = 3  # Snapshots are most of the work of an idle installation.
RESEND_AFTER = 5
LONGEST_FLUSH = 15
FLUSH_IDLE_LIMIT = 4  # `flush` gives up after this many seconds with nothing stored.


class Progress(NamedTuple):
    """How far the shipping of history has got. The manager's heartbeat stores these figures."""

    pending: int
    pending_since: float | None
    dropped: Dropped
    broker_error: str
    batches: int = 0  # The number of the latest batch of history.


@dataclass
class _Unconfirmed:
    task: str
    batch: Batch
    since: float
    first_sent: float
    # When the batch was last sent, by the shipper's clock. It is None if the batch needs sending.
    sent: float | None = None


class Shipper:
    def __init__(
        self,
        identity: str,
        snapshot: Callable[[], Snapshot],
        buffer: Buffer,
        broker: Broker,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
        *,
        health: HealthFeed | None = None,
    ) -> None:
        self._identity, self._snapshot = identity, snapshot
        self._buffer, self._broker, self._health = buffer, broker, health
        self._clock, self._sleep = clock, sleep
        # The heartbeat's thread reads this, so it is replaced and never mutated.
        self._unconfirmed: tuple[_Unconfirmed, ...] = ()
        self._sequence = self._history_sequence = 0
        self._registered = False
        self._snapshot_taken_at: float | None = None  # Set while a snapshot is unconfirmed.
        self._snapshot_sent = self._snapshot_looked_at = self._looked_at_queue = -math.inf
        self._linger_until = -math.inf
        self._last_content = b""
        # The send time of the latest message that is known to be stored.
        self._last_stored_sent_at = -math.inf
        self._broker_error = ""

    def progress(self) -> Progress:
        unconfirmed = self._unconfirmed_history()
        waiting_since = (self._buffer.oldest_at(), *(held.since for held in unconfirmed))
        return Progress(
            pending=len(self._buffer) + sum(held.batch.size for held in unconfirmed),
            pending_since=min(filter(None, waiting_since), default=None),
            dropped=self._buffer.dropped,
            broker_error=self._broker_error,
            batches=self._history_sequence,
        )

    def step(self) -> None:
        snapshot_due = self._clock() - self._snapshot_looked_at >= SNAPSHOT_EVERY
        has_health = self._health and self._health.has_work(self._clock())
        if not (snapshot_due or self._unconfirmed or len(self._buffer) or has_health):
            return
        if self._unconfirmed or self._snapshot_taken_at or not self._registered:
            self._confirm()
        if not self._registered:
            return  # A worker ignores batches from a manager that has no row yet.
        try:
            self._mark_lost_messages()
            if snapshot_due and self._snapshot_taken_at is None:
                self._send_snapshot()
            self._send_batches()
            self._send_health()
        except BrokerError as error:
            if not self._broker_error:
                logger.warning("Cannot reach Redis, so history is being held back: %s", error)
            self._broker_error = clip(str(error))

    def flush(self) -> None:
        """Ship the remaining records, for as long as the workers make progress in storing them.

        Records that are still in the buffer afterwards count as dropped.
        """
        deadline = self._clock() + LONGEST_FLUSH
        fewest, give_up = math.inf, deadline
        while (pending := self._count_unstored()) and self._clock() < give_up:
            if pending < fewest:
                fewest, give_up = pending, min(deadline, self._clock() + FLUSH_IDLE_LIMIT)
            self._linger_until = -math.inf
            self.step()
            self._sleep(0.05)
        if pending := self.progress().pending:
            logger.warning("Stopping with %d records not yet stored", pending)
        self._buffer.drop_all()
        self._broker.close()

    def _count_unstored(self) -> int:
        return len(self._buffer) + sum(held.batch.size for held in self._unconfirmed)

    def _unconfirmed_history(self) -> list[_Unconfirmed]:
        return [held for held in self._unconfirmed if held.task != STORE_HEALTH]

    def _confirm(self) -> None:
        """Forget the batches and the snapshot that the database says are stored."""
        try:
            state = (
                IngestState.objects.defer("snapshot")
                .filter(manager__identity=self._identity)
                .first()
            )
        except DatabaseError:
            connection.close()  # The pause sync reports the outage.
            return
        self._registered = state is not None
        if state is None:
            return
        stored = (held for held in self._unconfirmed if state.has(held.batch.sequence))
        self._last_stored_sent_at = max(
            [self._last_stored_sent_at, *(held.first_sent for held in stored)]
        )
        self._unconfirmed = tuple(u for u in self._unconfirmed if not state.has(u.batch.sequence))
        awaited = self._snapshot_taken_at
        if awaited and state.snapshot_at and state.snapshot_at >= from_epoch(awaited):
            self._last_stored_sent_at = max(self._last_stored_sent_at, self._snapshot_sent)
            self._snapshot_taken_at = None

    def _mark_lost_messages(self) -> None:
        """Mark lost messages to be sent again.

        An overdue message is lost if the queue is empty, or if a later message has been stored.
        """
        now = self._clock()
        sent = [held.sent for held in self._unconfirmed if held.sent is not None]
        if self._snapshot_taken_at:
            sent.append(self._snapshot_sent)
        if now - min(sent, default=now) < RESEND_AFTER or now - self._looked_at_queue < 1:
            return
        self._looked_at_queue = now
        lost_until = now - RESEND_AFTER
        if not self._broker.queue_is_empty():
            lost_until = min(lost_until, self._last_stored_sent_at)
        self._reached_broker()
        for held in self._unconfirmed:
            if held.sent is not None and held.sent <= lost_until:
                held.sent = None
        if self._snapshot_sent <= lost_until:
            self._snapshot_taken_at = None

    def _send_snapshot(self) -> None:
        try:
            snapshot = self._snapshot()
        except (TimeoutError, ManagerStopped):
            return
        if self._health:
            self._health.follow(snapshot["leading_since"])
        content = encode({**snapshot, "taken_at": None})
        overdue = self._clock() - self._snapshot_sent >= UNCHANGED_SNAPSHOT_EVERY
        if overdue or content != self._last_content:
            self._broker.send(STORE_SNAPSHOT, [encode(snapshot).decode()])
            self._reached_broker()
            self._snapshot_taken_at, self._snapshot_sent = snapshot["taken_at"], self._clock()
            self._last_content = content
        self._snapshot_looked_at = self._clock()

    def _send_batches(self) -> None:
        for held in self._unconfirmed:
            if held.sent is None:
                self._send(held)
        now, waiting = self._clock(), len(self._buffer)
        if now < self._linger_until and waiting < BATCH_RECORDS:
            return
        self._linger_until = now + min(waiting / BUSY_RATE, LONGEST_LINGER)
        # Records that arrive during this loop wait for the next step. Otherwise each step would end
        # with a tiny batch.
        while waiting > 0 and len(self._unconfirmed_history()) < MAX_UNCONFIRMED:
            if not (taken := self._buffer.take(BATCH_RECORDS, BATCH_BYTES)):
                return
            waiting -= len(taken.entries)
            records = [entry.json for entry in taken.entries]
            new = self._add_batch(STORE_RECORDS[taken.type], records, taken.entries[0].at)
            self._history_sequence = new.batch.sequence
            self._send(new)

    def _send_health(self) -> None:
        if not self._health or any(held.task == STORE_HEALTH for held in self._unconfirmed):
            return
        if records := self._health.next_records(self._clock(), BATCH_BYTES):
            self._send(self._add_batch(STORE_HEALTH, records, time.time()))

    def _add_batch(self, task: str, records: list[bytes], since: float) -> _Unconfirmed:
        self._sequence += 1
        first_open = self._unconfirmed[0].batch.sequence if self._unconfirmed else self._sequence
        payload = (b"[" + b",".join(records) + b"]").decode()
        batch = Batch(self._identity, self._sequence, first_open - 1, len(records), payload)
        new = _Unconfirmed(task, batch, since, self._clock())
        self._unconfirmed += (new,)
        return new

    def _send(self, held: _Unconfirmed) -> None:
        self._broker.send(held.task, list(held.batch))
        self._reached_broker()
        held.sent = self._clock()

    def _reached_broker(self) -> None:
        if self._broker_error:
            logger.info("Redis can be reached again")
        self._broker_error = ""
