"""A manager's registry and live state at one moment, as plain JSON.

Times are seconds since the epoch. Lists of keys hold at most `MAX_KEYS`, beside a full count.
"""

from typing import Literal, NotRequired, TypeAlias, TypedDict

from pilothouse.reports.findings import ClusterWebhooks, Finding, FindingCode
from pilothouse.reports.records import Outcome, TriggerType
from pilothouse.reports.scrapes import ScrapeStatus

MAX_KEYS = 50

Severity: TypeAlias = Literal["info", "warning", "error"]
WebhookType: TypeAlias = Literal["mutating", "validating", "conversion"]


class SourceLine(TypedDict):
    file: str
    line: int
    code: str


class Claimant(SourceLine):
    """One `add_*` call."""

    name: str
    serving: bool
    called_from: SourceLine | None


class Conflict(TypedDict):
    code: str
    severity: Severity
    subject: str
    claimants: list[Claimant]
    message: str
    fix: str


class WatchedKind(TypedDict):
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
    filters: str  # such as "labels tier, when is_ready"


class ControllerInfo(TypedDict):
    """What is known of a controller from its registration, before it runs."""

    key: str  # unique in the operator: the name, or "name#2" for a refused claimant of it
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
    when: str  # the name of its filter
    mappers: list[str]  # each Watch's mapper, filter and namespace
    where: str  # the name of its selector in Python
    # Only for kopf. Until the cluster has named its kind, `api_version` and `kind` may be empty.
    handlers: list[KopfHandlerInfo]


class ObjectKey(TypedDict):
    namespace: str
    name: str


class RunningKey(ObjectKey):
    started_at: float
    daemon: NotRequired[str]  # its id, if it is one of kopf's


class WaitingKey(ObjectKey):
    next_at: float | None  # None when it is due, and waits for a worker or a resume
    reason: TriggerType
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
    """A task that a kopf handler has left behind, and whose write a pause has stopped."""

    handler: str
    refused: bool  # The write could not wait for the resume, and raised an error in the task.


class SourceStatus(WatchedKind):
    """A kind that a controller watches right now, whether registered or met by a playbook."""

    namespaces: list[str]  # empty for the whole cluster
    state: Literal["starting", "watching", "failing"]
    objects: int  # of an owned kind, only the children of this controller's objects


class ControllerStatus(ControllerInfo):
    queue_depth: int  # keys that are due, paused ones included
    paused_count: int
    running: list[RunningKey]
    waiting: list[WaitingKey]
    waiting_count: int
    failing: list[FailingKey]
    failing_count: int
    held_deletions: list[HeldDeletion]
    outcomes: dict[Outcome, int]  # since this manager started
    filtered: int  # updates that `when` turned away
    sources: list[SourceStatus]
    catching_up: bool  # some object that is not paused has yet to have a first run
    empty_pauses: list[int]  # the ids of pauses whose scope has no object
    daemon_count: int  # kopf's, that are running
    held_tasks: list[HeldTask]


class HandlerInfo(TypedDict):
    name: str
    api_version: str
    kind: str
    operations: list[str]
    failure_policy: str
    source: str  # "file:line"
    subresource: str
    part: int | None  # only if the API server calls the path in several parts
    converts_to: str  # a conversion's API version, from `api_version`


class WebhookInfo(TypedDict):
    path: str
    type: WebhookType
    handlers: list[HandlerInfo]  # in the order they run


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
    bytes: int  # of the objects, as the JSON that is kept
    indexes: list[str]


class KindNames(TypedDict):
    """What the cluster's discovery says of a kind."""

    api_version: str
    kind: str
    plural: str
    aliases: list[str]  # the singular, and short names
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
    passing: bool | None  # None until it has been called
    detail: str


class IndexInfo(TypedDict):
    api_version: str
    kind: str
    name: str
    source: str


class ClusterStatus(TypedDict):
    server: str
    reachable: bool | None  # None until the first answer or failure
    detail: str


class CertificateStatus(TypedDict):
    not_after: float
    error: str  # why the files on disk are not the pair being served, if they are not


class ObservedStatus(TypedDict):
    """One `--observe`. `api_version` and `kind` are empty until the cluster has named the kind."""

    asked: str
    api_version: str
    kind: str
    state: Literal["starting", "watching", "failing"]
    detail: str
    objects: int


class Snapshot(TypedDict):
    operator: str
    identity: str  # "<hostname>_<uuid>", new at each start
    started_at: float
    taken_at: float
    leader: bool  # always true without leader election
    leader_elect: bool
    cluster: ClusterStatus
    certificate: CertificateStatus | None  # None without webhooks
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
    unchecked: list[FindingCode]  # `findings` may lack some of these codes
    cluster_webhooks: ClusterWebhooks
    kinds: list[KindNames]  # those that it has watched, read or written
    revision: str  # of the operator's code
    leading_since: float | None
    registry_pending: bool  # kopf has yet to learn which kinds its handlers name
    observed: list[ObservedStatus]
    scrapes: list[ScrapeStatus]  # only a leader has any
