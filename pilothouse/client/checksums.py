"""Defines `checksum`, a digest of the data in ConfigMaps and Secrets."""

import hashlib
from base64 import b64decode
from collections.abc import Mapping

import orjson

from pilothouse.client.forms import AnyModel, to_object
from pilothouse.kube.kind import Kind, Object, Typed, label

# For each kind, its field of base64 values and its field of text. If both have a key, text wins.
_DATA_FIELDS = {
    Kind("v1", "ConfigMap"): ("binaryData", "data"),
    Kind("v1", "Secret"): ("data", "stringData"),
}
_LENGTH = 32  # This fits in a label too.


def checksum(*objects: Object | Typed | AnyModel) -> str:
    """Return a digest of the data in ConfigMaps and Secrets.

    Put it in an annotation of a Pod template, and the Pods restart when the data changes. It is
    the same before and after an object is stored, and for any order of keys and arguments.
    """
    found = sorted(map(_checked, objects), key=_identity)
    encoded = orjson.dumps([_values_of(each) for each in found], option=orjson.OPT_SORT_KEYS)
    return hashlib.sha256(encoded).hexdigest()[:_LENGTH]


def _checked(given: object) -> Object:
    obj: Object = to_object(given)
    if not isinstance(obj, Mapping):
        raise TypeError(f"checksum takes objects, as in checksum(a, b), not a {type(obj).__name__}")
    if Kind.of(obj) not in _DATA_FIELDS:
        raise TypeError(f"checksum takes ConfigMaps and Secrets, not a {obj['kind']}")
    return obj


def _identity(obj: Object) -> tuple[str, str, str]:
    metadata = obj["metadata"]
    return obj["kind"], metadata.get("name") or "", metadata.get("namespace") or ""


def _values_of(obj: Object) -> dict[str, str]:
    """Return each key's bytes, in hexadecimal."""
    encoded, plain = _DATA_FIELDS[Kind.of(obj)]
    values = {}
    for field in (encoded, plain):
        for key, value in (obj.get(field) or {}).items():
            text = "" if value is None else value
            try:
                values[key] = (str.encode(text) if field == plain else b64decode(text)).hex()
            except (TypeError, ValueError):
                expected = "text" if field == plain else "base64"
                raise ValueError(f"{field}.{key} of {label(obj)} is not {expected}") from None
    return values
