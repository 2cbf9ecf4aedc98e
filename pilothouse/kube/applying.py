"""Decides from the stored object whether a server-side apply would change nothing."""

import base64
from collections.abc import Sequence
from typing import Any

import orjson

from pilothouse.kube.kind import Object
from pilothouse.kube.managed_fields import refers_to

_IDENTITY = ("name", "namespace", "uid", "resourceVersion")  # No field manager owns these.
_LONGEST_LIST = 200  # Matching list items takes quadratic time.


def is_applied(sent: Object, stored: Object, manager: str) -> bool:
    """Return whether `manager` owns exactly the sent fields, and they have the sent values."""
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
    """Rebuild a Secret's `stringData`, which the API server stores only inside `data`."""
    data, given = stored.get("data") or {}, sent.get("stringData")
    texts = given.items() if isinstance(given, dict) else ()
    kept = {k: v for k, v in texts if base64.b64encode(str(v).encode()).decode() == data.get(k)}
    return {**stored, "stringData": kept} if kept else stored


def _matches(sent: Any, stored: Any, fields: Object, others: Sequence[Object]) -> bool:
    names = fields.keys() - {"."}
    if not names:
        # The manager owns the value as a whole, or it last sent the value empty. In the second case
        # other managers own the contents.
        return sent is not None and not any(others) and _json(sent) == _json(stored)
    if isinstance(sent, dict) and isinstance(stored, dict):
        return names == {f"f:{key}" for key in sent} and all(
            key in stored and _child_matches(value, stored[key], f"f:{key}", fields, others)
            for key, value in sent.items()
        )
    if isinstance(sent, list) and isinstance(stored, list) and len(stored) <= _LONGEST_LIST:
        # Keep the stored order, because an apply also reorders the items to match what was sent.
        owned = [(name, item) for item in stored for name in names if refers_to(name, item)]
        return len(sent) == len(owned) == len({n for n, _ in owned}) == len(names) and all(
            _child_matches(item, theirs, name, fields, others)
            for item, (name, theirs) in zip(sent, owned, strict=True)
        )
    return False


def _child_matches(
    sent: Any, stored: Any, name: str, fields: Object, others: Sequence[Object]
) -> bool:
    return _matches(sent, stored, fields[name], [each[name] for each in others if name in each])


def _json(value: object) -> bytes | None:
    """Encode a value for comparison. In JSON `true` differs from `1`, unlike in Python."""
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    except TypeError:
        return None  # The request itself will raise a clearer error.
