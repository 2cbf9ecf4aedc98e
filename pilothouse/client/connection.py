"""Defines the state behind a client: the shared `Connection`, and each client's own `Caller`."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.informer import Informer
from pilothouse.cache.shared import SharedCache
from pilothouse.cache.watched_namespaces import WatchedNamespaces
from pilothouse.client.api_request import ApiRequest
from pilothouse.client.effects import metadata_of
from pilothouse.client.event_history import EventHistory
from pilothouse.client.journal import Journal
from pilothouse.client.kept_ready import KeptReady
from pilothouse.client.seen import SeenObjects
from pilothouse.client.written import Written
from pilothouse.kube.api import Api
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.errors import ClientRevoked
from pilothouse.kube.kind import Key, Kind, Object


class Connection:
    """The API access, cache and Event counts that all clients of one cluster share."""

    def __init__(self, config: ClusterConfig, namespaces: Sequence[str] = ()) -> None:
        self.api = Api(config)
        self.namespaces = WatchedNamespaces(namespaces)
        self.cache = SharedCache()
        self.events = EventHistory()


class PendingWrite(NamedTuple):
    """A write that is about to be sent."""

    request: ApiRequest
    known: Object | None  # The caller's copy of the object.
    may_wait: bool  # False if the sender would block an event loop while it waits.


@dataclass
class Caller:
    """Says whom a client acts for, whether it may still act, and where its writes are recorded."""

    field_manager: str
    journal: Journal | None = None
    # This is set for a webhook's client, which bypasses the cache and cannot write.
    admission: bool = False
    # This is set for a client outside any manager, which has its own connection.
    standalone: bool = False
    # This function is asked before each API call, because news of a lost Lease could come too late
    # if the event loop is blocked.
    may_act: Callable[[], bool] = lambda: True
    revoked_because: str | None = None
    # Says whether a change to a given child is sure to trigger another run.
    follows: Callable[[Kind, Key], bool] = lambda kind, key: False
    # Returns the watch that the controller's `owns` has for a kind, if there is one.
    child_informer: Callable[[Kind], Informer | None] = lambda kind: None
    kept_ready: KeptReady | None = None  # This is set for a run with `ready_condition=True`.
    # The uids of the objects that `get_or_create` has returned. This caller never prunes them.
    kept_uids: set[str] = field(default_factory=set)
    on_write: Callable[[Written], None] = lambda written: None
    seen: SeenObjects = field(default_factory=SeenObjects)

    def revoke(self, reason: str) -> None:
        """Make every later call fail. Their errors give the reason of the first revocation."""
        self.revoked_because = self.revoked_because or reason

    def note_seen(self, obj: object, entry: CachedObject | None = None) -> None:
        """Note an answer to a read, and forgive the run's earlier conflicts on that object.

        A run that reads the object again after a conflict may find nothing left to write.
        """
        self.seen.add(obj, entry)
        if self.journal and self.journal.refused and isinstance(obj, dict):
            metadata = metadata_of(obj)
            key = metadata.get("namespace", ""), metadata.get("name", "")
            self.journal.forgive_conflicts(str(obj.get("kind")), key)

    async def prepare_write(self, connection: Connection, write: PendingWrite) -> None:
        """Do what must come before a write. It may wait, or raise `ClientRevoked`."""
        return

    def writing(self, target: Key) -> AbstractAsyncContextManager[None]:
        """Return the context to hold during a write. Entering it may wait for a pause to end."""
        return nullcontext()

    def check(self) -> None:
        """Raise `ClientRevoked` if the caller may no longer act."""
        if not self.may_act():
            self.revoke("this manager is no longer the leader")
        if self.revoked_because is not None:
            raise ClientRevoked(f"This client was revoked: {self.revoked_because}")


# The caller of the current run. Clients for other clusters check it, so that revoking a run also
# stops their writes.
current_caller: ContextVar[Caller | None] = ContextVar("caller", default=None)
