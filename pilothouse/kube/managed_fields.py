"""Finds who made a change, in the cases where `metadata.managedFields` proves it.

A write can remove fields from other managers' entries, but never adds any. So the writer is the
manager whose entry gained a field or a later time. Some writes have no known writer: times are
whole seconds, a removal leaves no trace, and the API server does not record who scales to or from
zero.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import zip_longest
from typing import Any

import orjson

from pilothouse.kube.conditions import time_in
from pilothouse.kube.diff import Path, changed_paths
from pilothouse.kube.kind import Object

# The API server uses these manager names when it does not know who set a field.
_PLACEHOLDERS = {"ancient-changes", "before-first-apply", "unknown", None}
_ABSENT: Any = object()
_MOST_COMPARISONS = 5000  # Per list. Beyond this, the writer is left unknown.


def creator(obj: Object) -> str | None:
    """Return the field manager that created an object, given the object's first version."""
    return _single_manager({entry.get("manager") for entry in _entries(obj)})


def writer(old: Object, new: Object) -> str | None:
    """Return the field manager of the single write that turned `old` into `new`, if known."""
    earlier = {_identity(entry): entry for entry in _entries(old)}
    marked = {
        entry.get("manager")
        for entry in _entries(new)
        if _has_advanced(earlier.get(_identity(entry)), entry)
    }
    return _single_manager(marked or set(_rewriters(old, new)))


def owner(obj: Object, path: Path) -> str | None:
    """Return the field manager that owns a field, or None unless there is exactly one."""
    return _single_manager(
        {e.get("manager") for e in _entries(obj) if _owns(_fields(e), obj, path)}
    )


def has_applied(obj: Object, manager: str, path: Path) -> bool:
    """Return whether the field manager has set this field with server-side apply."""
    applies = (each for each in _entries(obj) if _identity(each)[:2] == (manager, "Apply"))
    return any(_owns(_fields(each), obj, path) for each in applies)


def finalizers(obj: Object) -> tuple[tuple[str, str | None], ...]:
    """Return each finalizer with the field manager that added it."""
    names = obj["metadata"].get("finalizers") or ()
    return tuple((name, owner(obj, ("metadata", "finalizers", i))) for i, name in enumerate(names))


def last_write(obj: Object, *, with_status: bool = True) -> float:
    """Return when the object was last written, by its managed fields, or 0 if that is unknown."""
    entries = _entries(obj)
    times = (e.get("time") for e in entries if with_status or e.get("subresource") != "status")
    return max((time_in(each) or 0 for each in times), default=0)


def last_spec_writers(obj: Object) -> set[str]:
    """Return who last wrote the spec. Times are whole seconds, so there may be several."""
    entries = [each for each in _entries(obj) if "f:spec" in _fields(each)]
    latest = max((each.get("time", "") for each in entries), default="")
    return {each.get("manager", "") for each in entries if each.get("time", "") == latest}


def is_status_change(old: Object, new: Object) -> bool:
    """Tell from two versions' metadata alone whether only the status can have changed."""
    if generation := new["metadata"].get("generation"):
        return bool(generation == old["metadata"].get("generation"))
    changed = [each for each in _entries(new) if each not in _entries(old)]
    return bool(changed) and all(each.get("subresource") == "status" for each in changed)


def was_updated(obj: Object) -> bool:
    """Return whether the managed fields show a write after the one that created the object."""
    created_at = time_in(obj["metadata"].get("creationTimestamp")) or 0
    return len(_entries(obj)) > 1 or last_write(obj) > created_at


def _single_manager(managers: set[str | None]) -> str | None:
    return managers.pop() if len(managers) == 1 and not managers & _PLACEHOLDERS else None


def _entries(obj: Object) -> list[Object]:
    return obj["metadata"].get("managedFields") or []


def _fields(entry: Object) -> Object:
    return entry.get("fieldsV1") or {}


def _identity(entry: Object) -> tuple[Any, ...]:
    return tuple(map(entry.get, ("manager", "operation", "subresource", "apiVersion")))


def _has_advanced(before: Object | None, after: Object) -> bool:
    if before is None or after.get("time", "") > before.get("time", ""):
        return True
    return _has_more(_fields(after), _fields(before))


def _has_more(fields: Object, before: Object) -> bool:
    return fields != before and any(
        name != "." and (name not in before or _has_more(children, before[name]))
        for name, children in fields.items()
    )


def _rewriters(old: Object, new: Object) -> Iterator[str | None]:
    """Yield the managers that own a field both before and after it changed.

    Such a manager made the change, because any other writer would have taken the field over.
    """
    entries = _entries(new)
    all_fields = [_fields(entry) for entry in (*_entries(old), *entries)]
    # The writer's entry always has the latest time.
    latest = max((entry.get("time", "") for entry in entries), default="")
    for entry in entries:
        if entry.get("subresource") == "scale" and "time" not in entry:
            # Entries for `scale` have no time. A write to `scale` changes only the replicas.
            may_have_written = len(changed_paths(old, new)) == 1
        else:
            may_have_written = entry.get("time", "") == latest
        if may_have_written and _was_rewritten(_fields(entry), all_fields, old, new):
            yield entry.get("manager")


def _was_rewritten(fields: Object, all_fields: Sequence[Object], old: Any, new: Any) -> bool:
    if old == new or old is _ABSENT or new is _ABSENT:
        return False
    if not fields:
        # An empty entry can also mean that the manager owns a map or list, but not its contents.
        if isinstance(new, list) and isinstance(old, list):
            return not any(all_fields) and any(item not in old for item in new)
        return not isinstance(new, dict)
    if isinstance(old, list) and isinstance(new, list):
        # Each lookup scans the list, so leave out the unchanged items.
        pairs = [pair for pair in zip_longest(old, new, fillvalue=_ABSENT) if pair[0] != pair[1]]
        if len(pairs) * len(fields) > _MOST_COMPARISONS:
            return False
        old, new = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    return any(
        _was_rewritten(
            children,
            [each[name] for each in all_fields if name in each],
            _child(old, name),
            _child(new, name),
        )
        for name, children in fields.items()
    )


def _child(value: Any, name: str) -> Any:
    """Return the part of `value` that a `fieldsV1` name refers to."""
    if name.startswith("f:"):
        return value.get(name[2:], _ABSENT) if isinstance(value, dict) else _ABSENT
    items = value if isinstance(value, list) else ()
    return next((item for item in items if refers_to(name, item)), _ABSENT)


def refers_to(name: str, item: Any) -> bool:
    """Return whether a name such as `v:"a"` or `k:{"type":"Ready"}` refers to this list item."""
    if name.startswith("k:") and isinstance(item, dict):
        return all(item.get(key) == value for key, value in _json_in(name).items())
    return name.startswith("v:") and bool(_json_in(name) == item)


@lru_cache(maxsize=1024)
def _json_in(name: str) -> Any:
    return orjson.loads(name[2:])


def _owns(fields: Any, value: Any, path: Path) -> bool:
    for part in path:
        if isinstance(part, str):
            value, fields = _child(value, f"f:{part}"), fields.get(f"f:{part}")
        elif not isinstance(value, list) or part >= len(value):
            return False
        elif not fields:
            # The list is owned as a whole, which never happens in metadata.
            return path[0] != "metadata"
        else:
            value = value[part]
            fields = next((held for name, held in fields.items() if refers_to(name, value)), None)
        if fields is None or value is _ABSENT:
            return False
    return True
