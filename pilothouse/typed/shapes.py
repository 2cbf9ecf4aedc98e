"""From a type to its schema in a CRD, and to a reader that takes JSON as the API server does.

A reader never refuses. What it cannot convert it leaves in a form that pydantic refuses, so that
the error names the field.
"""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin

import annotated_types
from pydantic import AwareDatetime, BaseModel, Strict, ValidationError
from pydantic.fields import FieldInfo

from pilothouse.kube.kind import Object, Typed
from pilothouse.typed.markers import Column, Rule
from pilothouse.typed.values import key_of, plain

Reader: TypeAlias = Callable[[Any], Any]

_ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}
_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
_DATE = r"\d{4}-\d\d-\d\d"
_MOMENT = _DATE + r"T([01]\d|2[0-3]):\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)"
# The official models call a quantity a string, but people write `cpu: 1`.
_QUANTITIES = {"limits", "requests", "overhead", "capacity", "hard", "size_limit", "divisor"}
_SIZES = {"string": "Length", "array": "Items", "object": "Properties"}


class Inexpressible(TypeError):
    """A CRD cannot say what a type says."""


@dataclass(frozen=True)
class Shape:
    schema: Object
    read: Reader = lambda value: value
    empty: Callable[[], Any] = lambda: None  # stands in for a required value that is missing
    # Each with its JSONPath from here, and its type.
    columns: tuple[tuple[Column, str, str], ...] = ()
    item: "Shape | None" = None  # only for a list or a dict
    # Only for a model.
    model: type[BaseModel] | None = None
    fields: dict[str, "Shape"] = field(default_factory=dict)  # by name in the cluster

    def read_fields(self, data: Object) -> Object:
        """The API server drops a null from a field that cannot hold one."""
        return {
            key: shape.read(value) if shape else value
            for key, value in data.items()
            if (shape := self.fields.get(key)) is None
            or value is not None
            or shape.schema.get("nullable")
        }


_models: dict[type[BaseModel], Shape] = {}


def shape_of_model(model: type[BaseModel], within: tuple[type, ...] = ()) -> Shape:
    """Raises `Inexpressible`, naming the field."""
    if model in within:
        raise Inexpressible(f"{model.__name__} holds itself, and a schema cannot be recursive")
    if model not in _models:
        _models[model] = _model(model, (*within, model))
    return _models[model]


def _model(model: type[BaseModel], within: tuple[type, ...]) -> Shape:
    model.model_rebuild()
    is_official = _is_official(model)
    fields: dict[str, Shape] = {}
    for name, info in model.model_fields.items():
        try:
            if key_of(name, info) in fields:
                raise Inexpressible(f"another field is also {key_of(name, info)} in the cluster")
            is_quantity = is_official and name in _QUANTITIES
            fields[key_of(name, info)] = _field(info, within, is_official, is_quantity)
        except Inexpressible as error:
            raise Inexpressible(f"{model.__name__}.{name}: {error}") from None
    schema: Object = {"type": "object"}
    # The official models' descriptions would take a CRD past what `kubectl apply` can hold.
    if model.__doc__ and not is_official:
        schema["description"] = inspect.cleandoc(model.__doc__)
    schema["properties"] = {key: shape.schema for key, shape in fields.items()}
    if required := [key_of(*each) for each in model.model_fields.items() if each[1].is_required()]:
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
    """The official models refuse the fields that a newer cluster has."""
    body = {"model_config": {"extra": "allow"}, "__module__": official.__module__}
    return type(official.__name__, (official,), body)


def _is_official(model: type) -> bool:
    return model.__module__.startswith("kubernetes.")


def _field(info: FieldInfo, within: tuple[type, ...], is_official: bool, quantity: bool) -> Shape:
    shape = _shape(info.annotation, within)
    shape = _marked(_as_quantities(shape) if quantity else shape, info.metadata)
    schema = dict(shape.schema)
    if info.description and not is_official:
        schema["description"] = info.description
    if not is_official and (info.exclude or info.validation_alias != info.serialization_alias):
        raise Inexpressible("a field is read and written under one name, which `alias` sets")
    if info.default is None:
        if not schema.pop("nullable", False):
            raise Inexpressible("its default is None, so its type needs `| None`")
    elif not info.is_required():
        schema["default"] = _default(info)
    return replace(shape, schema=schema)


