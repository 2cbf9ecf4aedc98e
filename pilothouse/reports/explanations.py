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
    }
