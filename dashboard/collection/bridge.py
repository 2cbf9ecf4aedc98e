"""Joins a manager to the database: records go out through Celery, and pauses come in directly.

The bridge has two threads of its own, so no reconcile or admission waits for their work.
"""

import socket

from django.conf import settings

from dashboard.collection.broker import Broker
from dashboard.collection.buffer import Buffer
from dashboard.collection.loop import Loop
from dashboard.collection.pause_sync import PauseSync
from dashboard.collection.shipper import LONGEST_FLUSH, Shipper
from pilothouse.reports.records import Record
from pilothouse.runtime import ManagerThread

_LAST_WRITE_TIMEOUT = 5


class Bridge:
    brings_pauses = True

    def __init__(self) -> None:
        self._buffer = Buffer()
        self._loops: list[Loop] = []

    def sink(self, record: Record) -> None:
        self._buffer.append(record)

    def start(self, thread: ManagerThread) -> None:
        """Call it with the data folder locked, on a thread started with `await_pauses`."""
        shipper = Shipper(
            thread.identity, thread.snapshot, self._buffer, Broker(settings.REDIS_URL)
        )
        sync = PauseSync(
            thread,
            shipper.progress,
            home=f"{socket.gethostname()}:{settings.DATA_DIR.resolve()}",
        )
        self._loops = [
            Loop("shipper", shipper.step, shipper.flush, LONGEST_FLUSH + _LAST_WRITE_TIMEOUT),
            Loop("pause-sync", sync.step, sync.sign_off, _LAST_WRITE_TIMEOUT),
        ]
        for loop in reversed(self._loops):
            loop.start()

    def stop(self) -> None:
        """Once the manager has stopped: ship what is left, then record a clean exit."""
        while self._loops:
            self._loops.pop(0).stop()
