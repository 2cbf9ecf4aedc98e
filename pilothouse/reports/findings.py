"""The problems that a manager has found, and the cluster's webhooks, as plain JSON."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Literal, NotRequired, Protocol, TypeAlias, TypedDict

from pilothouse.reports.fair_table import fair_share
from pilothouse.reports.records import MAX_PATHS, Identity
from pilothouse.reports.text import clip, clip_middle

MAX_FINDINGS_ALIKE = 20  # The most findings that one controller reports for one code.
MAX_OBJECTS = 1_000  # The most objects that one finding lists.
MAX_OBJECTS_IN_ALL = 3_000
MAX_RELATED = 20
MAX_FINGERPRINTS = 100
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
    "events-forbidden",
]


class ObjectGroup(TypedDict):
    """Those of a finding's objects that have one controller and one kind."""

    controller: str  # Empty if no controller reconciles them.
    api_version: str
    kind: str
    objects: list[tuple[str, str]]


class Finding(TypedDict):
    """One cause of a problem, however many objects it affects."""

    key: str  # It stays the same while the cause lasts. See `fingerprints` for restarts.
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
    # All of its objects, if they differ in controller or kind. `objects` is then the first group's.
    groups: list[ObjectGroup]
    # Hashes of the facts that identify the cause. The next manager may give the cause another key,
    # and its finding is still the same one if the two share any of these.
    fingerprints: list[str]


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
    path: NotRequired[str]  # The path of the kopf handler that it calls.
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
    facts: Iterable[object] = (),
) -> Finding:
    """Build a finding, cutting its text and lists to their limits.

    `cause` identifies the finding within its code, and must not change while the finding is open.
    `facts` become its fingerprints.
    """
    return {
        "key": _digest([code, *map(str, cause)]),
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
        "groups": [],
        "fingerprints": [_digest(each) for each in dict.fromkeys(facts)][:MAX_FINGERPRINTS],
    }


def with_groups(found: Finding, groups: Sequence[ObjectGroup]) -> Finding:
    """Return the finding, about the objects of these groups. Its message describes the first."""
    first = groups[0]
    everything = {
        (each["api_version"].rpartition("/")[0], each["kind"], *key)
        for each in groups
        for key in each["objects"]
    }
    share = max(fair_share((len(each["objects"]) for each in groups), MAX_OBJECTS), 1)
    kept = [each | {"objects": each["objects"][:share]} for each in groups]
    return found | {
        "controllers": sorted({each["controller"] for each in groups} - {""}),
        "api_version": first["api_version"],
        "kind": first["kind"],
        "objects": kept[0]["objects"],
        "count": len(everything),
        "groups": kept if len(kept) > 1 else [],
    }


def groups_of(found: Finding) -> list[ObjectGroup]:
    """Return the finding's objects by controller and kind, whether or not it has `groups`."""
    if found["groups"] or not found["objects"]:
        return found["groups"]
    return [
        ObjectGroup(
            controller=name,
            api_version=found["api_version"],
            kind=found["kind"],
            objects=found["objects"],
        )
        for name in found["controllers"] or [""]
    ]


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:24]
