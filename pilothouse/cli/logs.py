"""The process's log, on standard error, as text or as one JSON object a line."""

import json
import logging
from datetime import UTC, datetime

from pilothouse.client.run_context import current_run
from pilothouse.reports.text import object_key

FORMATS = ("text", "json")
QUIET_LIBRARIES = ("celery", "kombu", "uvicorn")


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        source = record.name
        if run := current_run():
            key = object_key(run["namespace"], run["name"])
            source = f"{run['controller']} {key}"
        elif about := _kopf_object(record):
            source = f"{source} {object_key(about['namespace'], about['name'])}"
        time = self.formatTime(record, "%Y-%m-%d %H:%M:%S")
        return f"{time} {record.levelname:<7} {source}: {record.message}"


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC)
        entry = {
            "time": time.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **(current_run() or _kopf_object(record)),
        }
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def _kopf_object(record: logging.LogRecord) -> dict[str, str]:
    """The object that one of kopf's own lines is about."""
    ref = getattr(record, "k8s_ref", None)
    return {name: ref.get(name) or "" for name in ("namespace", "name")} if ref else {}


def configure_logging(log_format: str, *, shown: int = logging.NOTSET) -> None:
    handler = logging.StreamHandler()
    handler.setLevel(shown)
    handler.setFormatter(JsonFormatter() if log_format == "json" else TextFormatter())
    # INFO, because a reconcile's history holds only what the root logger lets through.
    logging.basicConfig(level=logging.INFO, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in QUIET_LIBRARIES:
        logging.getLogger(name).setLevel(logging.WARNING)
