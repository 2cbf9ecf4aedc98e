"""The kind. Its CRD is made from these classes."""

from datetime import datetime
from typing import Annotated

from pydantic import Field

from pilothouse import Column, Model, Resource, Rule

Minutes = Annotated[int, Field(ge=1, le=7 * 24 * 60)]
Image = Annotated[str, Field(max_length=300), Rule("!self.endsWith(':latest')", "pin a version")]


class RoutineSpec(Model):
    every_minutes: Annotated[Minutes, Column("Every")]
    """From the start of one Job to the start of the next."""
    image: Image
    command: list[str] = []
    timeout_minutes: Minutes | None = None
    suspended: bool = False
    keep: Annotated[int, Field(ge=0)] = 3
    """How many finished Jobs to keep."""


class RoutineStatus(Model):
    started: Annotated[int, Column("Started")] = 0
    running: Annotated[int, Column("Running")] = 0
    last_start: Annotated[datetime | None, Column("Last start")] = None


class Routine(Resource, api_version="tasks.example.com/v1", short_names=["rt"]):
    """Runs a container again and again, and never twice at once."""

    spec: RoutineSpec
    status: RoutineStatus = RoutineStatus()
