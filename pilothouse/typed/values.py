"""Converts models to JSON values."""

from datetime import UTC, date, datetime
from enum import Enum
from typing import Any

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from pilothouse.kube.kind import Object, Typed
from pilothouse.typed.quantity import Quantity


def camel_case(name: str) -> str:
    """Convert to camelCase. pydantic's `to_camel` gives `k8SVersion`, and keeps `from_`."""
    first, *rest = name.split("_")
    return first + "".join(word[:1].upper() + word[1:] for word in rest)


def json_name(name: str, field: FieldInfo) -> str:
    """Return the name that a field has in the cluster."""
    return field.serialization_alias or name


def find_field(model: type[BaseModel], name: str) -> str | None:
    """Return a field's Python name, given its Python name or its JSON name."""
    fields = model.model_fields
    if name in fields:
        return name
    return next((each for each, field in fields.items() if json_name(each, field) == name), None)


def to_json_value(value: Any, *, as_patch: bool = False) -> Any:
    if isinstance(value, BaseModel):
        return fields_of(value, as_patch=as_patch)
    if isinstance(value, dict):
        return {key: to_json_value(item, as_patch=as_patch) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_value(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted(map(to_json_value, value))
    if isinstance(value, datetime) and value.tzinfo is UTC:
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Quantity):
        return value.spelling
    return value.value if isinstance(value, Enum) else value


def fields_of(model: BaseModel, *, as_patch: bool = False) -> Object:
    """Return as JSON the fields that were set or changed in place, and the unknown fields.

    A None is omitted unless the field is nullable. With `as_patch` it is kept, because null deletes
    a field in a merge patch.
    """
    found: Object = {}
    if isinstance(model, Typed) and not as_patch:
        found = {"apiVersion": model.api_version, "kind": model.kind, "metadata": {}}
    for name, field in type(model).model_fields.items():
        value, is_set = getattr(model, name), name in model.model_fields_set
        if value is None:
            if is_set and (as_patch or field.default is not None):
                found[json_name(name, field)] = None
            continue
        dumped = to_json_value(value, as_patch=as_patch)
        if is_set or not _is_default(dumped, field):
            found[json_name(name, field)] = dumped
    found.update(to_json_value(model.model_extra or {}))
    return found


def _is_default(dumped: object, field: FieldInfo) -> bool:
    if field.is_required():  # An unset required field holds a placeholder, which is always empty.
        return not dumped
    return bool(dumped == to_json_value(field.get_default(call_default_factory=True)))
