"""A controller's live state. The controller writes it. Status, metrics and diagnosis read it."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from cachetools import FIFOCache, LRUCache

from pilothouse.controller.canary import Canary
from pilothouse.controller.causes import Cause
from pilothouse.controller.clean_up import CleanUp
from pilothouse.controller.gate import WriteGate
from pilothouse.controller.queue import Queue, wall_time
from pilothouse.controller.run import Run
from pilothouse.controller.sources import Sources
from pilothouse.controller.streaks import FailureStreak
from pilothouse.handlers.watch import Filter
from pilothouse.kube.kind import Key, Kind
from pilothouse.registry.registrations import ControllerRegistration
from pilothouse.reports.pauses import PauseScope
from pilothouse.reports.records import Outcome


class BlockReason(Enum):
    STARTING = "Starting"
    PREPARING = "Preparing the cluster"
    STANDBY = "Standing by"
    PEER = "kopf yields to a peer"
    PAUSES_UNKNOWN = "Waiting to read the pauses from the database"
    STOPPING = "The manager is stopping"


class Blocker(NamedTuple):
    """Why the manager lets no run start."""

    reason: BlockReason
    detail: str = ""  # A more exact message, if there is one.
    cancels_runs: bool = False  # The runs under way must be cut short too.

    def __str__(self) -> str:
        return self.detail or self.reason.value


class Dropped(NamedTuple):
    """A change that a filter dropped."""

    at: float
    cause: Cause
    by: Filter


@dataclass
class Activity:
    """The state of a native or kopf controller. Scraped and observed controllers have no runs."""

    registration: ControllerRegistration
    field_manager: str
    queue: Queue
    sources: Sources
    canary: Canary | None = None
    blocker: Blocker | None = field(default=Blocker(BlockReason.STARTING))
    pauses: list[PauseScope] = field(default_factory=list)
    runs: dict[Key, Run] = field(default_factory=dict)
    streaks: dict[Key, FailureStreak] = field(default_factory=dict)
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    # How many seconds each of the latest good runs took.
    durations: deque[float] = field(default_factory=lambda: deque(maxlen=200))
    # The uid and resource version of the latest changes that finished runs made.
    own_changes: FIFOCache[tuple[str, str], None] = field(default_factory=lambda: FIFOCache(8192))
    # The uid and resource version of the latest writes that may have changed something, including
    # those of daemons and background tasks. Each write is noted as soon as it is answered.
    possible_changes: FIFOCache[tuple[str, str], None] = field(
        default_factory=lambda: FIFOCache(4096)
    )
    # Each object's last dropped change. A run of the object removes its entry.
    dropped: LRUCache[tuple[Kind, Key], Dropped] = field(default_factory=lambda: LRUCache(5000))

    # The keys found at the start that have yet to finish a run.
    awaiting_first_run: set[Key] = field(default_factory=set)
    panics: int = 0
    # Fixes to suggest in place of those that name the native API, by a finding's code.
    fixes: Mapping[str, str] = field(default_factory=dict)
    # Whether one of kopf's handlers matches the object. It is None until kopf has looked at it.
    handles: Callable[[Key], bool | None] = lambda key: True
    # kopf controllers set this function, because only some handlers can hold up a deletion.
    read_clean_up: Callable[[Key], CleanUp] | None = None
    # The objects whose latest change is still on its way through kopf's own queue.
    unseen_keys: Callable[[], Iterable[Key]] = tuple

    def __post_init__(self) -> None:
        self.gate = WriteGate(self._may_be_paused, self.runs.__contains__)

    def _may_be_paused(self, key: Key) -> bool:
        is_unknown = self.blocker is not None and self.blocker.reason is BlockReason.PAUSES_UNKNOWN
        return is_unknown or bool(self.pauses_on(key))

    def pauses_on(self, key: Key) -> list[PauseScope]:
        found = [pause for pause in self.pauses if pause.covers(*key)]
        if found and self.canary and self.canary.is_finishing(key):
            return [pause for pause in found if not pause.is_canary]
        return found

    def made(self, stamp: tuple[str, str]) -> bool:
        """Return whether one of our runs made the change with this uid and resource version."""
        return stamp in self.own_changes or any(
            stamp in run.journal.changes for run in self.runs.values()
        )

    def will_run(self, key: Key) -> bool:
        """Return whether a run of the object is under way, due or scheduled."""
        return self.queue.is_busy(key) or key in self.queue.timers

    def clean_up(self, key: Key) -> CleanUp:
        """Return what the controller has yet to do for an object that is being deleted."""
        if self.read_clean_up:
            return self.read_clean_up(key)
        return CleanUp(streaks=[self.streaks[key]] if key in self.streaks else [])

    def next_run_at(self, key: Key) -> float | None:
        return wall_time(self.queue.timers.get(key))
