"""Makes a class refuse a `ListMap` in which two entries have the same keys."""

from functools import partial
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticCustomError, core_schema

from pilothouse.typed.values import find_field, to_json_value


def with_unique_keys(validation: Any, keys: tuple[str, ...]) -> Any:
    """Extend pydantic's validation of a list, so that it refuses two entries with the same keys."""
    if validation["type"] == "nullable":
        # pydantic then applies a later limit, such as `max_length`, to the list and not to None.
        return {**validation, "schema": with_unique_keys(validation["schema"], keys)}
    return core_schema.no_info_after_validator_function(partial(_check_unique, keys), validation)


def _check_unique(keys: tuple[str, ...], entries: list[BaseModel]) -> list[BaseModel]:
    positions: dict[tuple[object, ...], int] = {}
    for position, entry in enumerate(entries):
        identity = tuple(_key_value(entry, key) for key in keys)
        first = positions.setdefault(identity, position)
        if first != position:
            raise PydanticCustomError(
                "duplicate_key",
                "Entries {first} and {second} have the same {keys}",
                {"first": first, "second": position, "keys": " and ".join(keys)},
            )
    return entries


def _key_value(entry: BaseModel, key: str) -> object:
    """Return a key's value as JSON, because that is what the API server compares."""
    return to_json_value(getattr(entry, find_field(type(entry), key) or key))
