"""Configures the log on standard error, as text or as one JSON object per line."""

import argparse
import json
import logging
import threading
from collections.abc import Sequence
from datetime import UTC, datetime

from pilothouse.client.run_context import current_run
from pilothouse.controller.logs import extra_of, message_of, traceback_of
from pilothouse.masking.masks import mask
from pilothouse.reports.text import object_key, without_controls

# `plain` and `full` are the names of kopf's text formats.
_FORMATS = {"text": "text", "json": "json", "plain": "text", "full": "text"}
LEVELS = ("debug", "info", "warning", "error", "critical")
# The lowest level that each library logs at, unless --log-level names the library. The libraries
# that are held at INFO would log objects and URLs at DEBUG.
_LIBRARIES = dict.fromkeys(("celery", "kombu", "uvicorn"), logging.WARNING) | dict.fromkeys(
    ("django", "kopf", "kubernetes", "kubernetes_asyncio", "mozilla_django_oidc", "urllib3"),
    logging.INFO,
)


class TextFormatter(logging.Formatter):
    """Starts each continuation line with a bar, so that logged text cannot imitate an entry."""

    def format(self, record: logging.LogRecord) -> str:
        source = mask(record.name)
        if run := current_run():
            key = object_key(run["namespace"], run["name"])
            source = f"{run['controller']} {key}"
        elif about := _kopf_object(record):
            source = f"{source} {object_key(about['namespace'], about['name'])}"
        extra = "".join(f" {name}={json.dumps(value)}" for name, value in extra_of(record).items())
        time = self.formatTime(record, "%Y-%m-%d %H:%M:%S")
        entry = f"{time} {record.levelname:<7} {source}: {message_of(record)}{extra}"
        if traceback := traceback_of(record):
            entry += f"\n{traceback}"
        return without_controls(entry).replace("\n", "\n  | ")


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC)
        entry: dict[str, object] = {
            "time": time.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": mask(record.name),
            "message": message_of(record),
            **(current_run() or _kopf_object(record)),
        }
        if traceback := traceback_of(record):
            entry["traceback"] = traceback
        for name, value in extra_of(record).items():
            entry[f"extra_{name}" if name in entry else name] = value
        return json.dumps(entry)


def _kopf_object(record: logging.LogRecord) -> dict[str, str]:
    """Return the namespace and name of the object that a kopf log record is about."""
    ref = getattr(record, "k8s_ref", None)
    return {name: ref.get(name) or "" for name in ("namespace", "name")} if ref else {}


def _log_thread_error(failure: threading.ExceptHookArgs) -> None:
    """Log a thread's crash. Python's default hook would print it without masking secrets."""
    if failure.exc_type is not SystemExit:
        name = failure.thread.name if failure.thread else "unknown"
        logging.getLogger("threading").error(
            "The thread %s has failed", name, exc_info=failure.exc_value
        )


def log_format(text: str) -> str:
    if text.lower() not in _FORMATS:
        raise argparse.ArgumentTypeError(f"{text!r} is neither text nor json")
    return _FORMATS[text.lower()]


def levels(text: str) -> list[str]:
    """Parse a --log-level argument into `LOGGER=LEVEL` terms. The root logger's name is empty."""
    terms = [term.strip().rpartition("=") for term in text.split(",")]
    for _, _, level in terms:
        if level.lower() not in LEVELS:
            raise argparse.ArgumentTypeError(f"{level!r} is not one of {', '.join(LEVELS)}")
    return [f"{name}={level.upper()}" for name, _, level in terms]


def configure_logging(
    log_format: str, terms: Sequence[str] = (), *, shown: int = logging.NOTSET
) -> None:
    handler = logging.StreamHandler()
    handler.setLevel(shown)
    handler.setFormatter(JsonFormatter() if log_format == "json" else TextFormatter())
    # Default to INFO, because a run's history holds only what the root logger lets through.
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
    threading.excepthook = _log_thread_error
    wanted = dict(term.rsplit("=", 1) for term in terms)
    (root := logging.getLogger()).setLevel(wanted.pop("", "INFO"))
    for name, least in _LIBRARIES.items():
        logging.getLogger(name).setLevel(max(least, root.level))
    for name, level in wanted.items():
        logging.getLogger(name).setLevel(level)
