"""The Celery task that sends notifications, and the check of its variables when a worker starts."""

import logging
import sys
from functools import cache

from celery import signals
from django.conf import settings

from dashboard.celery import app
from dashboard.notifications.notifier import Notifier
from dashboard.notifications.receivers import configuration
from pilothouse.inputs.errors import StartupError

logger = logging.getLogger(__name__)


@app.task(name="pilothouse.notify", shared=False)
def notify() -> None:
    _notifier().step()


@cache
def _notifier() -> Notifier:
    return Notifier(configuration())


@signals.worker_shutdown.connect
def _finish_deliveries(**_: object) -> None:
    """Let deliveries finish and be recorded, so that the next worker does not repeat them."""
    _notifier().wait(seconds=4)


@signals.worker_init.connect
def _check_variables(**_: object) -> None:
    try:
        receivers = configuration().receivers
    except StartupError as error:
        sys.exit(f"error: {error}")  # Celery would log any other exception, and carry on.
    if receivers and not (settings.PUBLIC_URL or settings.LISTEN_URL):
        logger.warning("Set PILOTHOUSE_PUBLIC_URL for this worker, or notifications have no links.")
