"""Defines `Problem`, which is the manager's internal form of a health `Reason`."""

from functools import lru_cache
from typing import NamedTuple, Self, get_args

from pilothouse.client.journal import identity
from pilothouse.diagnosis.thresholds import PATIENCE
from pilothouse.kube.kind import Key, Kind, group_kind
from pilothouse.reports.findings import FindingCode
from pilothouse.reports.health import WORST_FIRST, Health, Reason, ReasonCode
from pilothouse.reports.records import Identity
from pilothouse.reports.text import clip, object_key

# Problems with the same health are sorted in this order, which puts likely causes first.
_ORDER: tuple[str, ...] = (
    "deletion-blocked",
    "run-failed",
    "write-refused",
    *get_args(FindingCode),
    "child-missing",
    "child-changed",
    "child-degraded",
    "not-ready",
    "warning-event",
    "flapping",
    "not-observed",
    "waiting",
    "child-progressing",
)

# The API group, kind and key of an object. It is the same in every API version.
Address = tuple[tuple[str, str], Key]

_shared_group_kind = lru_cache(maxsize=512)(group_kind)


def address_of(kind: Kind, key: Key) -> Address:
    return _shared_group_kind(kind), key


class Named(NamedTuple):
    """An object's kind and key."""

    kind: Kind
    key: Key

    @classmethod
    def of(cls, named: Identity) -> Self:
        return cls(Kind(named["api_version"], named["kind"]), (named["namespace"], named["name"]))

    @property
    def address(self) -> Address:
        return address_of(self.kind, self.key)

    def as_identity(self) -> Identity:
        return identity(self.kind, *self.key)

    def __str__(self) -> str:
        return f"{self.kind.kind} {object_key(*self.key)}"


class Problem(NamedTuple):
    code: ReasonCode | FindingCode
    health: Health
    text: str  # If there is a `chain`, the text is about its last object.
    since: float  # It is 0 until the time is known.
    cause: str = ""  # Problems with the same code and cause are grouped into one finding.
    about: Named | None = None
    chain: tuple[Named, ...] = ()
    paths: tuple[str, ...] = ()
    run_at: float | None = None
    handler: str = ""  # The kopf handler that has failed, if kopf will not call it again.
    is_unanswered: bool = False  # The object's operator has not written its status since the edit.
    # Whether the progress deadline can turn the problem from progressing to degraded.
    can_expire: bool = True
    is_overdue: bool = False  # The progress deadline has turned the problem to degraded.
    patience: float = PATIENCE  # The seconds for which the problem must last to become a finding.

    @property
    def message(self) -> str:
        return f"{' → '.join(map(str, self.chain))}: {self.text}" if self.chain else self.text

    @property
    def rank(self) -> tuple[int, bool, int, int]:
        """A sort key that puts the worst problem first. Among equals, the likely cause is first."""
        health = WORST_FIRST.index(self.health)
        return health, self.is_overdue, _ORDER.index(self.code), -len(self.chain)

    def as_reason(self) -> Reason:
        return {
            "code": self.code,
            "health": self.health,
            "message": clip(self.message),
            "since": self.since,
            "object": self.about.as_identity() if self.about and self.about.key[1] else None,
            "chain": [each.as_identity() for each in self.chain],
            "paths": list(self.paths),
            "run_at": self.run_at,
        }


def sentence(text: str) -> str:
    """Return the text with a full stop, unless it has one."""
    return text if text.endswith((".", "!", "?")) else f"{text}."
