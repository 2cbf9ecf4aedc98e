"""The interface between the runtime and every kind of controller.

To add a kind, subclass `Controller` and add one line to `pilothouse/runtime/kinds.py`.
"""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, Protocol

from pilothouse.cache.informer import Informer
from pilothouse.client.connection import Connection
from pilothouse.controller.activity import Activity, Blocker
from pilothouse.controller.listener import RunListener
from pilothouse.controller.origins import WriteOrigins
from pilothouse.kube.kind import Key, Kind, Object
from pilothouse.reports.explanations import Answer, Observation
from pilothouse.reports.pauses import PauseScope
from pilothouse.reports.records import Sink
from pilothouse.reports.requests import Queued
from pilothouse.reports.snapshot import RunningKey, Snapshot

# Returns the `time.monotonic` by which to have stopped. A second request to stop makes it earlier.
Deadline = Callable[[], float]


@dataclass(frozen=True)
class ObjectLookup:
    """What the API server has just said about an object that someone asked to have explained."""

    kind: Kind
    key: Key
    exists: bool | None  # None if the API server could not be asked.
    obj: Object | None = None  # Only the object's metadata.
    error: str = ""
    unmatched_fields: frozenset[str] = frozenset()  # The field selectors in use that exclude it.
    own_only: bool = False  # If true, name no owner or finalizer of another operator.


class Explanation(NamedTuple):
    """One controller's part of the reply about an object."""

    answer: Answer | None = None
    observation: Observation | None = None
    is_own: bool = False  # The controller reconciles or observes this very object.


class Controller(Protocol):
    """Something that a manager runs and reports on. Every method runs on the manager's loop.

    A subclass must have a `name` and `add_status`. The other methods do nothing by default.
    """

    name: str
    supports_pause: ClassVar[bool] = False
    supports_reconcile_now: ClassVar[bool] = False

    async def start(self) -> None:
        """Do the controller's work, in a task that is cancelled after `stop` has returned.

        It may return early. If it raises, the manager stops with that error.
        """
        return

    def is_busy(self) -> bool:
        """Return whether a run is under way. No controller is stopped while any is busy."""
        return False

    async def stop(self, deadline: Deadline) -> None:
        """Cut the remaining work short. This is called once no run is left, or at the deadline."""
        return

    def add_status(self, snapshot: Snapshot) -> None:
        """Add the controller's live state to the manager's snapshot."""

    def explain(self, lookup: ObjectLookup) -> Explanation:
        """Say what the controller knows about an object. This must change nothing."""
        return Explanation()

    def set_blocker(self, blocker: Blocker | None) -> None:
        """Start no run while the manager gives a reason not to, such as standing by."""
        return

    def apply_pauses(self, pauses: Sequence[PauseScope]) -> dict[int, list[RunningKey]]:
        """Replace the controller's pauses. It is called only if `supports_pause` is true.

        Returns, by pause id, the covered work that is still under way.
        """
        return {}

    def reconcile_now(self, namespace: str, name: str) -> Queued:
        """Queue one object, a namespace or everything. It needs `supports_reconcile_now`."""
        return Queued(0)


@dataclass(frozen=True)
class ControllerContext:
    """What the runtime gives to every controller."""

    operator: str
    connection: Connection
    sink: Sink
    is_leader: Callable[[], bool]
    leading_since: Callable[[], float | None]
    has_canary: bool
    listener: RunListener
    prepared: asyncio.Event  # Set once the CRDs are applied and the lifespans are entered.
    add: Callable[[Controller], None]  # Adds a controller that was not known at the start.

    # Controllers fill in the following fields. Diagnosis, metrics and probes read them.
    activities: dict[str, Activity]
    observed: set[Informer]
    write_origins: WriteOrigins = field(default_factory=WriteOrigins)
    liveness_checks: dict[str, Callable[[], bool]] = field(default_factory=dict)
    startup_checks: list[Callable[[], bool]] = field(default_factory=list)
