"""Comparing versions of an object: as field paths, as a JSON Patch, or by digests of values."""

import re
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, TypeAlias

import orjson

from pilothouse.kube.kind import Object

Path: TypeAlias = tuple[str | int, ...]

_ABSENT: Any = object()
_PLAIN_KEY = re.compile(r"[\w-]+", re.ASCII)

# These name the object or move with every write, so they explain nothing.
BOOKKEEPING = dict.fromkeys(
    (
        "name",
        "namespace",
        "uid",
        "creationTimestamp",
        "resourceVersion",
        "generation",
        "managedFields",
    )
)
_VOLATILE = re.compile(
    rb"(?P<date>\d{4}-\d\d-\d\d)[T ]\d\d:\d\d(:\d\d(\.\d+)?)?"
    rb"|(?<![\d.])(?P<epoch>\d{10})(\d{3}){0,3}(\.\d+)?(?!\d)"
    rb"|\d\d:\d\d:\d\d(\.\d+)?"
    rb"|[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"
)
_DAY = 86400


def changed_paths(old: Object, new: Object) -> list[Path]:
    """The fields that were added, changed or removed."""
    paths: list[Path] = []
    for path, before, after in _differences(_content(old), _content(new), ()):
        came_or_went = after if before is _ABSENT else before if after is _ABSENT else None
        _add_leaves(came_or_went, path, paths)
    return paths


def json_patch(old: Object, new: Object) -> list[Object]:
    """The RFC 6902 operations that turn `old` into `new`."""
    patch: list[Object] = []
    for path, before, after in _differences(old, new, ()):
        pointer = "".join("/" + str(p).replace("~", "~0").replace("/", "~1") for p in path)
        if after is _ABSENT:
            patch.append({"op": "remove", "path": pointer})
        else:
            op = "add" if before is _ABSENT else "replace"
            patch.append({"op": op, "path": pointer, "value": after})
    return patch


def format_path(path: Sequence[str | int]) -> str:
    """As Kubernetes writes it: `spec.ports[0].name`, `metadata.labels[example.com/tier]`."""
    parts = (f".{p}" if isinstance(p, str) and _PLAIN_KEY.fullmatch(p) else f"[{p}]" for p in path)
    return "".join(parts).removeprefix(".")


def _content(obj: Object) -> Object:
    """A copy with its identity and bookkeeping fields set to None, so that they never differ."""
    metadata = {**(obj.get("metadata") or {}), **BOOKKEEPING}
    return {**obj, "apiVersion": None, "kind": None, "metadata": metadata}


def _differences(old: Any, new: Any, path: Path) -> Iterator[tuple[Path, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in new.items():
            if not _same(before := old.get(key, _ABSENT), value):
                yield from _differences(before, value, (*path, key))
        for key, value in old.items():
            if key not in new:
                yield (*path, key), value, _ABSENT
    elif isinstance(old, list) and isinstance(new, list):
        for index, value in enumerate(new):
            if not _same(before := old[index] if index < len(old) else _ABSENT, value):
                yield from _differences(before, value, (*path, index))
        # From the end, so that each removal leaves the next one's index true.
        for index in reversed(range(len(new), len(old))):
            yield (*path, index), old[index], _ABSENT
    else:
        yield path, old, new


def _same(old: Any, new: Any) -> bool:
    """Equal as JSON, where `true` is not `1`. A false answer may only mean "look closer"."""
    if old != new:
        return False
    if isinstance(old, (dict, list)):
        try:
            return orjson.dumps(old) == orjson.dumps(new)
        except TypeError:
            return True
    return isinstance(old, bool) == isinstance(new, bool)


def _add_leaves(value: Any, path: Path, paths: list[Path]) -> None:
    """For a map that was added or removed, add its fields' paths: `status.ready`, not `status`."""
    if isinstance(value, dict) and value and len(path) < 20:
        for key, child in value.items():
            _add_leaves(child, (*path, key), paths)
    else:
        paths.append(path)


def digest(obj: Object, path: Path) -> int:
    """Lets values be compared without being kept."""
    return hash(_json_at(obj, path))


def steady_digest(obj: Object, path: Path) -> int:
    """The same for values that differ only in the current time or a UUID."""
    return hash(steady_json(obj, path))


def steady_json(obj: Object, path: Path) -> bytes:
    """A value's JSON, less any current time or UUID in it. Empty if the field is absent."""
    text = _json_at(obj, path)
    return _VOLATILE.sub(_mask, text) if len(text) < 4096 else text


def _json_at(obj: Object, path: Path) -> bytes:
    value: object = obj
    try:
        for part in path:
            value = value[part]  # type: ignore[index]
    except (LookupError, TypeError):
        return b""
    return orjson.dumps(value)


def _mask(match: re.Match[bytes]) -> bytes:
    """Blank out a UUID or a time close to now. Other times are real data, and stay."""
    now = time.time()
    if match["epoch"]:
        return b"" if abs(int(match["epoch"]) - now) < _DAY else match[0]
    if match["date"]:
        days = (datetime.fromtimestamp(now + d * _DAY, UTC).date().isoformat() for d in (0, -1, 1))
        return b"" if match["date"].decode() in days else match[0]
    return b""
