"""Copies what the `logging` module gets during a run into that run's journal."""

import logging

from pilothouse.client.run_context import RunContext
from pilothouse.reports.text import clip, clip_middle


class _JournalHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if (run := RunContext.current()) is None:
            return
        try:
            message = self.format(record)
        except Exception:
            message = f"{record.msg} (its arguments do not fit)"
        run.journal.logs.add(
            {
                "at": record.created,
                "level": record.levelname,
                "logger": clip(record.name, 200),
                "message": clip_middle(message),
            }
        )


_handler = _JournalHandler()


def capture_logs() -> None:
    """Safe to repeat: one handler serves every manager in the process."""
    logging.getLogger().addHandler(_handler)
