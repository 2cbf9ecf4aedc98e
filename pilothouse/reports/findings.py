"""What a manager finds wrong, and the cluster's webhooks as it sees them, as plain JSON."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Literal, Protocol, TypeAlias, TypedDict

from pilothouse.reports.records import MAX_PATHS, Identity
from pilothouse.reports.text import clip, clip_middle

MAX_FINDINGS_ALIKE = 20  # of one code, for one controller
MAX_OBJECTS = 1_000  # named by one finding
MAX_OBJECTS_IN_ALL = 3_000
MAX_RELATED = 20
MAX_CLUSTER_WEBHOOKS = 300

FindingCode: TypeAlias = Literal[
    "hot-loop",
    "field-fight",
    "failing",
    "stuck-deletion",
    "slow-reconcile",
    "watch-failing",
    "webhook-drift",
    "history-gap",
    "mapper-failing",
    "detector-failing",
    "lost-write",
    "shared-child",
    "recreate-loop",
    "spinning",
    "saturated-queue",
    "orphaned-finalizer",
    "not-converging",
    "conversion-failing",
    "crd-drift",
]


class Finding(TypedDict):
    """One cause, however many objects it touches."""

    key: str  # the same for the same cause, in any manager of the operator
    code: FindingCode
    severity: Literal["warning", "error"]
    controllers: list[str]
    webhook: str  # the path it concerns, if it is one that this manager serves
    api_version: str  # of `objects`
    kind: str
    objects: list[tuple[str, str]]  # namespace and name; the message speaks of the first
    count: int  # of objects, those left off included
    paths: list[str]
    writers: list[str]
    pauses: list[int]  # the ids of pauses that hold it
    since: float
    message: str
    fix: str
    snippet: str  # to show as code: a stack, or a rule to add
    related: list[Identity]  # other objects that it names, such as children
    is_summary: bool  # it stands for all findings that are over MAX_FINDINGS_ALIKE


class WebhookFlag(TypedDict):
    code: Literal["called-twice", "missing-service", "no-endpoints", "unchecked"]
    message: str


class ClusterWebhook(TypedDict):
    """One entry of a Mutating or ValidatingWebhookConfiguration, whoever owns it."""

    type: str  # mutating or validating
    configuration: str
    name: str
    endpoint: str  # a URL, or "service.namespace.svc:port/path"
    rules: list[str]  # such as "CREATE, UPDATE widgets.example.com/v1"
    failure_policy: str
    timeout: int
    ours: bool  # it calls this operator
    flags: list[WebhookFlag]


class ClusterWebhooks(TypedDict):
    state: Literal["unknown", "listed", "forbidden", "failing"]  # unknown: not yet, or a standby
    detail: str
    entries: list[ClusterWebhook]
    omitted: int


class AnyKind(Protocol):
    @property
    def api_version(self) -> str: ...
    @property
    def kind(self) -> str: ...


def finding(
    code: FindingCode,
    severity: Literal["warning", "error"],
    cause: Iterable[object],
    *,
    message: str,
    fix: str,
    since: float,
    controllers: Iterable[str] = (),
    kind: AnyKind | None = None,
    objects: Sequence[tuple[str, str]] = (),
    webhook: str = "",
    paths: Sequence[str] = (),
    writers: Iterable[str] = (),
    pauses: Iterable[int] = (),
    snippet: str = "",
    related: Sequence[Identity] = (),
) -> Finding:
    """`cause` identifies the finding within its code, and must not change while it is open."""
    key = hashlib.sha256(ascii([code, *map(str, cause)]).encode()).hexdigest()[:24]
    return {
        "key": key,
        "code": code,
        "severity": severity,
        "controllers": list(controllers),
        "webhook": webhook,
        "api_version": kind.api_version if kind else "",
        "kind": kind.kind if kind else "",
        "objects": list(objects[:MAX_OBJECTS]),
        "count": len(objects),
        "paths": list(paths[:MAX_PATHS]),
        "writers": list(writers),
        "pauses": list(pauses),
        "since": since,
        "message": clip(message),
        "fix": clip(fix),
        "snippet": clip_middle(snippet, 4000),
        "related": list(related[:MAX_RELATED]),
        "is_summary": False,
    }
