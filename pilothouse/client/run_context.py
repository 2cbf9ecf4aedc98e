"""Defines `RunContext`: the client, journal and revocation of one run.

Python reconcilers, playbooks and kopf handlers all act through it.
"""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Protocol, Self

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.store import Change
from pilothouse.client.client import Client
from pilothouse.client.connection import Caller, Connection, PendingWrite, current_caller
from pilothouse.client.journal import Journal
from pilothouse.client.session import Session
from pilothouse.kube.kind import Key, Kind, Object
from pilothouse.masking.masks import RunMasks
from pilothouse.masking.secrets import remember
from pilothouse.reports.records import Origin


class OwnerMapper(Protocol):
    """Maps a child object to the objects of a controller that own it."""

    def owners(self, entry: CachedObject) -> Iterable[Key]: ...

    def matters(self, change: Change) -> bool:
        """Whether this change to a child should trigger a run of its owners."""


@dataclass(kw_only=True)
class RunContext(Caller):
    connection: Connection
    journal: Journal
    masks: RunMasks = field(default_factory=RunMasks)
    watch: Callable[[Kind, OwnerMapper], None]  # Makes the controller watch a kind of children.
    # Holds a write while a pause covers it.
    gate: Callable[["RunContext", Key], AbstractAsyncContextManager[None]]
    before_write: Callable[["RunContext", Connection, PendingWrite], Awaitable[None]] | None = None
    origin: Origin = "start"
    leading_since: float | None = None  # When the run's manager began to lead.
    # After the end, tasks and threads that the run started may still use its client.
    has_ended: bool = False
    withdrawn_because: str = ""
    # The seconds from this run's success to the next run. The run may change it.
    period: float | None = None

    @classmethod
    def current(cls) -> Self | None:
        """Return the context of the run that the calling task or thread belongs to, if any."""
        caller = current_caller.get()
        return caller if isinstance(caller, cls) else None

    def withdraw(self, reason: str) -> None:
        """Revoke the run so that it starts over later. However it then ends, that is no failure."""
        self.withdrawn_because = self.withdrawn_because or reason
        self.revoke(reason)

    async def prepare_write(self, connection: Connection, write: PendingWrite) -> None:
        if self.before_write:
            await self.before_write(self, connection, write)

    def writing(self, target: Key) -> AbstractAsyncContextManager[None]:
        return self.gate(self, target)

    @property
    def client(self) -> Client:
        return Client(self.connection, self)

    @property
    def session(self) -> Session:
        return Session(self.connection, self)

    def note_read(self, obj: Object, entry: CachedObject | None = None) -> None:
        """Note an object that the run got without its client, to mask it and to compare writes.

        If the object came from a cache, passing its `entry` saves encoding it again.
        """
        with self.masks.in_use():
            remember(obj)
        self.note_seen(obj, entry)


def current_run() -> dict[str, str] | None:
    """Return the controller, namespace and name of the current run, for log formatters."""
    run = RunContext.current()
    return run.journal.run if run else None
