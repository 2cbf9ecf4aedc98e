"""What all clients of one cluster share, and what sets one caller's client apart."""

from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TypeAlias

from pilothouse.cache.change import Change
from pilothouse.cache.shared import SharedCache
from pilothouse.client.journal import Journal
from pilothouse.kube.api import Api
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.errors import ClientRevoked
from pilothouse.kube.kind import Key, Kind

AddWatch: TypeAlias = Callable[[Kind, Callable[[Change], Iterable[Key]]], None]


class Connection:
    def __init__(self, config: ClusterConfig) -> None:
        self.api = Api(config)
        self.cache = SharedCache()
        # The name and count of each Event posted lately, so that a repeat can add to it.
        self.events: OrderedDict[tuple[str, ...], tuple[str, int]] = OrderedDict()


@dataclass
class Caller:
    field_manager: str
    journal: Journal | None = None
    # A webhook must see the present, and may be called for a dry run.
    admission: bool = False
    # Set for a client outside any manager, which has a connection to itself.
    standalone: bool = False
    # Asked at each call rather than told: a blocked event loop delays timers, but not the clock.
    may_act: Callable[[], bool] = lambda: True
    revoked: str = ""
    add_watch: AddWatch | None = None  # of the controller whose run this is
    period: float | None = None  # from this run's success to the next; the run may change it

    def check(self) -> None:
        if not self.revoked and not self.may_act():
            self.revoked = "this manager is no longer the leader"
        if self.revoked:
            raise ClientRevoked(f"This client was revoked: {self.revoked}")


# Lets a revocation reach the clients of other clusters that a run uses.
current_caller: ContextVar[Caller | None] = ContextVar("caller", default=None)
