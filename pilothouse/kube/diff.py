"""Compares versions of an object: as field paths, as a JSON Patch, or by digests of values."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import orjson

from pilothouse.kube.kind import Object

Path: TypeAlias = tuple[str | int, ...]

_ABSENT: Any = object()
_PLAIN_KEY = re.compile(r"[\w-]+", re.ASCII)

# These fields identify the object or change with every write, so diffs ignore them.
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


def changed_paths(old: Object, new: Object) -> list[Path]:
    """Return the paths of the fields that were added, changed or removed."""
    paths: list[Path] = []
    for path, before, after in _differences(_content(old), _content(new), ()):
        came_or_went = after if before is _ABSENT else before if after is _ABSENT else None
        _add_leaves(came_or_went, path, paths)
    return paths


def has_spec_path(paths: Iterable[Path]) -> bool:
    """Return whether any field is outside the metadata and the status."""
    return any(path[0] not in ("status", "metadata") for path in paths)


def json_patch(old: Object, new: Object) -> list[Object]:
    """Return the JSON Patch (RFC 6902) that turns `old` into `new`."""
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
    """Format a path as Kubernetes does: `spec.ports[0].name`, `metadata.labels[a.com/tier]`."""
    parts = (f".{p}" if isinstance(p, str) and _PLAIN_KEY.fullmatch(p) else f"[{p}]" for p in path)
    return "".join(parts).removeprefix(".")


def _content(obj: Object) -> Object:
    """Return a copy whose identity and bookkeeping fields are None, so that they never differ."""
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
        # Remove from the end, so that the remaining indexes stay valid.
        for index in reversed(range(len(new), len(old))):
            yield (*path, index), old[index], _ABSENT
    else:
        yield path, old, new


def _same(old: Any, new: Any) -> bool:
    """Compare as JSON, in which `true` is not `1`. Dicts in a different order give False too."""
    if old != new:
        return False
    if isinstance(old, (dict, list)):
        try:
            return orjson.dumps(old) == orjson.dumps(new)
        except TypeError:
            return True
    return isinstance(old, bool) == isinstance(new, bool)


def _add_leaves(value: Any, path: Path, paths: list[Path]) -> None:
    """Add a path for each leaf of an added or removed map: `status.ready`, not `status`."""
    if isinstance(value, dict) and value and len(path) < 20:
        for key, child in value.items():
            _add_leaves(child, (*path, key), paths)
    else:
        paths.append(path)


def digest(obj: Object, path: Path) -> int:
    """Hash a field's value, so that values can be compared without being stored."""
    return hash(json_at(obj, path))


def json_at(obj: Object, path: Path) -> bytes:
    """Return the JSON of a field's value, or nothing if the field is absent."""
    value: object = obj
    try:
        for part in path:
            value = value[part]  # type: ignore[index]
    except (LookupError, TypeError):
        return b""
    return orjson.dumps(value)
