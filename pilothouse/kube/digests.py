"""Digests of changed values, so that they can be compared without being kept."""

import re
import time
from datetime import UTC, datetime

import orjson

from pilothouse.kube.diff import Path
from pilothouse.kube.kind import Object

_VOLATILE = re.compile(
    rb"(?P<date>\d{4}-\d\d-\d\d)[T ]\d\d:\d\d(:\d\d(\.\d+)?)?"
    rb"|(?<![\d.])(?P<epoch>\d{10})(\d{3}){0,3}(\.\d+)?(?!\d)"
    rb"|\d\d:\d\d:\d\d(\.\d+)?"
    rb"|[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"
)
_DAY = 86400


def digest(obj: Object, path: Path) -> int:
    return hash(_json_at(obj, path))


def steady_digest(obj: Object, path: Path) -> int:
    """The same for values that differ only in the current time or a UUID."""
    text = _json_at(obj, path)
    return hash(_VOLATILE.sub(_mask, text) if len(text) < 4096 else text)


def _json_at(obj: Object, path: Path) -> bytes:
    value: object = obj
    try:
        for part in path:
            value = value[part]  # type: ignore[index]
    except (LookupError, TypeError):
        return b""
    return orjson.dumps(value)


def _mask(match: re.Match[bytes]) -> bytes:
    """A time far from now is data, such as how far a migration has come."""
    now = time.time()
    if match["epoch"]:
        return b"" if abs(int(match["epoch"]) - now) < _DAY else match[0]
    if match["date"]:
        days = (datetime.fromtimestamp(now + d * _DAY, UTC).date().isoformat() for d in (0, -1, 1))
        return b"" if match["date"].decode() in days else match[0]
    return b""
