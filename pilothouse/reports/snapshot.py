"""A manager's registrations and live state at one moment, as plain JSON.

Times are seconds since the epoch. A list of object keys holds at most `MAX_KEYS` of them, and
another field has the full count.
"""

from typing import Literal, NotRequired, TypeAlias, TypedDict

from pilothouse.reports.findings import ClusterWebhooks, Finding, FindingCode
from pilothouse.reports.health import EventWatch, JudgedKind
from pilothouse.reports.records import Identity, Outcome, TriggerType
from pilothouse.reports.scrapes import ScrapeStatus

MAX_KEYS = 50

Severity: TypeAlias = Literal["info", "warning", "error"]
WebhookType: TypeAlias = Literal["mutating", "validating", "conversion"]


class SourceLine(TypedDict):
    file: str
    line: int
    code: str


class Claimant(SourceLine):
    """One of the `add_*` calls that a conflict is between."""

    name: str
    serving: bool
    called_from: SourceLine | None


class Conflict(TypedDict):
    """Registrations that clash, such as two controllers with one name."""

    code: str
    severity: Severity
    subject: str
    claimants: list[Claimant]
    message: str
    fix: str


class WatchedKind(TypedDict):
    """A kind that a controller is registered to watch, with its selectors."""

    relation: Literal["kind", "owns", "watches"]
    api_version: str
    kind: str
    labels: str
    fields: str
    metadata_only: bool


class KopfHandlerInfo(TypedDict):
    id: str
    type: str  # create, update, field, delete, resume, event, timer, daemon or index
    file: str
    line: int
    filters: str  # For example, "labels tier, when is_ready".


class ControllerInfo(TypedDict):
    """What is known of a controller from its registration, before it runs."""

    key: str  # Unique in the operator: the name, or "name#2" if it was refused for a name clash.
    name: str
    api_version: str
    kind: str
    source: str  # "file:line"
    handler: str
    watches: list[WatchedKind]
    workers: int
    timeout: float | None
    period: float | None
    state: Literal["waiting", "running", "offline", "refused"]
    detail: str
    when: str  # The name of the controller's `when` filter.
    mappers: list[str]  # The mapper, filter and namespace of each Watch.
    where: str  # The name of the controller's `where` function.
    # Empty unless kopf runs the controller. For kopf, `api_version` and `kind` may be empty until
    # discovery has resolved the kind.
    handlers: list[KopfHandlerInfo]


class ObjectKey(TypedDict):
    namespace: str
    name: str


class RunningKey(ObjectKey):
    started_at: float
    daemon: NotRequired[str]  # The handler's id, present only for a kopf daemon.


class WaitingKey(ObjectKey):
    next_at: float | None  # None if the run is due, and waits for a worker or a resume.
    reason: TriggerType
    source: Identity | None  # The child or watched object that `reason` is about, if it is one.
    attempt: int
    paused: bool


class FailingKey(ObjectKey):
    outcome: Outcome
    error: str
    failures: int
    since: float
    next_at: float | None


class HeldDeletion(ObjectKey):
    """A terminating object whose run a pause is holding back."""

    finalizers: list[str]


class HeldTask(ObjectKey):
    """A background task that a kopf handler started, and whose write a pause is blocking."""

    handler: str
    refused: bool  # The write could not wait for the resume, and raised an error in the task.


class SourceStatus(WatchedKind):
    """A kind that a controller is watching now. It may be one that a playbook wrote to."""

    namespaces: list[str]  # Empty if the watch covers the whole cluster.
    state: Literal["starting", "watching", "failing"]
    objects: int  # For an owned kind, this counts only the children of this controller's objects.


class ControllerStatus(ControllerInfo):
    queue_depth: int  # The number of keys that are due, including paused ones.
    paused_count: int
    running: list[RunningKey]
    waiting: list[WaitingKey]
    waiting_count: int
    failing: list[FailingKey]
    failing_count: int
    held_deletions: list[HeldDeletion]
    outcomes: dict[Outcome, int]  # Counted since this manager started.
    filtered: int  # The number of updates that the `when` filter rejected.
    sources: list[SourceStatus]
    catching_up: bool  # Some object that is not paused has not had its first run yet.
    empty_pauses: list[int]  # The ids of pauses that cover no existing object.
    daemon_count: int  # The number of kopf daemons that are running.
    held_tasks: list[HeldTask]


