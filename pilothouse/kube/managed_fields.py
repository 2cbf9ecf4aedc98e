"""Who made a change, as far as `metadata.managedFields` can tell."""

from collections.abc import Sequence
from typing import Any

import orjson

from pilothouse.kube.diff import Path
from pilothouse.kube.kind import Object

_PATHS_TRIED = 20


def creator(obj: Object) -> str | None:
    managers = {entry.get("manager") for entry in _entries(obj)}
    return managers.pop() if len(managers) == 1 else None


def owner(obj: Object, path: Path) -> str | None:
    """The field manager of a field, if it has just one."""
    claims = [(_owned_depth(e.get("fieldsV1"), obj, path), e.get("manager")) for e in _entries(obj)]
    deepest = max((reach for reach, _ in claims), default=0)
    owners = {manager for reach, manager in claims if reach and reach == deepest}
    return owners.pop() if len(owners) == 1 else None


def writer(old: Object, new: Object, paths: Sequence[Path]) -> str | None:
    """The field manager of the write that turned `old` into `new`."""
    # Changing a value makes the writer its only owner. Timestamps are the weaker clue: they
    # count whole seconds, so they stand still between quick writes.
    managers = {owner(new, path) for path in paths[:_PATHS_TRIED]} - {None}
    if not managers:
        before = {_stamp(entry) for entry in _entries(old)}
        managers = {entry.get("manager") for entry in _entries(new) if _stamp(entry) not in before}
    return managers.pop() if len(managers) == 1 else None


def _entries(obj: Object) -> list[Object]:
    return obj["metadata"].get("managedFields") or []


def _stamp(entry: Object) -> tuple[Any, ...]:
    return tuple(entry.get(key) for key in ("manager", "operation", "subresource", "time"))


def _owned_depth(fields: Any, value: Any, path: Path) -> int:
    """How many parts of the path this manager's `fieldsV1` lists, or 0 if it does not own it."""
    for depth, part in enumerate(path):
        if not fields:
            # Held whole, as an atomic list is; or else a map that it made, and holds nothing in.
            return depth if isinstance(value, list) or _has(value, part) else 0
        if not _has(value, part):
            return 0
        value = value[part]
        fields = fields.get(f"f:{part}") if isinstance(part, str) else _item_fields(fields, value)
        if fields is None:
            return 0
    return len(path)


def _has(value: Any, part: str | int) -> bool:
    if isinstance(part, str):
        return isinstance(value, dict) and part in value
    return isinstance(value, list) and part < len(value)


def _item_fields(fields: Object, item: Any) -> Any:
    """List items are filed by value (`v:"a"`) or by their key fields (`k:{"type":"Ready"}`)."""
    for name, children in fields.items():
        if name.startswith("v:") and orjson.loads(name[2:]) == item:
            return children
        if name.startswith("k:") and isinstance(item, dict):
            keys = orjson.loads(name[2:])
            if all(item.get(key) == value for key, value in keys.items()):
                return children
    return None
