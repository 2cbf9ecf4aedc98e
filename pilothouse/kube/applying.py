"""Whether a server-side apply would change nothing, as far as the stored object proves it."""

import base64
from collections.abc import Sequence
from typing import Any

import orjson

from pilothouse.kube.kind import Object

_IDENTITY = ("name", "namespace", "uid", "resourceVersion")  # no manager owns these
_LONGEST_LIST = 200  # matching items up takes the square of that


def is_applied(sent: Object, stored: Object, manager: str) -> bool:
    """True if the manager owns just the fields that are sent, and they have those values."""
    mine, others = None, []
    for entry in stored["metadata"].get("managedFields") or ():
        about = entry.get("manager"), entry.get("operation"), entry.get("subresource")
        if about == (manager, "Apply", None) and entry.get("apiVersion") == sent["apiVersion"]:
            mine = entry.get("fieldsV1")
        else:
            others.append(entry.get("fieldsV1") or {})
    metadata = dict(sent["metadata"])
    if not mine or any(
        metadata.pop(k) != stored["metadata"].get(k) for k in {*_IDENTITY} & {*metadata}
    ):
        return False
    content = {k: v for k, v in sent.items() if k not in ("apiVersion", "kind", "metadata")}
    if metadata:
        content["metadata"] = metadata
    if sent["kind"] == "Secret" and sent["apiVersion"] == "v1":
        stored = _with_string_data(sent, stored)
    return _matches(content, stored, mine, others)


def _with_string_data(sent: Object, stored: Object) -> Object:
    """The API server keeps `stringData` only inside `data`."""
    data, given = stored.get("data") or {}, sent.get("stringData")
    texts = given.items() if isinstance(given, dict) else ()
    kept = {k: v for k, v in texts if base64.b64encode(str(v).encode()).decode() == data.get(k)}
    return {**stored, "stringData": kept} if kept else stored


def _matches(sent: Any, stored: Any, fields: Object, others: Sequence[Object]) -> bool:
    names = fields.keys() - {"."}
    if not names:
        # It is owned whole, or else was last sent empty, and then others own what is inside.
        return sent is not None and not any(others) and _json(sent) == _json(stored)
    if isinstance(sent, dict) and isinstance(stored, dict):
        return names == {f"f:{key}" for key in sent} and all(
            key in stored and _inner(value, stored[key], f"f:{key}", fields, others)
            for key, value in sent.items()
        )
    if isinstance(sent, list) and isinstance(stored, list) and len(stored) <= _LONGEST_LIST:
        identities = {name: orjson.loads(name[2:]) for name in names if name[:2] in ("k:", "v:")}
        # In the stored order, since an apply also sorts its items as they were sent.
        owned = [(n, item) for item in stored for n, i in identities.items() if _is(item, n, i)]
        return len(sent) == len(owned) == len({n for n, _ in owned}) == len(names) and all(
            _inner(item, theirs, name, fields, others)
            for item, (name, theirs) in zip(sent, owned, strict=True)
        )
    return False


def _inner(sent: Any, stored: Any, name: str, fields: Object, others: Sequence[Object]) -> bool:
    return _matches(sent, stored, fields[name], [each[name] for each in others if name in each])


def _is(item: Any, name: str, identity: Any) -> bool:
    """List items are filed by value, or by their key fields."""
    if name.startswith("v:"):
        return bool(item == identity)
    return isinstance(item, dict) and all(item.get(k) == v for k, v in identity.items())


def _json(value: object) -> bytes | None:
    """As JSON, in which `true` is not `1`."""
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    except TypeError:
        return None  # sending it will say what is wrong
