"""A manager's answer to a "Reconcile now" request."""

from typing import NamedTuple


class Queued(NamedTuple):
    objects: int | None  # How many were queued, or None if the controller is not running yet.
    detail: str = ""  # Why no object was queued.


NO_RECONCILE_FOR_KOPF = (
    "kopf calls a handler only for a change or a timer. Edit the object instead."
)
