"""Identifies the fields that a write sets, and computes digests of their values.

A list item that has a name is identified by that name. Inserting an item before it therefore does
not look like a change.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from pilothouse.kube.conditions import as_map
from pilothouse.kube.diff import Path
from pilothouse.kube.kind import Object

UNSET = 0  # The digest of a field that is absent or empty.
_NOT_CONTENT = ("apiVersion", "kind", "metadata", "status")


class _Item(NamedTuple):
    """Identifies a list item by its name. `repeat` numbers the items that share a name."""

    name: str
    repeat: int


Field = tuple[str | int | _Item, ...]


def is_content(path: Path) -> bool:
    if path[0] == "metadata":
        return len(path) > 2 and path[1] in ("labels", "annotations")
    return path[0] not in _NOT_CONTENT


def fields_in(sent: Object) -> Iterator[Field]:
    """Yield the fields of the stored object that a request's body sets."""
    metadata, is_secret = as_map(sent.get("metadata")), sent.get("kind", "Secret") == "Secret"
    for name in ("labels", "annotations"):
        for key in as_map(metadata.get(name)):
            yield "metadata", name, key
    for name, value in sent.items():
        if name not in _NOT_CONTENT:
            yield from _leaves(value, ("data" if name == "stringData" and is_secret else name,))


def _leaves(value: Any, field: Field) -> Iterator[Field]:
    if isinstance(value, dict | list):
        parts = value.items() if isinstance(value, dict) else zip(_items(value), value, strict=True)
        for part, child in parts:
            yield from _leaves(child, (*field, part))
    else:
        yield field


def _items(items: list[Any]) -> list[int | _Item]:
    """Return, for each item of the list, the part of a `Field` that identifies it."""
    counts: dict[str, int] = {}
    parts: list[int | _Item] = []
    for index, item in enumerate(items):
        if isinstance(name := as_map(item).get("name"), str):
            counts[name] = counts.get(name, 0) + 1
            parts.append(_Item(name, counts[name]))
        else:
            parts.append(index)
    return parts


def field_at(obj: Object, path: Path) -> Field:
    """Return the field that the path leads to in this object."""
    value: Any = obj
    field: list[str | int | _Item] = []
    try:
        for part in path:
            field.append(_items(value)[part] if isinstance(part, int) else part)
            value = value[part]
    except (LookupError, TypeError):
        return (*field, *path[len(field) :])
    return tuple(field)


def path_of(obj: Object, field: Field) -> Path:
    """Return the field's path in this object. If its list item is gone, return the list's path."""
    return _walk(obj, field)[0]


def digest_of(obj: Object, field: Field) -> int:
    value = _walk(obj, field)[1]
    # An empty value counts as unset, because it is often left for another controller to fill in.
    return UNSET if value in (None, "") or isinstance(value, dict | list) else hash(repr(value))


def _walk(obj: Object, field: Field) -> tuple[Path, Any]:
    value: Any = obj
    path: list[str | int] = []
    for part in field:
        if isinstance(part, _Item):
            items = _items(value) if isinstance(value, list) else []
            if part not in items:
                return tuple(path), None
            path.append(items.index(part))
        else:
            path.append(part)
        try:
            value = value[path[-1]]
        except (LookupError, TypeError):
            value = None
    return tuple(path), value
