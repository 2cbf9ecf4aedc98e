"""The health of objects and its reasons, as plain JSON. Times are seconds since the epoch."""

from typing import Literal, TypeAlias, TypedDict

from pilothouse.reports.findings import FindingCode
from pilothouse.reports.records import Condition, Identity

Health: TypeAlias = Literal["degraded", "unknown", "terminating", "progressing", "healthy"]
WORST_FIRST: tuple[Health, ...] = ("degraded", "unknown", "terminating", "progressing", "healthy")

ReasonCode: TypeAlias = Literal[
    "not-ready",
    "not-observed",
    "waiting",
    "run-failed",
    "write-refused",
    "warning-event",
    "child-missing",
    "child-changed",
    "child-degraded",
    "child-progressing",
    "flapping",
    "deletion-blocked",
]

DEFAULT_PROGRESS_DEADLINE = 600.0  # In seconds.

MAX_WROTE = 20  # The most writes that a `LastEdit` lists.


class Reason(TypedDict):
    """One fact that keeps an object from being healthy."""

    code: ReasonCode | FindingCode  # An open finding about the object is a reason too.
    health: Health  # The health that this reason alone would give the object.
    message: str
    since: float
    object: Identity | None  # The child or the other object that the reason is about.
    chain: list[Identity]  # The objects from that child down to the cause. It may be empty.
    paths: list[str]
    run_at: float | None  # The `started_at` of the run that shows it.


class Wrote(Identity):
    """A change that a run made."""

    verb: str
    paths: list[str]
    changed: bool | None  # None if the write's effect cannot be proved.
    run_at: float  # The `started_at` of the run.


class LastEdit(TypedDict):
    """The latest change that someone else made to the object, other than to its status."""

    at: float
    writer: str | None
    paths: list[str]
    runs: int  # The number of runs that followed it.
    wrote: list[Wrote]  # What those runs changed, other than the object's own status.


class StoredFailure(TypedDict):
    """A refused write or a failure of a kopf handler, which no run may try again."""

    key: str  # It names the object that was written, or the handler.
    cause: str
    handlers: list[str]  # The ids of the kopf handlers whose success would make it good.
    reason: Reason


class RunFacts(TypedDict):
    """What an object's runs have done. The dashboard gives it back to the next leader."""

    revision: str  # The revision of the operator's code.
    last_edit: LastEdit | None
    unasked: list[Wrote]  # The latest changes to children that no edit asked for, newest first.
    # The children that should exist. One that is missing has the time at which it went.
    children: list[tuple[Identity, float | None]]
    failures: list[StoredFailure]


class HealthRecord(Identity):
    """The new health of one object.

    A record with an empty name ends a full round. Every object of that controller or observed kind
    that was last judged before its `at` is gone.
    """

    type: Literal["health"]
    controller: str  # Empty for an observed object.
    uid: str
    at: float
    health: Health | None  # None if the object is gone, or has left the controller's selector.
    reasons: list[Reason]  # The worst comes first.
    facts: RunFacts | None  # None if there are none, as for an observed object.


class Recalled(TypedDict):
    """The facts that an earlier leader reported about one object."""

    controller: str
    namespace: str
    name: str
    uid: str
    facts: RunFacts


class JudgedKind(TypedDict):
    """A controller's kind or an observed kind, whose objects the leader judges."""

    controller: str  # Empty for an observed kind.
    api_version: str
    kind: str
    since: float  # A health that was judged before this time is out of date.
    blind_because: str  # Why the health of all its objects is unknown. Empty if it is known.
    # Its objects by health, or None unless all have been judged. An object with several
    # controllers is counted under only one of them.
    counts: dict[Health, int] | None


class EventWatch(TypedDict):
    """The state of the watch of Warning Events. It is `off` if no object is judged."""

    state: Literal["off", "starting", "watching", "forbidden", "failing"]
    detail: str
    rule: str  # The RBAC rule to add, as YAML, if the state is `forbidden`.


class WarningEvent(TypedDict):
    object: Identity  # The object that the Event is about, which may be a child.
    reason: str
    message: str
    count: int
    source: str
    first_at: float
    last_at: float
    is_current: bool  # False if it is old, or if something has superseded it.


class ChildHealth(Identity):
    health: Health | None  # None if the child is gone.
    message: str  # Its worst reason, if it has one.
    is_watched: bool


class HealthAnswer(TypedDict):
    """The health of one object, judged at the moment when someone asked."""

    controller: str  # Empty for an object that is observed, or is only watched as a child.
    health: Health
    reasons: list[Reason]
    last_edit: LastEdit | None
    unasked: list[Wrote]
    conditions: list[Condition]
    events: list[WarningEvent]  # The newest comes first.
    children: list[ChildHealth]
    unchecked: list[str]  # One sentence for each thing that could not be checked.
