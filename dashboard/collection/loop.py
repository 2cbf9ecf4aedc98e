"""A thread that repeats one step, and outlives whatever the step raises."""

import logging
import threading
from collections.abc import Callable

from django.db import InterfaceError, OperationalError, connection

from dashboard.database.connections import limit_waits

logger = logging.getLogger(__name__)

INTERVAL = 0.25


class Loop:
    def __init__(
        self, name: str, step: Callable[[], None], finish: Callable[[], None], timeout: float
    ) -> None:
        self._name, self._step, self._finish, self._timeout = name, step, finish, timeout
        self._stopping = threading.Event()
        self._failing = False
        # A daemon, so that a database that hangs cannot keep the process from exiting.
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.join(self._timeout)

    def _run(self) -> None:
        limit_waits()
        self._attempt(self._step)
        while not self._stopping.wait(INTERVAL):
            self._attempt(self._step)
        self._attempt(self._finish)
        connection.close()

    def _attempt(self, step: Callable[[], None]) -> None:
        try:
            step()
        except Exception as error:
            connection.close()  # Django opens a fresh one on the next query.
            if not self._failing:
                outage = isinstance(error, OperationalError | InterfaceError)
                logger.warning(
                    "The %s keeps trying after: %s", self._name, error, exc_info=not outage
                )
            self._failing = True
        else:
            if self._failing:
                logger.info("The %s is working again", self._name)
            self._failing = False
