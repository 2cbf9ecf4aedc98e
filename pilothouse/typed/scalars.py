"""The shapes of the types that hold no others."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from typing import Any

from pydantic import AwareDatetime

from pilothouse.typed.shape import Reader, Shape

ANYTHING = {"x-kubernetes-preserve-unknown-fields": True}
JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}
_DATE = r"\d{4}-\d\d-\d\d"
_MOMENT = _DATE + r"T([01]\d|2[0-3]):\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)"


def whole(value: Any) -> Any:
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
SCALARS: dict[object, Shape] = {
    str: Shape({"type": "string"}, empty=str),
    int: Shape({"type": "integer", "format": "int64"}, whole, int),
    float: Shape({"type": "number"}, empty=float),
    bool: Shape({"type": "boolean"}, empty=bool),
    datetime: _MOMENTS,
    AwareDatetime: _MOMENTS,
    date: Shape({"type": "string", "format": "date"}, _parsed(date.fromisoformat, _DATE)),
    Any: Shape({**ANYTHING, "nullable": True}),
}
