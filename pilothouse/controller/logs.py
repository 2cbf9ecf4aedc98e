"""Copies what the `logging` module gets during a run into that run's journal."""

import logging

from pilothouse.client.journal import current_journal
from pilothouse.reports.records import MAX_LOGS
from pilothouse.reports.text import clip


class _JournalHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if (journal := current_journal.get()) is None:
            return
        if len(journal.logs) >= MAX_LOGS:
            journal.logs_omitted += 1
            return
        try:
            message = self.format(record)
        except Exception:
            message = f"{record.msg} (its arguments do not fit)"
        journal.logs.append(
            {
                "at": record.created,
                "level": record.levelname,
                "logger": clip(record.name, 200),
                "message": clip(message),
            }
        )


_handler = _JournalHandler()


def capture_logs() -> None:
    """Safe to repeat: one handler serves every manager in the process."""
    logging.getLogger().addHandler(_handler)


def current_run() -> dict[str, str] | None:
    """The controller, namespace and name of the reconcile under way, for log formatters."""
    journal = current_journal.get()
    return journal.run if journal else None
