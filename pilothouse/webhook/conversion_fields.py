"""Copies into a converted object the fields that the conversion function did not set."""

from typing import Any

from pilothouse.kube.diff import Path, format_path
from pilothouse.kube.kind import Object

_KEEPS_UNKNOWN = "x-kubernetes-preserve-unknown-fields"
_EMBEDDED = "x-kubernetes-embedded-resource"  # Its schema need not list all of its fields.
_NOT_CARRIED = ("apiVersion", "kind", "metadata")
_TYPES: dict[str, tuple[type, ...]] = {
    "object": (dict,),
    "array": (list,),
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
}

# The schema of a part that may hold anything.
OPEN: Object = {_KEEPS_UNKNOWN: True}


def carry_over(source: Object, made: Object, mentioned: Object, schema: Object | None) -> None:
    """Copy into `made` each field of `source` that the function did not set and `schema` allows.

    `mentioned` is `made` plus the fields that the function set to None. Without a schema, all such
    fields are copied, and the API server drops those that the target version lacks.
    """
    fields = {key: value for key, value in source.items() if key not in _NOT_CARRIED}
    _fill(fields, made, mentioned, schema, ())


def _fill(
    source: Object, made: Object, mentioned: Object, schema: Object | None, path: Path
) -> None:
    for key, value in source.items():
        inner = _schema_of(schema, key) if schema else None
        if schema and inner is None:
            continue
        if key in mentioned:
            if isinstance(value, dict) and isinstance(mentioned[key], dict):
                _fill(value, made.setdefault(key, {}), mentioned[key], inner, (*path, key))
        # Keys are not copied into a map, or into a part that has no schema. The function decides
        # which keys those have.
        elif not schema or not path or key in schema.get("properties", ()):
            made[key] = _pruned(value, inner or OPEN, (*path, key))


def _schema_of(schema: Object, key: str) -> Object | None:
    """Return a field's schema, or None if the API server would drop the field."""
    inner = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
    if isinstance(inner, dict):
        return inner or OPEN
    return OPEN if inner or schema.get(_KEEPS_UNKNOWN) else None


def _pruned(value: Any, schema: Object, path: Path) -> Any:
    """Return the value without the fields that the target lacks. Raises if a type differs."""
    wanted = schema.get("type")
    if wanted and value is not None and type(value) not in _TYPES[wanted]:
        raise TypeError(
            f"{format_path(path)} has the type {wanted} in the target version, so it cannot be "
            "carried over. Set it in the conversion, or set it to None to drop it"
        )
    if isinstance(value, list) and "items" in schema:
        return [_pruned(each, schema["items"], (*path, n)) for n, each in enumerate(value)]
    if isinstance(value, dict) and schema is not OPEN and not schema.get(_EMBEDDED):
        return {
            key: _pruned(each, inner, (*path, key))
            for key, each in value.items()
            if (inner := _schema_of(schema, key))
        }
    return value
