"""Checks the keys of a `ListMap`, and adds them to the list's schema."""

from pilothouse.kube.kind import Object
from pilothouse.typed.markers import ListMap
from pilothouse.typed.scalars import JSON_TYPES
from pilothouse.typed.shape import Shape, UnsupportedType
from pilothouse.typed.values import find_field, json_name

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
