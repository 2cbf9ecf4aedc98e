"""The events that a controller reports to diagnosis. Diagnosis cannot steer the controller."""

from typing import Protocol

from pilothouse.cache.store import Change
from pilothouse.client.written import Written
from pilothouse.controller.causes import Cause
from pilothouse.controller.queue import Work
from pilothouse.controller.run import ObjectRef, Run


class RunListener(Protocol):
    def triggered(self, ref: ObjectRef, cause: Cause, change: Change) -> None:
        """A change is about to be queued."""

    def wrote(self, run: Run, written: Written) -> None:
        """The API server has accepted one of a run's writes."""

    def wrote_for(self, ref: ObjectRef, written: Written) -> None:
        """The API server has accepted a write of a run, a daemon or a task that outlives a run."""

    def ran(self, run: Run, pending: Work | None) -> None:
        """A run has ended. `pending` has the causes that arrived while it ran."""

    def state_changed(self, ref: ObjectRef) -> None:
        """The object's failures, or whether a kopf handler matches it, have changed."""

    def forget(self, ref: ObjectRef) -> None:
        """The object has been deleted, or has left the selector."""