class HandlerInfo(TypedDict):
    """One admission or conversion handler of a webhook path."""

    name: str
    api_version: str
    kind: str
    operations: list[str]
    failure_policy: str
    source: str  # "file:line"
    subresource: str
    part: int | None  # None unless the API server calls the path in several parts.
    converts_to: str  # The API version that a conversion produces from `api_version`.


class WebhookInfo(TypedDict):
    path: str
    type: WebhookType
    handlers: list[HandlerInfo]  # In the order in which they run.


class RegistryInfo(TypedDict):
    controllers: list[ControllerInfo]
    webhooks: list[WebhookInfo]
    conflicts: list[Conflict]


class WatchStatus(TypedDict):
    api_version: str
    kind: str
    namespace: str
    labels: str
    state: Literal["starting", "watching", "failing"]
    detail: str
    objects: int
    last_heard_at: float | None
    controllers: list[str]
    fields: str
    metadata_only: bool
    bytes: int  # The size of the cached objects, as JSON.
    indexes: list[str]


class KindNames(TypedDict):
    """A kind's names, from the cluster's discovery API."""

    api_version: str
    kind: str
    plural: str
    aliases: list[str]  # The singular name and the short names.
    namespaced: bool


class RunnableStatus(TypedDict):
    name: str
    source: str
    leader_only: bool
    state: Literal["waiting", "running", "restarting", "finished", "stopped"]
    detail: str
    restarts: int


class LifespanStatus(TypedDict):
    name: str
    source: str
    state: Literal["waiting", "entering", "entered", "left"]


class CheckStatus(TypedDict):
    name: str
    source: str
    liveness: bool
    passing: bool | None  # None until the check has been called.
    detail: str


class IndexInfo(TypedDict):
    api_version: str
    kind: str
    name: str
    source: str


class ClusterStatus(TypedDict):
    server: str
    reachable: bool | None  # None until the first request has succeeded or failed.
    detail: str


class CertificateStatus(TypedDict):
    not_after: float
    # Why the certificate files on disk cannot be served. Empty if they are being served.
    error: str


class ObservedStatus(TypedDict):
    """One observed kind. If `kind` is empty, `detail` says why the pattern lacks some kinds."""

    asked: str
    api_version: str
    kind: str
    state: Literal["starting", "watching", "failing"]
    detail: str
    objects: int


class Snapshot(TypedDict):
    operator: str
    identity: str  # "<hostname>_<uuid>", which is new at each start.
    started_at: float
    taken_at: float
    leader: bool  # Always true without leader election.
    leader_elect: bool
    cluster: ClusterStatus
    certificate: CertificateStatus | None  # None if the operator has no webhooks.
    controllers: list[ControllerStatus]
    webhooks: list[WebhookInfo]
    conflicts: list[Conflict]
    watches: list[WatchStatus]
    runnables: list[RunnableStatus]
    lifespans: list[LifespanStatus]
    checks: list[CheckStatus]
    indexes: list[IndexInfo]
    gates: dict[str, bool]
    findings: list[Finding]
    # The manager could not check for these codes, so `findings` may lack them.
    unchecked: list[FindingCode]
    cluster_webhooks: ClusterWebhooks
    kinds: list[KindNames]  # The kinds that the manager has watched, read or written.
    revision: str  # The revision of the operator's code.
    leading_since: float | None
    reports_origins: bool  # False if the manager is of an older release, whose runs have no origin.
    registry_pending: bool  # kopf has not yet resolved the kinds that its handlers name.
    observed: list[ObservedStatus]
    scrapes: list[ScrapeStatus]  # Empty unless the manager is the leader.
    judged: list[JudgedKind]  # Empty unless the manager is the leader.
    event_watch: EventWatch
