"""Converts a model class and its type annotations to `Shape`s."""

import inspect
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from pilothouse.kube.kind import Object, Typed
from pilothouse.typed.constraints import with_annotations
from pilothouse.typed.quantity import Quantity
from pilothouse.typed.scalars import ANYTHING, JSON_TYPES, SCALARS, as_integer
from pilothouse.typed.shape import Shape, UnsupportedType
from pilothouse.typed.values import json_name, to_json_value

# The official models type a quantity as a string, but users also write `cpu: 1`.
_QUANTITIES = {"limits", "requests", "overhead", "capacity", "hard", "size_limit", "divisor"}


_models: dict[type[BaseModel], Shape] = {}


def shape_of_model(model: type[BaseModel], within: tuple[type, ...] = ()) -> Shape:
    """Return a model's shape. Raises `UnsupportedType`, with the name of the field at fault."""
    if model in within:
        raise UnsupportedType(f"{model.__name__} holds itself, and a schema cannot be recursive")
    if model not in _models:
        shape = _model(model, (*within, model))
        if check_fields := getattr(model, "_check_fields", None):
            check_fields()
        _models[model] = shape
    return _models[model]


def _model(model: type[BaseModel], within: tuple[type, ...]) -> Shape:
    model.model_rebuild()
    is_official = _is_official(model)
    fields: dict[str, Shape] = {}
    for name, info in model.model_fields.items():
        try:
            if json_name(name, info) in fields:
                raise UnsupportedType(
                    f"another field is also {json_name(name, info)} in the cluster"
                )
            is_quantity = is_official and name in _QUANTITIES
            fields[json_name(name, info)] = _field(info, within, is_official, is_quantity)
        except UnsupportedType as error:
            raise UnsupportedType(f"{model.__name__}.{name}: {error}") from None
    schema: Object = {"type": "object"}
    # The official models' descriptions would make a CRD too large for `kubectl apply`.
    if model.__doc__ and not is_official:
        schema["description"] = inspect.cleandoc(model.__doc__)
    schema["properties"] = {key: shape.schema for key, shape in fields.items()}
    if required := [
        json_name(*each) for each in model.model_fields.items() if each[1].is_required()
    ]:
        schema["required"] = required
    columns = tuple(
        (column, "." + key.replace(".", r"\.") + path, column_type)
        for key, shape in fields.items()
        for column, path, column_type in shape.columns
    )
    shape = Shape(schema, columns=columns, model=model, fields=fields)

    def read_official(value: Any) -> Any:
        with suppress(ValidationError):
            if isinstance(value, dict):
                holder = model if value.keys() <= fields.keys() else _with_unknown_fields(model)
                return holder.model_validate(shape.read_fields(value))
        return value

    return replace(shape, read=read_official) if is_official else shape


@cache
def _with_unknown_fields(official: type[BaseModel]) -> type[BaseModel]:
    """Subclass an official model, so that it accepts the fields that a newer cluster adds."""
    body = {"model_config": {"extra": "allow"}, "__module__": official.__module__}
    return type(official.__name__, (official,), body)


def _is_official(model: type) -> bool:
    return model.__module__.startswith("kubernetes.")


def _field(info: FieldInfo, within: tuple[type, ...], is_official: bool, quantity: bool) -> Shape:
    shape = _shape(info.annotation, within)
    shape = with_annotations(_as_quantities(shape) if quantity else shape, info.metadata)
    schema = dict(shape.schema)
    if info.description and not is_official:
        schema["description"] = info.description
    if not is_official and (info.exclude or info.validation_alias != info.serialization_alias):
        raise UnsupportedType("a field is read and written under one name, which `alias` sets")
    if info.default is None:
        if not schema.pop("nullable", False):
            raise UnsupportedType("its default is None, so its type needs `| None`")
    elif not info.is_required():
        schema["default"] = _default(info)
    return _with_null_choice(replace(shape, schema=schema))


def _with_null_choice(shape: Shape) -> Shape:
    """Let a nullable enum hold null.

    The API server refuses a null beside `enum`, even if it is listed. It skips `allOf` for a null.
    """
    schema = dict(shape.schema)
    if not (schema.get("nullable") and "enum" in schema):
        return shape
    schema["allOf"] = [{"enum": [*schema.pop("enum"), None]}]
    return replace(shape, schema=schema)


def _default(info: FieldInfo) -> object:
    with suppress(TypeError, ValueError):  # A factory that takes other fields' values raises.
        first, second = (
            to_json_value(info.get_default(call_default_factory=True)) for _ in range(2)
        )
        if first == second:
            return first
    raise UnsupportedType("a default must be a constant; compute others in `add_defaulter`")


