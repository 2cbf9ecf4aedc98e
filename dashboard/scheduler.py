"""Runs the periodic Celery tasks in every worker, each on a thread of its own.

Celery beat would send the tasks through Redis. But these tasks must be able to report that Redis is
down, and they must neither wait behind history nor delay it. Each task is safe to run in any number
of workers at once.
"""

import logging
import threading
from typing import Any

from celery import Celery, bootsteps
from django.db import connection

from core_app.outages import is_outage
from dashboard.database.connections import limit_waits

logger = logging.getLogger(__name__)

# The seconds between two runs of each task, by the task's name.
SCHEDULE = {"pilothouse.check": 2.0, "pilothouse.notify": 2.0}
# A manager that starts together with the worker gets this many seconds to register.
FIRST_RUN_AFTER = 5.0


class Scheduler(bootsteps.StartStopStep):
    requires = ("celery.worker.components:Pool",)

    def __init__(self, worker: Any, **options: Any) -> None:
        super().__init__(worker, **options)
        self._stopping = threading.Event()

    def start(self, parent: Any) -> None:
        for name, period in SCHEDULE.items():
            arguments = parent.app, name, period, self._stopping
            threading.Thread(target=_repeat, args=arguments, name=name, daemon=True).start()

    def stop(self, parent: Any) -> None:
        self._stopping.set()

    terminate = stop


def _repeat(app: Celery, name: str, period: float, stopping: threading.Event) -> None:
    limit_waits()
    wait, last_error = FIRST_RUN_AFTER, ""
    while not stopping.wait(wait):
        wait = period
        try:
            app.tasks[name]()
        except Exception as error:
            if repr(error) != last_error:  # A lasting failure is logged once.
                logger.error("The task %s failed: %s", name, error, exc_info=not is_outage(error))
            last_error = repr(error)
            connection.close()
        else:
            last_error = ""