def _default(info: FieldInfo) -> object:
    if not info.default_factory_takes_validated_data:
        first, second = (plain(info.get_default(call_default_factory=True)) for _ in range(2))
        if first == second:
            return first
    raise Inexpressible("a default must be a constant; compute others in `add_defaulter`")


def _shape(annotation: Any, within: tuple[type, ...]) -> Shape:
    annotation = getattr(annotation, "__value__", annotation)  # a `type` statement
    annotation = getattr(annotation, "__supertype__", annotation)  # a NewType
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin is Annotated:
        return _marked(_shape(arguments[0], within), arguments[1:])
    if origin in (Union, UnionType):
        return _union(arguments, within)
    if origin is Literal:
        return _choice(arguments)
    if origin in (list, set, frozenset):
        return _array(origin, _element(arguments[0] if arguments else Any, within))
    if origin is dict and (not arguments or arguments[0] is str):
        return _map(_element(arguments[1] if arguments else Any, within))
    if origin in _SCALARS:
        return _SCALARS[origin]
    if isinstance(origin, type) and issubclass(origin, Enum):
        return _choice(origin)
    if isinstance(origin, type) and issubclass(origin, BaseModel):
        if issubclass(origin, Typed) or not (_is_official(origin) or hasattr(origin, "_is_ours")):
            raise Inexpressible(f"{origin.__name__} must derive from pilothouse.Model")
        return shape_of_model(origin, within)
    raise Inexpressible(
        f"a CRD has no type for {inspect.formatannotation(annotation)}. It has str, int, float, "
        "bool, datetime, date, Literal, Enum, list, set, dict[str, ...], Model, int | str and Any"
    )


def _element(annotation: Any, within: tuple[type, ...]) -> Shape:
    shape = _shape(annotation, within)
    if shape.columns:
        raise Inexpressible("a Column cannot show a field inside a list or a dict")
    return shape


def _union(members: Iterable[Any], within: tuple[type, ...]) -> Shape:
    members = list(members)
    # The official models take bytes for base64 text, which is never read as bytes.
    bare = [each for each in members if bytes not in get_args(each)[:1] and each is not NoneType]
    shapes = [_shape(each, within) for each in bare]
    types = {each.schema.get("type") for each in shapes}
    is_plain = all(each.schema.keys() <= {"type", "format"} for each in shapes)
    if len(shapes) == 1:
        shape = shapes[0]
    elif is_plain and types == {"integer", "number"}:
        shape = _SCALARS[float]
    elif is_plain and types == {"integer", "string"}:
        shape = Shape({"x-kubernetes-int-or-string": True}, _whole, str)
    else:
        raise Inexpressible("the only unions in a CRD are `int | str` and `| None`")
    if NoneType in members:
        return replace(shape, schema={**shape.schema, "nullable": True})
    return shape


def _choice(choices: Iterable[Any]) -> Shape:
    choices = list(choices)
    values = list(map(plain, choices))
    types = set(map(type, values))
    if types not in ({str}, {int}):
        raise Inexpressible("the choices must be all strings, or all whole numbers")
    by_value = dict(zip(values, choices, strict=True))

    def read(value: Any) -> Any:
        if isinstance(value, bool):
            return str(value)  # To pydantic, True is the choice 1.
        value = _whole(value)
        return by_value.get(value, value) if isinstance(value, str | int) else value

    return Shape({"type": _JSON_TYPES[types.pop()], "enum": values}, read)


def _array(container: type, item: Shape) -> Shape:
    def read(value: Any) -> Any:
        if not isinstance(value, list):
            return value
        items = [item.read(each) for each in value]
        with suppress(TypeError):
            if len(distinct := container(items)) == len(items):
                return distinct
        return items

    schema = {"type": "array", "items": item.schema}
    if container is not list:
        if item.schema.get("type") not in ("string", "integer") or "nullable" in item.schema:
            raise Inexpressible("a set holds only strings or whole numbers")
        schema["x-kubernetes-list-type"] = "set"
    return Shape(schema, read, container, item=item)


