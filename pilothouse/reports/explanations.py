"""The questions that the dashboard asks a leading manager about one object, and the replies."""

from collections.abc import Sequence
from typing import Literal, TypeAlias, TypedDict

from pilothouse.reports.health import HealthAnswer
from pilothouse.reports.records import Identity
from pilothouse.reports.text import clip

MAX_LISTED = 100  # The most children, or objects with one name, that a reply lists.

ObjectState: TypeAlias = Literal[
    "not-found",
    "namespace-not-watched",
    "not-selected",
    "filtered",
    "waiting",
    "offline",
    "paused",
    "queued",
    "running",
    "backing-off",
    "given-up",
    "scheduled",
    "idle",
    "owned",
    "not-owned",
]

# The states in which no change to the object can lead to a run.
UNRECONCILED_STATES = ("not-found", "not-owned", "not-selected", "namespace-not-watched")

HandlerState: TypeAlias = Literal[
    "running",
    "queued",
    "paused",
    "waiting",
    "backing-off",
    "given-up",
    "failed",
    "scheduled",
    "filtered",
    "shadowed",
    "exited",
    "idle",
    "unknown",
]
# `waiting` is a `TemporaryError`, and `unfinished` means that sub-handlers were still to finish.
CallOutcome: TypeAlias = Literal["ok", "failed", "waiting", "unfinished"]


class Question(TypedDict):
    """`explain` asks about an object of one kind.

    `locate` searches several kinds for the name, in every namespace.
    """

    type: Literal["explain", "locate"]
    kinds: list[tuple[str, str]]  # API version and kind
    namespace: str
    name: str
    # The asker may not see every operator, so the reply must name nothing of another operator.
    own_only: bool


class Owner(Identity):
    """The object that is reconciled when a child changes, and its state."""

    state: ObjectState
    message: str


class LastCall(TypedDict):
    at: float
    outcome: CallOutcome
    error: str
    is_run: bool  # `at` is the start of a run. Otherwise it is from kopf's record on the object.


class HandlerAnswer(TypedDict):
    """What kopf is doing with one handler for an object, or why it does not call it."""

    id: str
    type: str  # The decorator's name.
    parent: str | None  # For a sub-handler, the id of the handler that it belongs to.
    source: str
    filters: str
    state: HandlerState
    message: str
    next_at: float | None
    last_call: LastCall | None


class Handlers(TypedDict):
    uid: str  # The object's. History may have the runs of an earlier object with its name.
    noted_since: float  # Only history knows of the calls before this time.
    items: list[HandlerAnswer]


class Answer(TypedDict):
    """The state of an object in one controller."""

    controller: str
    state: ObjectState
    message: str
    fix: str
    since: float | None
    next_at: float | None
    paths: list[str]
    writer: str | None
    owner: Owner | None
    handlers: Handlers | None  # Only a kopf controller has them, for its own objects.


class Observation(TypedDict):
    """What an object of an observed kind reports about itself."""

    message: str
    converged: bool | None  # None if the object's status does not say.
    owner: Identity | None


class Reply(TypedDict):
    exists: bool | None  # None if the cluster could not be asked.
    answers: list[Answer]
    objects: list[Identity]  # The object's children. For `locate`, every object with the name.
    observation: Observation | None
    # One for each controller that reconciles the object, and one with no controller if the object
    # is observed or is someone's child.
    health: list[HealthAnswer]


def answer(
    controller: str,
    state: ObjectState,
    *sentences: str,
    fix: str = "",
    since: float | None = None,
    next_at: float | None = None,
    paths: Sequence[str] = (),
    writer: str | None = None,
    owner: Owner | None = None,
) -> Answer:
    return {
        "controller": controller,
        "state": state,
        "message": clip(" ".join(filter(None, sentences))),
        "fix": fix,
        "since": since,
        "next_at": next_at,
        "paths": list(paths),
        "writer": writer,
        "owner": owner,
        "handlers": None,
    }
