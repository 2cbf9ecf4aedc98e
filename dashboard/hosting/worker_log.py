"""Makes everything that Celery logs or prints follow the log format of `run`."""

import logging
import sys
import warnings
from collections.abc import Sequence
from types import TracebackType

import redis
from celery import Celery, signals
from celery.exceptions import SecurityWarning
from kombu.exceptions import OperationalError

from pilothouse.cli.logs import configure_logging
from pilothouse.controller.logs import message_of

logger = logging.getLogger(__name__)

_OUTAGES = redis.ConnectionError, redis.TimeoutError, OperationalError


def configure_worker_log(app: Celery, log_format: str, levels: Sequence[str]) -> None:
    configure_logging(log_format, levels)
    logging.getLogger().handlers[0].addFilter(_shorten)
    # Connecting any receiver stops Celery from configuring logging.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    # kombu 5.6 prints to standard error when it loses Redis, which would corrupt a JSON log.
    app.log.redirect_stdouts_to_logger(logger, logging.WARNING, stdout=False)
    sys.excepthook = _log_crash
    # Celery warns about running as root, and suggests an option that `run` does not have.
    warnings.filterwarnings("ignore", category=SecurityWarning)


def _log_crash(_: type[BaseException], error: BaseException, __: TracebackType | None) -> None:
    logger.critical("The Celery worker has failed", exc_info=error)


def _shorten(record: logging.LogRecord) -> bool:
    """Put each of Celery's messages on one line, and drop the traceback of a Redis outage.

    Celery reconnects by itself. Several of its loggers report an outage, so the error's type
    decides which tracebacks are dropped.
    """
    if not record.name.startswith(("celery", "kombu")):
        return True
    text = message_of(record)
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, _OUTAGES):
        record.exc_info = None
        if str(error) not in text:
            text += f" ({error})"
    record.msg, record.args = " ".join(text.split()), None
    return True
