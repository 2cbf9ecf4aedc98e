"""A manager's answer when someone asks for a reconcile."""

from typing import NamedTuple


class Queued(NamedTuple):
    objects: int | None  # how many were queued; None if the controller is not running yet
    detail: str = ""  # why none was


NO_RECONCILE_FOR_KOPF = (
    "kopf calls a handler only for a change or a timer. Edit the object instead."
)
