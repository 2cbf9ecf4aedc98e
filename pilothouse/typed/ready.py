"""Defines the fields that `ready_condition=True` writes, for the schema of a generated CRD."""

from typing import Annotated

from pilothouse.typed.markers import Column
from pilothouse.typed.model import Condition, Model
from pilothouse.typed.resource import Resource


class _Status(Model):
    conditions: Annotated[list[Condition], Column("Ready")] = []
    observed_generation: int | None = None


class ReadyFields(Resource, api_version="example.com/v1"):
    status: _Status = _Status()
