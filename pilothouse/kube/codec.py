"""Encodes and decodes objects as JSON, so that one deeply nested object breaks no list or watch.

The API server stores custom objects that are nested thousands of levels deep. Python's JSON
libraries stop reading at about 1,000 levels, and orjson writes only 254. In such an object,
whatever lies deeper than `MAX_DEPTH` is replaced by `TOO_DEEP`, and the object is never written
back.
"""

import re
from typing import Any

import orjson

MAX_DEPTH = 200
TOO_DEEP = "<pilothouse: nested too deeply to read>"

_TOO_DEEP_JSON = orjson.dumps(TOO_DEEP)
_UNSAFE_IN_YAML = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]|\\.)*+"|[\[\]{}]')


def decode(raw: bytes) -> Any:
    try:
        return orjson.loads(raw)
    except orjson.JSONDecodeError:
        return orjson.loads(_truncate_json(raw))


def object_in(raw: bytes) -> dict[str, Any]:
    """Decode a Kubernetes object. Return an empty dict if `raw` holds anything else."""
    try:
        value = decode(raw) if raw.lstrip().startswith(b"{") else {}
    except ValueError:
        return {}
    return value if isinstance(value.get("metadata", {}), dict) else {}


def encode(body: object) -> bytes:
    """Encode a request body. An object that was truncated on reading is refused."""
    try:
        raw = orjson.dumps(body)
    except TypeError as error:
        raise TypeError(f"The object cannot be sent as JSON: {error}") from None
    if _TOO_DEEP_JSON in raw:
        raise ValueError(
            f"The object is nested over {MAX_DEPTH} levels deep and was not read whole, "
            "so writing it back would lose data. Patch the fields you need instead."
        )
    return raw


def as_yaml(raw: bytes) -> bytes:
    """Escape the characters that server-side apply, which parses YAML, would refuse or change."""
    if raw.isascii() and b"\x7f" not in raw:
        return raw
    return _UNSAFE_IN_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", raw.decode()).encode()


def encode_for_cache(obj: dict[str, Any]) -> bytes:
    """Encode an object for the cache. An object that is too deep is truncated in place."""
    try:
        raw = orjson.dumps(obj)
    except TypeError:
        _truncate_value(obj, MAX_DEPTH)
        raw = orjson.dumps(obj)
    return bytes(memoryview(raw))  # Copy it, because orjson's result keeps a larger buffer.


def _truncate_value(value: dict[str, Any] | list[Any], levels: int) -> None:
    children: Any = value.items() if isinstance(value, dict) else enumerate(value)
    for key, child in children:
        if isinstance(child, dict | list):
            if levels > 1:
                _truncate_value(child, levels - 1)
            else:
                value[key] = TOO_DEEP


def _truncate_json(raw: bytes) -> bytes:
    kept: list[bytes] = []
    depth = start = 0
    for token in _STRING_OR_BRACKET.finditer(raw):
        if token[0] in b"[{":
            depth += 1
            if depth == MAX_DEPTH + 1:
                kept += raw[start : token.start()], _TOO_DEEP_JSON
        elif token[0] in b"]}":
            if depth == MAX_DEPTH + 1:
                start = token.end()
            depth -= 1
    return b"".join([*kept, raw[start:]])
