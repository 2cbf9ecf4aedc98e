"""`Shape`: a type's schema in a CRD, with a reader that takes JSON as the API server does.

A reader never refuses. What it cannot convert it leaves in a form that pydantic refuses, so that
the error names the field.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from pydantic import BaseModel

from pilothouse.kube.kind import Object
from pilothouse.typed.markers import Column

Reader: TypeAlias = Callable[[Any], Any]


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
