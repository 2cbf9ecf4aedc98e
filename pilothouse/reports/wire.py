"""How records and snapshots travel from a manager to a worker.

Each version of the format has a queue of its own. A worker reads the queues of its own version
and of all earlier ones, so a batch from a newer manager waits for a newer worker.

Any change to a released format needs a new version, even a new outcome or finding code. Add its
upgrade to `old_formats`, and a migration that applies the upgrade to stored JSON.
"""

import re
from typing import NamedTuple, TypeVar

import msgspec
import orjson

from pilothouse.reports.old_formats import to_format_3
from pilothouse.reports.records import MAX_TRACEBACK_CHARS
from pilothouse.reports.text import clip

T = TypeVar("T")

VERSION = 3

# The names of the Celery tasks that store each type of history, health, and a snapshot.
STORE_RECORDS = {
    "reconcile": "pilothouse.store_reconciles",
    "admission": "pilothouse.store_admissions",
    "change": "pilothouse.store_changes",
}
STORE_HEALTH = "pilothouse.store_health"
STORE_SNAPSHOT = "pilothouse.store_snapshot"

_ESCAPED_NUL = re.compile(rb"(?<!\\)((?:\\\\)*)\\u0000")


class Batch(NamedTuple):
    """The arguments of a task that stores records."""

    identity: str  # The identity of the manager that sent the batch.
    sequence: int
    settled: int  # The manager knows that every batch up to this number is stored.
    size: int
    payload: str  # The records, as a JSON array.


def queue_name(version: int = VERSION) -> str:
    return "pilothouse" if version == 1 else f"pilothouse.v{version}"


QUEUE_VERSIONS = {queue_name(version): version for version in range(1, VERSION + 1)}


def decode(payload: str, shape: type[T], version: int = VERSION) -> T:
    """Parse a message of that version into today's types, or raise `ValueError`."""
    if version == VERSION:
        return msgspec.json.decode(payload, type=shape, strict=False)
    try:
        upgraded = to_format_3(msgspec.json.decode(payload))
    except (KeyError, TypeError) as error:
        raise ValueError(f"Not a message of format {version}: {error!r}") from error
    return msgspec.convert(upgraded, shape, strict=False)


def encode(value: object) -> bytes:
    """Encode a value as JSON that SQLite and PostgreSQL accept: no NUL and no lone surrogate."""
    try:
        encoded = orjson.dumps(value)
    except orjson.JSONEncodeError:
        encoded = orjson.dumps(cleaned(value))
    return _ESCAPED_NUL.sub(rb"\1\\\\x00", encoded) if b"\\u0000" in encoded else encoded


def cleaned(value: object, limit: int = MAX_TRACEBACK_CHARS) -> object:
    """Return a copy of a JSON value in which `clip` has been applied to every string."""
    if isinstance(value, str):
        return clip(value, limit)
    if isinstance(value, dict):
        return {cleaned(key): cleaned(item, limit) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [cleaned(item, limit) for item in value]
    return value
