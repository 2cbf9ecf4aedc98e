"""The process's log, on standard error, as text or as one JSON object a line."""

import argparse
import json
import logging
from collections.abc import Sequence
from datetime import UTC, datetime

from pilothouse.client.run_context import current_run
from pilothouse.controller.logs import extra_of
from pilothouse.reports.text import object_key

FORMATS = ("text", "json")
LEVELS = ("debug", "info", "warning", "error", "critical")
# Unless they are named, these say no more. The second lot log objects and URLs at DEBUG.
_LIBRARIES = dict.fromkeys(("celery", "kombu", "uvicorn"), logging.WARNING) | dict.fromkeys(
    ("django", "kopf", "kubernetes", "kubernetes_asyncio", "mozilla_django_oidc", "urllib3"),
    logging.INFO,
)


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        source = record.name
        if run := current_run():
            key = object_key(run["namespace"], run["name"])
            source = f"{run['controller']} {key}"
        elif about := _kopf_object(record):
            source = f"{source} {object_key(about['namespace'], about['name'])}"
        extra = "".join(f" {name}={json.dumps(value)}" for name, value in extra_of(record).items())
        time = self.formatTime(record, "%Y-%m-%d %H:%M:%S")
        return f"{time} {record.levelname:<7} {source}: {record.message}{extra}"


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC)
        entry: dict[str, object] = {
            "time": time.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **(current_run() or _kopf_object(record)),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        for name, value in extra_of(record).items():
            entry[f"extra_{name}" if name in entry else name] = value
        return json.dumps(entry)


def _kopf_object(record: logging.LogRecord) -> dict[str, str]:
    """The object that one of kopf's own lines is about."""
    ref = getattr(record, "k8s_ref", None)
    return {name: ref.get(name) or "" for name in ("namespace", "name")} if ref else {}


def levels(text: str) -> list[str]:
    """An argument of --log-level, as `LOGGER=LEVEL` terms. The root logger has no name."""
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
    # INFO, because a reconcile's history holds only what the root logger lets through.
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
    wanted = dict(term.rsplit("=", 1) for term in terms)
    (root := logging.getLogger()).setLevel(wanted.pop("", "INFO"))
    for name, least in _LIBRARIES.items():
        logging.getLogger(name).setLevel(max(least, root.level))
    for name, level in wanted.items():
        logging.getLogger(name).setLevel(level)
