"""The shapes of scalar types: strings, numbers, booleans, times and quantities."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from typing import Any

from pydantic import AwareDatetime

from pilothouse.kube.quantities import MAX_LENGTH, PATTERN
from pilothouse.typed.quantity import Quantity
from pilothouse.typed.shape import Reader, Shape

ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}
JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
_DATE = r"\d{4}-\d\d-\d\d"
_DATE_TIME = _DATE + r"T([01]\d|2[0-3]):\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)"


def as_integer(value: Any) -> Any:
    """Read an integer as the API server does, which accepts 1.0 and refuses more than 64 bits.

    A number that is too large is wrapped in a list, so that pydantic refuses it.
    """
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return [value] if type(value) is int and not -(2**63) <= value < 2**63 else value


def _parsed(parse: Callable[[str], date], pattern: str) -> Reader:
    def read(value: Any) -> Any:
        if isinstance(value, datetime) and value.tzinfo is None:
            # A time needs a zone, so return a string, which pydantic refuses.
            return value.isoformat()
        with suppress(ValueError):
            if isinstance(value, str) and re.fullmatch(pattern, value.upper(), re.ASCII):
                return parse(value.upper())
        return value

    return read


_DATE_TIME_SHAPE = Shape(
    {"type": "string", "format": "date-time"}, _parsed(datetime.fromisoformat, _DATE_TIME)
)
_QUANTITY_SCHEMA = {
    "anyOf": [{"type": "integer"}, {"type": "string"}],
    "pattern": PATTERN,
    "maxLength": MAX_LENGTH,
    "x-kubernetes-int-or-string": True,
}
SCALARS: dict[object, Shape] = {
    str: Shape({"type": "string"}, empty=str),
    int: Shape({"type": "integer", "format": "int64"}, as_integer, int),
    float: Shape({"type": "number"}, empty=float),
    bool: Shape({"type": "boolean"}, empty=bool),
    datetime: _DATE_TIME_SHAPE,
    AwareDatetime: _DATE_TIME_SHAPE,
    date: Shape({"type": "string", "format": "date"}, _parsed(date.fromisoformat, _DATE)),
    Quantity: Shape(_QUANTITY_SCHEMA, as_integer, lambda: Quantity(0)),
    Any: Shape({**ANYTHING, "nullable": True}),
}
