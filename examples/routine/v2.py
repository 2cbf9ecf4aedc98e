"""A second version, which groups the fields, and its conversion."""

from typing import Annotated

from pydantic import Field

from pilothouse import Column, Model, Resource

from .api import Image, Minutes, Routine, RoutineSpec, RoutineStatus


class Schedule(Model):
    every_minutes: Annotated[Minutes, Column("Every")]
    suspended: bool = False


class Task(Model):
    image: Image
    command: list[str] = []
    timeout_minutes: Minutes | None = None


class SpecV2(Model):
    schedule: Schedule
    task: Task
    keep: Annotated[int, Field(ge=0)] = 3


class RoutineV2(Resource, api_version="tasks.example.com/v2", kind="Routine"):
    """Runs a container again and again, and never twice at once."""

    spec: SpecV2
    status: RoutineStatus = RoutineStatus()


def to_v1(routine: RoutineV2) -> Routine:
    schedule, task = routine.spec.schedule, routine.spec.task
    spec = RoutineSpec(
        every_minutes=schedule.every_minutes,
        suspended=schedule.suspended,
        image=task.image,
        command=task.command,
        timeout_minutes=task.timeout_minutes,
        keep=routine.spec.keep,
    )
    return Routine(spec=spec, status=routine.status)


def to_v2(routine: Routine) -> RoutineV2:
    old = routine.spec
    spec = SpecV2(
        schedule=Schedule(every_minutes=old.every_minutes, suspended=old.suspended),
        task=Task(image=old.image, command=old.command, timeout_minutes=old.timeout_minutes),
        keep=old.keep,
    )
    return RoutineV2(spec=spec, status=routine.status)
