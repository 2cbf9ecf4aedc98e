"""Copies what the `logging` module gets during a run into that run's journal."""

import logging
from itertools import islice
from typing import Any, cast

from pilothouse.client.run_context import RunContext
from pilothouse.masking.masks import mask
from pilothouse.reports.records import LogLine
from pilothouse.reports.text import clip, clip_middle

MAX_EXTRAS = 20
_NOT_EXTRA = {*vars(logging.makeLogRecord({})), "message", "asctime"}
# These frameworks' extras are left out. Django's extras hold a request's path, which may be secret.
_FRAMEWORKS = ("celery", "django", "uvicorn")
_FORMATTER = logging.Formatter()


class _JournalHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if (run := RunContext.current()) is None:
            return
        message = "\n".join(filter(None, (message_of(record), traceback_of(record))))
        line: LogLine = {
            "at": record.created,
            "level": record.levelname,
            "logger": clip(mask(record.name), 200),
            "message": clip_middle(message),
        }
        if extra := extra_of(record):
            line["extra"] = extra
        run.journal.logs.add(line)


def message_of(record: logging.LogRecord) -> str:
    """Return the masked message. It never raises, or `logging` would print unmasked arguments."""
    try:
        return mask(record.getMessage())
    except Exception:
        return f"{_plain(record.msg)} (its arguments do not fit)"


def traceback_of(record: logging.LogRecord) -> str:
    """Return the masked traceback and stack, if the logging call asked for them."""
    error = _FORMATTER.formatException(record.exc_info) if record.exc_info else ""
    return mask("\n".join(filter(None, (error, record.stack_info))))


def extra_of(record: logging.LogRecord) -> dict[str, str | int | float | bool | None]:
    """Return the call's `extra`. Values other than numbers, booleans and None become text."""
    if record.name.partition(".")[0] in _FRAMEWORKS:
        return {}
    kopfs = ("k8s_ref", "k8s_skip", "settings") if hasattr(record, "k8s_ref") else ()
    given = (
        (k, value) for k, value in vars(record).items() if k not in _NOT_EXTRA and k not in kopfs
    )
    return {clip(mask(str(name)), 100): _plain(value) for name, value in islice(given, MAX_EXTRAS)}


def _plain(value: Any) -> str | int | float | bool | None:
    try:
        text = str(value)
    except Exception:
        return f"<a {type(value).__name__} that cannot be shown>"
    shown = mask(text)
    is_number = type(value) in (bool, int, float) and abs(value) < 2**63
    if (value is None or is_number) and shown == text:
        return cast(float | None, value)
    return clip(shown, 500)


_handler = _JournalHandler()


def capture_logs() -> None:
    """Install the handler. Repeating this is safe, as one handler serves every manager."""
    logging.getLogger().addHandler(_handler)
