"""Gives a `ListMap` its effect: keywords in the CRD, and a check for repeated keys in the class."""

from functools import partial
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticCustomError, core_schema

from pilothouse.kube.kind import Object
from pilothouse.typed.markers import ListMap
from pilothouse.typed.scalars import JSON_TYPES
from pilothouse.typed.shape import Shape, UnsupportedType
from pilothouse.typed.values import find_field, json_name, to_json_value

_KEYS = "x-kubernetes-list-map-keys"


def add_list_map(schema: Object, item: Shape | None, mark: ListMap) -> None:
    """Make a list's schema a list map. Raises `UnsupportedType` if the API server would refuse."""
    if schema.get("type") != "array" or item is None or item.model is None:
        raise UnsupportedType("a ListMap goes on a list of models")
    if item.schema.get("nullable"):
        raise UnsupportedType("the entries of a ListMap cannot be None")
    if not mark.keys:
        raise UnsupportedType('a ListMap needs at least one key, as in ListMap("name")')
    keys = [_checked_key(item, key) for key in mark.keys]
    if len(set(keys)) < len(keys):
        raise UnsupportedType("its ListMap names the same key twice")
    if schema.get(_KEYS, keys) != keys:
        raise UnsupportedType(f"the list is already merged by {' and '.join(schema[_KEYS])}")
    schema |= {"x-kubernetes-list-type": "map", _KEYS: keys}


def _checked_key(item: Shape, key: str) -> str:
    """Return the name that a key has in the cluster."""
    model = item.model
    assert model
    name = find_field(model, key) if isinstance(key, str) else None
    if name is None:
        known = ", ".join(model.model_fields)
        raise UnsupportedType(
            f"the ListMap key {key!r} is not a field of {model.__name__}. It has: {known}"
        )
    field = model.model_fields[name]
    in_cluster = json_name(name, field)
    schema, subject = item.fields[in_cluster].schema, f"the ListMap key {model.__name__}.{name}"
    if schema.get("type") not in JSON_TYPES.values() and "x-kubernetes-int-or-string" not in schema:
        raise UnsupportedType(f"{subject} must be a string, a number or a boolean")
    if not field.is_required() and field.default is None:
        raise UnsupportedType(f"{subject} must be required, or have a default other than None")
    if schema.get("nullable"):
        raise UnsupportedType(f"{subject} cannot have `| None` in its type")
    return in_cluster


def with_unique_keys(validation: Any, mark: ListMap) -> Any:
    """Extend pydantic's validation of a list, so that it refuses two entries with the same keys."""
    if validation["type"] == "nullable":
        # pydantic then applies a later limit, such as `max_length`, to the list and not to None.
        return {**validation, "schema": with_unique_keys(validation["schema"], mark)}
    return core_schema.no_info_after_validator_function(partial(_check_unique, mark), validation)


def _check_unique(mark: ListMap, entries: list[BaseModel]) -> list[BaseModel]:
    positions: dict[tuple[object, ...], int] = {}
    for position, entry in enumerate(entries):
        identity = tuple(_key_value(entry, key) for key in mark.keys)
        first = positions.setdefault(identity, position)
        if first != position:
            raise PydanticCustomError(
                "duplicate_key",
                "Entries {first} and {second} have the same {keys}",
                {"first": first, "second": position, "keys": " and ".join(mark.keys)},
            )
    return entries


def _key_value(entry: BaseModel, key: str) -> object:
    """Return a key's value as JSON, because that is what the API server compares."""
    return to_json_value(getattr(entry, find_field(type(entry), key) or key))
