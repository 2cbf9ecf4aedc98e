"""Finds the values of the Secrets that an operator reads and writes, so that they are masked."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress

import orjson

from pilothouse.masking.masks import add_secret_value

_SECRETS_PATH = re.compile(r"/api/v1/(namespaces/[^/]+/)?secrets(/[^/?]*)?(\?|$)")


def remember(obj: object) -> None:
    """Remember an object's values if it is a Secret."""
    if isinstance(obj, dict) and obj.get("kind") == "Secret" and obj.get("apiVersion") == "v1":
        remember_body(obj)


def is_secrets_path(url: str) -> bool:
    return "/secrets" in url and bool(_SECRETS_PATH.search(url))


def remember_body(body: object) -> None:
    """Remember the values in a Secret, a list of Secrets, or a patch for a Secret."""
    for value in _values_in(body):
        add_secret_value(value)


def remember_json(body: bytes) -> None:
    with suppress(ValueError):
        remember_body(orjson.loads(body))


def _values_in(body: object) -> Iterator[str]:
    match body:
        case list():
            for item in body:
                yield from _values_in(item)
        case {"items": inner} | {"object": inner}:  # This is a list, or an event of a watch.
            yield from _values_in(inner)
        case {"op": _, "path": str(path), "value": value}:  # This is one operation of a JSON Patch.
            field, _, key = path.removeprefix("/").partition("/")
            yield from _values_in({field: {key: value} if key else value})
        case dict():
            metadata = found if isinstance(found := body.get("metadata"), dict) else {}
            values = [*_texts(body.get("stringData")), *map(_decoded, _texts(body.get("data")))]
            # A service account's token Secret holds its namespace, which history shows anyway.
            yield from (value for value in values if value != metadata.get("namespace"))
            yield from _values_in_annotations(metadata.get("annotations"))


def _decoded(data: str) -> str:
    """Decode a base64 value. A value that the operator forgot to encode is returned as it is."""
    with suppress(ValueError):
        if base64.b64encode(raw := base64.b64decode(data)).decode() == data.replace("\n", ""):
            return raw.decode(errors="surrogateescape")
    return data


def _values_in_annotations(annotations: object) -> Iterator[str]:
    """Yield the values in a Secret's annotations, where kubectl and kopf store earlier copies."""
    for text in _texts(annotations):
        if text.startswith("{"):
            with suppress(ValueError, RecursionError):
                yield from _values_in(orjson.loads(text))


def _texts(data: object) -> Iterator[str]:
    if isinstance(data, dict):
        yield from (str(value) for value in data.values() if value is not None)
