"""JSON to and from objects, such that one absurdly nested object harms no other.

The API server stores objects nested 10,000 levels deep; orjson reads 1,024 and writes 254. What
lies deeper than `MAX_DEPTH` in such an object reads as `TOO_DEEP`, and is never written back.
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
        return orjson.loads(_cut_text(raw))


def object_in(raw: bytes) -> dict[str, Any]:
    """Empty for anything but a JSON object with sound metadata."""
    try:
        value = decode(raw) if raw.lstrip().startswith(b"{") else {}
    except ValueError:
        return {}
    return value if isinstance(value.get("metadata", {}), dict) else {}


def encode(body: object) -> bytes:
    """A request's body."""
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
    """JSON for server-side apply, which reads it as YAML and would refuse or fold some text."""
    if raw.isascii() and b"\x7f" not in raw:
        return raw
    return _UNSAFE_IN_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", raw.decode()).encode()


def freeze(obj: dict[str, Any]) -> bytes:
    """An object's compact form, for keeping. An object too deep for it is cut in place."""
    try:
        raw = orjson.dumps(obj)
    except TypeError:
        _cut_value(obj, MAX_DEPTH)
        raw = orjson.dumps(obj)
    return bytes(memoryview(raw))  # orjson's result holds on to its whole buffer


def _cut_value(value: dict[str, Any] | list[Any], levels: int) -> None:
    children: Any = value.items() if isinstance(value, dict) else enumerate(value)
    for key, child in children:
        if isinstance(child, dict | list):
            if levels > 1:
                _cut_value(child, levels - 1)
            else:
                value[key] = TOO_DEEP


def _cut_text(raw: bytes) -> bytes:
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
