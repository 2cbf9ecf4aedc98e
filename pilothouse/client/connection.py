"""What all clients of one cluster share, and what sets one caller's client apart."""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass

from pilothouse.cache.shared import SharedCache
from pilothouse.client.event_history import EventHistory
from pilothouse.client.journal import Journal
from pilothouse.client.seen import SeenObjects
from pilothouse.client.written import Written
from pilothouse.kube.api import Api
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.errors import ClientRevoked
from pilothouse.kube.kind import Key, Kind


class Connection:
    def __init__(self, config: ClusterConfig, namespaces: Sequence[str] = ()) -> None:
        self.api = Api(config)
        self.namespaces = list(dict.fromkeys(namespaces))  # those watched; none means all
        self.cache = SharedCache()
        self.events = EventHistory()


@dataclass
class Caller:
    field_manager: str
    journal: Journal | None = None
    # Set for a webhook's client, which reads past the cache and cannot write.
    admission: bool = False
    # Set for a client outside any manager, which has a connection to itself.
    standalone: bool = False
    # Asked at each call, because a blocked event loop would deliver a notice too late.
    may_act: Callable[[], bool] = lambda: True
    revoked_because: str | None = None
    # Whether a change to this child is sure to cause another run.
    follows: Callable[[Kind, Key], bool] = lambda kind, key: False
    on_write: Callable[[Written], None] = lambda written: None
    seen: SeenObjects | None = None

    def revoke(self, reason: str) -> None:
        """Make every later call fail. The first reason given is the one that they report."""
        self.revoked_because = self.revoked_because or reason

    def writing(self, target: Key) -> AbstractAsyncContextManager[None]:
        """Entered for the length of each write. It may first wait for a pause to end."""
        return nullcontext()

    def check(self) -> None:
        """Raise `ClientRevoked` if the caller may no longer act."""
        if not self.may_act():
            self.revoke("this manager is no longer the leader")
        if self.revoked_because is not None:
            raise ClientRevoked(f"This client was revoked: {self.revoked_because}")


# The run under way. Through it, a revocation also reaches the run's clients for other clusters.
current_caller: ContextVar[Caller | None] = ContextVar("caller", default=None)