def _map(item: Shape) -> Shape:
    if item is _SCALARS[Any]:
        return Shape({"type": "object", **_ANYTHING}, empty=dict)
    keeps_null = "nullable" in item.schema

    def read(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {k: item.read(v) for k, v in value.items() if v is not None or keeps_null}

    return Shape({"type": "object", "additionalProperties": item.schema}, read, dict, item=item)


def _as_quantities(shape: Shape) -> Shape:
    one = Shape(
        {"x-kubernetes-int-or-string": True},
        lambda value: str(whole) if type(whole := _whole(value)) is int else value,
    )
    if shape.schema.get("additionalProperties") == _SCALARS[str].schema:
        one = _map(one)
    elif shape.schema.get("type") != "string":
        return shape
    return replace(one, schema={**one.schema, "nullable": True})


def _marked(shape: Shape, marks: Iterable[object]) -> Shape:
    schema, columns = dict(shape.schema), list(shape.columns)
    for mark in _flattened(marks):
        if isinstance(mark, Column):
            columns.append(_column(mark, schema))
        elif isinstance(mark, Rule):
            rule = {"rule": mark.expression} | ({"message": mark.message} if mark.message else {})
            name = "x-kubernetes-validations"
            schema[name] = [*schema.get(name, ()), rule]
        elif isinstance(mark, annotated_types.BaseMetadata) and not isinstance(mark, Strict):
            schema |= _constraints(mark, schema)
        elif hasattr(mark, "__get_pydantic_core_schema__") or getattr(mark, "func", None):
            raise Inexpressible(
                f"the API server cannot run {type(mark).__name__}; use a Rule or `add_validator`"
            )
    return replace(shape, schema=schema, columns=tuple(columns))


def _flattened(marks: Iterable[object]) -> Iterator[object]:
    for mark in marks:
        if isinstance(mark, FieldInfo):
            yield from _flattened(mark.metadata)
        elif isinstance(mark, annotated_types.GroupedMetadata):
            yield from _flattened(mark)
        else:
            yield mark


def _constraints(mark: object, schema: Object) -> Object:
    names = getattr(mark, "__dict__", None) or getattr(mark, "__slots__", ())
    given = {name: value for name in names if (value := getattr(mark, name)) is not None}
    is_number = schema.get("type") in ("integer", "number")
    size = None if "format" in schema else _SIZES.get(schema.get("type", ""))
    found: Object = {}
    for name, value in given.items():
        if name in ("ge", "gt", "le", "lt") and is_number:
            bound = "minimum" if name[0] == "g" else "maximum"
            found[bound] = value
            if name[1] == "t":
                found[f"exclusive{bound.title()}"] = True
        elif name == "multiple_of" and is_number:
            found["multipleOf"] = value
        elif name in ("min_length", "max_length") and size:
            found[name[:3] + size] = value
        elif name == "pattern" and size == "Length" and isinstance(value, str):
            found["pattern"] = value
        else:
            raise Inexpressible(f"a CRD has no `{name}` for this type; use a Rule")
    return found


def _column(column: Column, schema: Object) -> tuple[Column, str, str]:
    if {"type", "status"} <= schema.get("items", {}).get("properties", {}).keys():
        return column, f'[?(@.type=="{column.name}")].status', "string"
    if schema.get("format") == "date-time":
        return column, "", "date"
    is_scalar = schema.get("type") in _JSON_TYPES.values()
    return column, "", schema["type"] if is_scalar else "string"


def _whole(value: Any) -> Any:
    """To the API server 1.0 is a whole number, and one that needs over 64 bits is not."""
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return [value] if type(value) is int and not -(2**63) <= value < 2**63 else value


def _parsed(parse: Callable[[str], date], pattern: str) -> Reader:
    def read(value: Any) -> Any:
        if isinstance(value, datetime) and value.tzinfo is None:
            return value.isoformat()  # with no time zone, it is no moment
        with suppress(ValueError):
            if isinstance(value, str) and re.fullmatch(pattern, value.upper(), re.ASCII):
                return parse(value.upper())
        return value

    return read


_MOMENTS = Shape(
    {"type": "string", "format": "date-time"}, _parsed(datetime.fromisoformat, _MOMENT)
)
_SCALARS: dict[object, Shape] = {
    str: Shape({"type": "string"}, empty=str),
    int: Shape({"type": "integer", "format": "int64"}, _whole, int),
    float: Shape({"type": "number"}, empty=float),
    bool: Shape({"type": "boolean"}, empty=bool),
    datetime: _MOMENTS,
    AwareDatetime: _MOMENTS,
    date: Shape({"type": "string", "format": "date"}, _parsed(date.fromisoformat, _DATE)),
    Any: Shape({**_ANYTHING, "nullable": True}),
}
