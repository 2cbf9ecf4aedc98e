"""Copies what the `logging` module gets during a run into that run's journal."""

import logging
from itertools import islice
from typing import Any, cast

from pilothouse.client.run_context import RunContext
from pilothouse.reports.records import LogLine
from pilothouse.reports.text import clip, clip_middle

MAX_EXTRAS = 20
_NOT_EXTRA = {*vars(logging.makeLogRecord({})), "message", "asctime"}
# Their extras are for their own use. Django's hold the request, whose path may be a secret.
_FRAMEWORKS = ("celery", "django", "uvicorn")


class _JournalHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if (run := RunContext.current()) is None:
            return
        try:
            message = self.format(record)
        except Exception:
            message = f"{record.msg} (its arguments do not fit)"
        line: LogLine = {
            "at": record.created,
            "level": record.levelname,
            "logger": clip(record.name, 200),
            "message": clip_middle(message),
        }
        if extra := extra_of(record):
            line["extra"] = extra
        run.journal.logs.add(line)


def extra_of(record: logging.LogRecord) -> dict[str, str | int | float | bool | None]:
    """What the call gave as `extra`. All but plain numbers, booleans and None becomes text."""
    if record.name.partition(".")[0] in _FRAMEWORKS:
        return {}
    kopfs = ("k8s_ref", "k8s_skip", "settings") if hasattr(record, "k8s_ref") else ()
    given = (
        (k, value) for k, value in vars(record).items() if k not in _NOT_EXTRA and k not in kopfs
    )
    return {clip(str(name), 100): _plain(value) for name, value in islice(given, MAX_EXTRAS)}


def _plain(value: Any) -> str | int | float | bool | None:
    if value is None or (type(value) in (bool, int, float) and abs(value) < 2**63):
        return cast(float | None, value)
    try:
        return clip(str(value), 500)
    except Exception:
        return f"<a {type(value).__name__} that cannot be shown>"


_handler = _JournalHandler()


def capture_logs() -> None:
    """Safe to repeat: one handler serves every manager in the process."""
    logging.getLogger().addHandler(_handler)
