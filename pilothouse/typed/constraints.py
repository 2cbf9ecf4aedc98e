"""What `Annotated` adds to a type's schema: limits, rules and columns."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import annotated_types
from pydantic import Strict
from pydantic.fields import FieldInfo

from pilothouse.kube.kind import Object
from pilothouse.typed.markers import Column, Rule
from pilothouse.typed.scalars import JSON_TYPES
from pilothouse.typed.shape import Inexpressible, Shape

_SIZES = {"string": "Length", "array": "Items", "object": "Properties"}


def marked(shape: Shape, marks: Iterable[object]) -> Shape:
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
    is_scalar = schema.get("type") in JSON_TYPES.values()
    return column, "", schema["type"] if is_scalar else "string"
