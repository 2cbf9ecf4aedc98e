"""Connects a manager to the database. Records go out through Celery, and pauses are read directly.

The bridge runs three threads of its own, so no reconcile or admission waits for this work.
"""

import logging
import threading
from collections.abc import Callable

from django.conf import settings
from django.db import connection

from core_app.outages import explain, is_outage
from dashboard.collection.answering import Answerer
from dashboard.collection.broker import Broker
from dashboard.collection.buffer import Buffer
from dashboard.collection.health_feed import HealthFeed
from dashboard.collection.pause_sync import PauseSync
from dashboard.collection.shipper import LONGEST_FLUSH, Shipper
from dashboard.database.connections import limit_waits
from pilothouse.local.data_folder import DataFolder
from pilothouse.reports.crashes import crash_log
from pilothouse.runtime import ManagerThread

_LAST_WRITE_TIMEOUT = 5
logger = logging.getLogger(__name__)
INTERVAL = 0.25


class Bridge:
    def __init__(self, folder: DataFolder) -> None:
        self._folder = folder
        self._buffer = Buffer()
        self._threads: list[PeriodicThread] = []
        self._shipper: Shipper | None = None
        self.sink = self._buffer.append

    @property
    def has_unstored_records(self) -> bool:
        return bool(self._shipper and self._shipper.progress().pending)

    def start(self, thread: ManagerThread) -> None:
        """Start the threads.

        The caller must have locked the data folder, and started the manager with `await_pauses`.
        """
        self.stop()  # After a reload, this stops the previous manager's threads.
        sync = PauseSync(thread, lambda: shipper.progress(), folder=self._folder)
        health = HealthFeed(
            thread.identity, thread.take_health, thread.recall_health, sync.is_cluster_known
        )
        shipper: Shipper = Shipper(
            thread.identity,
            thread.snapshot,
            self._buffer,
            Broker(settings.REDIS_URL),
            health=health,
        )
        self._shipper = shipper
        answerer = Answerer(thread)
        self._threads = [
            PeriodicThread(
                "answerer", answerer.step, lambda: None, _LAST_WRITE_TIMEOUT, answerer.interval
            ),
            PeriodicThread(
                "shipper", shipper.step, shipper.flush, LONGEST_FLUSH + _LAST_WRITE_TIMEOUT
            ),
            PeriodicThread("pause-sync", sync.step, sync.sign_off, _LAST_WRITE_TIMEOUT),
        ]
        for each in reversed(self._threads):
            each.start()

    def stop(self) -> None:
        """Ship the remaining records, then record a clean exit. Stop the manager first."""
        while self._threads:
            self._threads.pop(0).stop()


class PeriodicThread(threading.Thread):
    """Calls `step` repeatedly, even after an exception, and calls `finish` when stopped."""

    def __init__(
        self,
        name: str,
        step: Callable[[], None],
        finish: Callable[[], None],
        timeout: float,
        interval: Callable[[], float] = lambda: INTERVAL,
    ) -> None:
        # A daemon thread cannot keep the process from exiting when the database hangs.
        super().__init__(name=name, daemon=True)
        self._step, self._finish, self._timeout = step, finish, timeout
        self._interval = interval
        self._stopping = threading.Event()
        self._failing = False

    def stop(self) -> None:
        self._stopping.set()
        self.join(self._timeout)

    def run(self) -> None:
        limit_waits()
        self._attempt(self._step)
        while not self._stopping.wait(self._interval()):
            self._attempt(self._step)
        self._attempt(self._finish)
        connection.close()

    def _attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:
            connection.close()  # Django opens a new connection for the next query.
            if not self._failing:
                if is_outage(error):
                    logger.warning("The %s keeps trying. %s", self.name, explain(error))
                else:
                    crash_log.exception("The %s failed, and keeps trying", self.name)
            self._failing = True
        else:
            if self._failing and not self._stopping.is_set():
                logger.info("The %s is working again", self.name)
            self._failing = False