def _shape(annotation: Any, within: tuple[type, ...]) -> Shape:
    annotation = getattr(annotation, "__value__", annotation)  # This unwraps a `type` statement.
    annotation = getattr(annotation, "__supertype__", annotation)  # This unwraps a NewType.
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Annotated:
        return with_annotations(_shape(arguments[0], within), arguments[1:])
    if origin in (Union, UnionType):
        return _union(arguments, within)
    if origin is Literal:
        return _choice(arguments)
    if origin in (list, set, frozenset):
        return _array(origin, _element(arguments[0] if arguments else Any, within))
    if origin is dict and (not arguments or arguments[0] is str):
        return _map(_element(arguments[1] if arguments else Any, within))
    if origin in SCALARS:
        return SCALARS[origin]
    if isinstance(origin, type) and issubclass(origin, Enum):
        return _choice(origin)
    if isinstance(origin, type) and issubclass(origin, BaseModel):
        if issubclass(origin, Typed) or not (
            _is_official(origin) or hasattr(origin, "_is_pilothouse_model")
        ):
            raise UnsupportedType(f"{origin.__name__} must derive from pilothouse.Model")
        return shape_of_model(origin, within)
    if isinstance(origin, type) and _is_official(origin):
        raise UnsupportedType(f"{origin.__name__} can be a field only with kubernetes 37 or newer")
    raise UnsupportedType(
        f"a CRD has no type for {inspect.formatannotation(annotation)}. It has str, int, float, "
        "bool, datetime, date, Quantity, Literal, Enum, list, set, dict[str, ...], Model, "
        "int | str and Any"
    )


def _element(annotation: Any, within: tuple[type, ...]) -> Shape:
    shape = _shape(annotation, within)
    if shape.columns:
        raise UnsupportedType("a Column cannot show a field inside a list or a dict")
    return _with_null_choice(shape)


def _union(members: Iterable[Any], within: tuple[type, ...]) -> Shape:
    members = list(members)
    # The official models allow bytes for base64 text, but the cluster always sends a string.
    bare = [each for each in members if bytes not in get_args(each)[:1] and each is not NoneType]
    shapes = [_shape(each, within) for each in bare]
    types = {each.schema.get("type") for each in shapes}
    is_plain = all(each.schema.keys() <= {"type", "format"} for each in shapes)
    if len(shapes) == 1:
        shape = shapes[0]
    elif is_plain and types == {"integer", "number"}:
        shape = SCALARS[float]
    elif is_plain and types == {"integer", "string"}:
        shape = Shape({"x-kubernetes-int-or-string": True}, as_integer, str)
    else:
        raise UnsupportedType("the only unions in a CRD are `int | str` and `| None`")
    if NoneType in members:
        return replace(shape, schema={**shape.schema, "nullable": True})
    return shape


def _choice(choices: Iterable[Any]) -> Shape:
    choices = list(choices)
    values = list(map(to_json_value, choices))
    types = set(map(type, values))
    if types not in ({str}, {int}):
        raise UnsupportedType("the choices must be all strings, or all whole numbers")
    by_value = dict(zip(values, choices, strict=True))

    def read(value: Any) -> Any:
        if isinstance(value, bool):
            return str(value)  # pydantic would accept True as the choice 1.
        value = as_integer(value)
        return by_value.get(value, value) if isinstance(value, str | int) else value

    return Shape({"type": JSON_TYPES[types.pop()], "enum": values}, read)


def _array(container: type, item: Shape) -> Shape:
    def read(value: Any) -> Any:
        if not isinstance(value, list):
            return value
        items = [item.read(each) for each in value]
        with suppress(TypeError):
            if len(distinct := container(items)) == len(items):
                return distinct
            # The list has duplicates. pydantic might accept it as a set, but refuses a dict.
            return dict.fromkeys(items)
        return items

    schema: Object = {"type": "array", "items": item.schema}
    if container is not list:
        if item.schema.get("type") not in ("string", "integer") or "nullable" in item.schema:
            raise UnsupportedType("a set holds only strings or whole numbers")
        schema["x-kubernetes-list-type"] = "set"
    shape = Shape(schema, read, container, item=item)
    if list_map := getattr(item.model, "_list_map", None):
        # The item's class asks for a list map, and the field did not. So a list that cannot be a
        # list map stays a plain list.
        with suppress(UnsupportedType):
            return with_annotations(shape, [list_map])
    return shape


def _map(item: Shape) -> Shape:
    if item is SCALARS[Any]:
        return Shape({"type": "object", **ANYTHING}, empty=dict)
    keeps_null = "nullable" in item.schema

    def read(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {k: item.read(v) for k, v in value.items() if v is not None or keeps_null}

    return Shape({"type": "object", "additionalProperties": item.schema}, read, dict, item=item)


def _as_quantities(shape: Shape) -> Shape:
    def read(value: Any) -> Any:
        whole = as_integer(value)
        return str(whole) if type(whole) is int or isinstance(whole, Quantity) else value

    one = Shape({"x-kubernetes-int-or-string": True}, read)
    if shape.schema.get("additionalProperties") == SCALARS[str].schema:
        one = _map(one)
    elif shape.schema.get("type") != "string":
        return shape
    return replace(one, schema={**one.schema, "nullable": True})
