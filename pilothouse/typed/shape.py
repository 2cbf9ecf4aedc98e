"""`Shape` pairs a type's CRD schema with a function that reads JSON as the API server does.

A reader never raises. It leaves an invalid value in a form that pydantic refuses, so that the error
names the field.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from pydantic import BaseModel

from pilothouse.kube.kind import Object
from pilothouse.typed.markers import Column

Reader: TypeAlias = Callable[[Any], Any]


class UnsupportedType(TypeError):
    """A CRD's schema cannot express this type, default or constraint."""


@dataclass(frozen=True)
class Shape:
    schema: Object
    read: Reader = lambda value: value
    # This makes the placeholder for a missing required value.
    empty: Callable[[], Any] = lambda: None
    # The printer columns, each with its relative JSONPath and its type.
    columns: tuple[tuple[Column, str, str], ...] = ()
    item: "Shape | None" = None  # The shape of the items of a list or a dict.
    # These two are set only for a model.
    model: type[BaseModel] | None = None
    fields: dict[str, "Shape"] = field(default_factory=dict)  # The keys are JSON names.

    def read_fields(self, data: Object) -> Object:
        """Read each field. Like the API server, drop a null from a field that is not nullable."""
        return {
            key: shape.read(value) if shape else value
            for key, value in data.items()
            if (shape := self.fields.get(key)) is None
            or value is not None
            or shape.schema.get("nullable")
        }
