"""The problems that a manager has found, and the cluster's webhooks, as plain JSON."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Literal, Protocol, TypeAlias, TypedDict

from pilothouse.reports.records import MAX_PATHS, Identity
from pilothouse.reports.text import clip, clip_middle

MAX_FINDINGS_ALIKE = 20  # The most findings that one controller reports for one code.
MAX_OBJECTS = 1_000  # The most objects that one finding lists.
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
    "degraded",
    "growing-children",
]


class Finding(TypedDict):
    """One cause of a problem, however many objects it affects."""

    key: str  # Every manager of the operator gives the same cause the same key.
    code: FindingCode
    severity: Literal["warning", "error"]
    controllers: list[str]
    webhook: str  # The webhook path that it is about, if this manager serves that path.
    api_version: str  # This and `kind` describe `objects`.
    kind: str
    objects: list[tuple[str, str]]  # Namespaces and names. The message describes the first.
    count: int  # The number of affected objects, including those that `objects` leaves out.
    paths: list[str]
    writers: list[str]
    pauses: list[int]  # The ids of the pauses that hold its objects.
    since: float
    message: str
    fix: str
    snippet: str  # Text to show as code, such as a stack or an RBAC rule to add.
    related: list[Identity]  # Other objects that the finding names, such as children.
    is_summary: bool  # It replaces the findings that exceed MAX_FINDINGS_ALIKE.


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
    ours: bool  # The entry calls this operator.
    flags: list[WebhookFlag]


class ClusterWebhooks(TypedDict):
    # The state is "unknown" before the first listing, and on a standby.
    state: Literal["unknown", "listed", "forbidden", "failing"]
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
    """Build a finding, cutting its text and lists to their limits.

    `cause` identifies the finding within its code, and must not change while the finding is open.
    """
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
