"""Adds the metadata of `Annotated` to a schema: limits, CEL rules, list keys and columns."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import annotated_types
from pydantic import Strict
from pydantic.fields import FieldInfo

from pilothouse.kube.kind import Object
from pilothouse.kube.quantities import PATTERN
from pilothouse.typed.list_maps import add_list_map
from pilothouse.typed.markers import Column, ListMap, Rule
from pilothouse.typed.quantity import Quantity
from pilothouse.typed.scalars import JSON_TYPES
from pilothouse.typed.shape import Shape, UnsupportedType

_SIZES = {"string": "Length", "array": "Items", "object": "Properties"}
_RULES = "x-kubernetes-validations"
_COMPARISONS = {"ge": ">=", "gt": ">", "le": "<=", "lt": "<"}
_EXACT = 2**53  # The API server holds a limit as a float, which is exact up to here.
# CEL has no `round`. Adding this number to a float and subtracting it again rounds the float.
_ROUNDER = 1.5 * 2**52


@dataclass(frozen=True, eq=False)
class ServerLimits:
    """Schema keywords that only the API server checks, so the class can read any stored value."""

    keywords: Object


def with_annotations(shape: Shape, marks: Iterable[object]) -> Shape:
    schema, columns = dict(shape.schema), list(shape.columns)
    for mark in _flattened(marks):
        if isinstance(mark, Column):
            columns.append(_column(mark, schema))
        elif isinstance(mark, Rule):
            _add_rule(schema, mark)
        elif isinstance(mark, ListMap):
            add_list_map(schema, shape.item, mark)
        elif isinstance(mark, ServerLimits):
            schema |= mark.keywords
        elif isinstance(mark, annotated_types.BaseMetadata) and not isinstance(mark, Strict):
            _add_constraints(schema, mark)
        elif hasattr(mark, "__get_pydantic_core_schema__") or getattr(mark, "func", None):
            raise UnsupportedType(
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


def _add_rule(schema: Object, rule: Rule) -> None:
    entry = {"rule": rule.expression} | ({"message": rule.message} if rule.message else {})
    schema[_RULES] = [*schema.get(_RULES, ()), entry]


def _add_constraints(schema: Object, mark: object) -> None:
    names = getattr(mark, "__dict__", None) or getattr(mark, "__slots__", ())
    given = {name: value for name in names if (value := getattr(mark, name)) is not None}
    is_number = schema.get("type") in ("integer", "number")
    is_quantity = schema.get("pattern") == PATTERN
    size = None if "format" in schema else _SIZES.get(schema.get("type", ""))
    for name, value in given.items():
        if name in _COMPARISONS and is_number:
            _add_bound(schema, name, value)
        elif name in _COMPARISONS and is_quantity:
            _add_quantity_bound(schema, name, value)
        elif name == "multiple_of" and is_number:
            _add_factor(schema, value)
        elif name in ("min_length", "max_length") and size:
            schema[name[:3] + size] = value
        elif name == "pattern" and size == "Length" and isinstance(value, str):
            schema["pattern"] = value
        else:
            raise UnsupportedType(f"a CRD has no `{name}` for this type; use a Rule")


def _is_whole(limit: float) -> bool:
    """Return whether the API server applies this limit correctly. Other limits need a CEL rule.

    To check a number with no decimal point, the server casts the limit to an int64. So `minimum:
    0.5` accepts 0, and `multipleOf: 0.1` refuses 1.
    """
    return abs(limit) <= _EXACT and limit == int(limit)


def _add_bound(schema: Object, name: str, limit: float) -> None:
    keyword = "minimum" if name[0] == "g" else "maximum"
    if abs(limit) <= _EXACT:
        schema[keyword] = limit
    if _is_whole(limit):
        if name[1] == "t":
            schema[f"exclusive{keyword.title()}"] = True
    elif math.isfinite(limit):
        literal = limit if isinstance(limit, int) and abs(limit) < 2**63 else float(limit)
        comparison = f"{_COMPARISONS[name]} {literal}"
        _add_rule(schema, Rule(f"self {comparison}", f"must be {comparison}"))


def _add_quantity_bound(schema: Object, name: str, given: Quantity | str | int) -> None:
    try:
        limit = Quantity(given)
    except (TypeError, ValueError):
        raise UnsupportedType(f'its `{name}` must be a quantity, such as "1Gi" or 2') from None
    comparison = _COMPARISONS[name]
    # `string` is needed because the field may hold a whole number, which `quantity` does not take.
    rule = f"quantity(string(self)).compareTo(quantity('{limit}')) {comparison} 0"
    _add_rule(schema, Rule(rule, f"must be {comparison} {limit}"))


def _add_factor(schema: Object, factor: float) -> None:
    if _is_whole(factor) or schema["type"] == "integer":
        schema["multipleOf"] = factor
        return
    # Like pydantic, the rule allows a difference of 1e-9 from the nearest multiple.
    step = float(factor)
    nearest = f"(self / {step} + {_ROUNDER} - {_ROUNDER}) * {step}"
    rule = f"int(({nearest} - self) * 1e9) == 0"
    _add_rule(schema, Rule(rule, f"must be a multiple of {factor}"))


def _column(column: Column, schema: Object) -> tuple[Column, str, str]:
    """Return the column with its JSONPath suffix and its type."""
    if {"type", "status"} <= schema.get("items", {}).get("properties", {}).keys():
        return column, f'[?(@.type=="{column.name}")].status', "string"
    if schema.get("format") == "date-time":
        return column, "", "date"
    is_scalar = schema.get("type") in JSON_TYPES.values()
    return column, "", schema["type"] if is_scalar else "string"
