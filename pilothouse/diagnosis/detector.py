"""The base classes of detectors, and what a detector may read.

To add a detector, subclass `Detector` and list it in `DETECTORS`, in diagnosis.py.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change
from pilothouse.client.client import Client
from pilothouse.client.connection import Caller, Connection
from pilothouse.client.written import Written
from pilothouse.controller.activity import Activity
from pilothouse.controller.causes import Cause
from pilothouse.controller.queue import Work
from pilothouse.controller.run import ObjectRef, Run
from pilothouse.diagnosis.clock import Clock
from pilothouse.diagnosis.thresholds import LASTING, QUICK
from pilothouse.handlers.crashes import Crashes
from pilothouse.kube.errors import ApiError, Forbidden
from pilothouse.kube.kind import Key, Kind, group_kind
from pilothouse.reports.findings import Finding, FindingCode, ObjectGroup, finding
from pilothouse.reports.grouping import group_by
from pilothouse.reports.health import DEFAULT_PROGRESS_DEADLINE
from pilothouse.reports.records import AdmissionRecord, Identity
from pilothouse.reports.wording import named
from pilothouse.webhook.port import WebhookPort

Poll = Callable[[bool], Awaitable[float | None]]

MAX_TRACKED = 5000  # The most objects that one table of a detector may hold.
# The seconds to wait after a forbidden poll. Each refusal adds a line to the audit log.
_AFTER_FORBIDDEN = 60


@dataclass(frozen=True)
class DiagnosisContext:
    """The parts of a manager that detectors may read."""

    operator: str
    connection: Connection
    clock: Clock
    controllers: dict[str, Activity] = field(default_factory=dict)
    observed: set[Informer] = field(default_factory=set)
    index_crashes: Crashes = field(default_factory=Crashes)
    classes: Sequence[Kind] = ()  # The kinds whose CRDs are generated from Python classes.
    webhook_port: WebhookPort | None = None
    revision: str = ""  # The version of the operator's code.
    progress_deadline: float = DEFAULT_PROGRESS_DEADLINE  # For controllers that set none.

    def kind_of(self, ref: ObjectRef) -> Kind:
        return self.controllers[ref.controller].registration.kind

    def deadline_of(self, controller: str) -> float:
        """Return a controller's progress deadline in seconds. Pass "" for an observed object."""
        activity = self.controllers.get(controller)
        return (activity and activity.registration.progress_deadline) or self.progress_deadline

    def object_of(self, ref: ObjectRef) -> tuple[Kind, Key]:
        return self.kind_of(ref), ref.key

    def name(self, *refs: ObjectRef) -> str:
        """Return `Widget prod/blue`, or `Widget prod/blue and 2 more`."""
        distinct = dict.fromkeys((group_kind(self.kind_of(ref)), ref.key) for ref in refs)
        return named(self.kind_of(refs[0]), [key for _, key in distinct])

    def groups(self, refs: Iterable[ObjectRef]) -> list[ObjectGroup]:
        """Return the objects by controller, for `with_groups`."""
        return [
            ObjectGroup(
                controller=name,
                api_version=self.kind_of(own[0]).api_version,
                kind=self.kind_of(own[0]).kind,
                objects=[each.key for each in own],
            )
            for name, own in group_by(refs, lambda ref: ref.controller).items()
        ]

    def controllers_among(self, names: Iterable[str]) -> list[str]:
        """Return the names that are controllers. The subscriber for `--observe` is not one."""
        return sorted(self.controllers.keys() & names)

    def is_ours(self, field_manager: str | None) -> bool:
        return (field_manager or "").startswith(f"{self.operator}/")

    def own_writer(self, stamp: tuple[str, str] | None) -> str | None:
        """Return the field manager of our controller that made this change, or None."""
        made = (each for each in self.controllers.values() if stamp and each.made(stamp))
        return next((each.field_manager for each in made), None)

    def is_observed_write(self, informer: Informer, change: Change) -> bool:
        """Return whether another operator made this change to an object of an observed kind."""
        # Leases and Events exist to be rewritten.
        if informer not in self.observed or informer.kind.kind in ("Lease", "Event"):
            return False
        is_ours = self.own_writer(change.stamp) or self.is_ours(change.writer)
        return change.is_one_write and not is_ours


class Detector:
    """Reports the findings of one code. Override `findings`, and the hooks that gather evidence.

    Hooks run on the event loop, so they must be quick. Keep evidence in a `FairTable`, which is
    bounded and shares its room among controllers. Never put a field's value in a finding. A hook
    that raises becomes a `detector-failing` finding, and delays nothing.
    """

    code: ClassVar[FindingCode]
    # Any other codes that the detector reports.
    other_codes: ClassVar[tuple[FindingCode, ...]] = ()
    # Findings of these codes are left out for the objects that this detector reports.
    hides: ClassVar[tuple[FindingCode, ...]] = ()
    # Whether the detector also reports while the manager is not the leader.
    on_standby: ClassVar[bool] = False

    # Set this while the detector cannot check, so that its findings do not resolve.
    is_unchecked = False

    def __init__(self, context: DiagnosisContext) -> None:
        self.context, self.clock = context, context.clock

    def findings(self) -> Iterable[Finding]:
        """Return every finding that holds now. This is called about once a second."""
        raise NotImplementedError

    def explains(self, controller: str, kind: str, key: Key) -> bool:
        """Return whether `hides` applies to an object that one of this detector's findings names.

        `controller` is empty if the finding that would be hidden names no controller.
        """
        return True

    def changed(self, informer: Informer, change: Change) -> None:
        """Called when any watched object has changed."""

    def triggered(self, ref: ObjectRef, cause: Cause, change: Change) -> None:
        """Called when a change is about to be queued for one of a controller's objects."""

    def wrote(self, run: Run, written: Written) -> None:
        """Called when the API server has accepted one of a run's writes."""

    def wrote_for(self, ref: ObjectRef, written: Written) -> None:
        """Called after each accepted write, even from a daemon or a task that outlives its run."""

    def ran(self, run: Run, pending: Work | None) -> None:
        """Called when a run has ended. `pending` has the causes that arrived meanwhile."""

    def state_changed(self, ref: ObjectRef) -> None:
        """Called when an object's failures, or whether a kopf handler matches it, have changed."""

    def forget(self, ref: ObjectRef) -> None:
        """Called when a controller's object has been deleted, or has left its selector."""

    def admitted(self, record: AdmissionRecord) -> None:
        """Called when one of the operator's webhooks has answered."""

    def reported(self, findings: Sequence[Finding]) -> None:
        """Called with the findings of all detectors, each time that they are gathered."""

    async def poll(self, is_leader: bool) -> float | None:
        """Read what no watch delivers. Return the seconds until the next call, or None to stop."""
        return None

    def polls(self) -> Sequence[Poll]:
        """Return the polling functions. Each works like `poll`, and runs in its own task."""
        return [self.poll]

    async def catch_up(self, is_leader: bool) -> None:
        """Do at once what the polls would eventually do. They may be running at the same time."""
        await self.poll(is_leader)

    def finding_about(
        self,
        refs: Sequence[ObjectRef],
        cause: Iterable[object],
        *,
        message: str,
        fix: str,
        since: float,
        severity: Literal["warning", "error"] = "warning",
        paths: Sequence[str] = (),
        related: Sequence[Identity] = (),
        snippet: str = "",
        is_writer: bool = False,
        topic: str = "",
    ) -> Finding:
        """Return a finding about one controller's objects.

        `is_writer` lists the controller among the finding's writers. A kopf controller may replace
        `fix` with its own text, which is looked up by `topic` or else by the finding's code.
        """
        name = refs[0].controller
        return finding(
            self.code,
            severity,
            [name, *cause],
            message=message,
            fix=self.context.controllers[name].fixes.get(topic or self.code, fix),
            since=since,
            controllers=[name],
            kind=self.context.kind_of(refs[0]),
            objects=[each.key for each in refs],
            paths=paths,
            writers=[f"{self.context.operator}/{name}"] if is_writer else [],
            related=related,
            snippet=snippet,
        )


class PollingDetector(Detector):
    """A detector whose findings come from reading the cluster every 10 s. Override `check`."""

    def __init__(self, context: DiagnosisContext) -> None:
        super().__init__(context)
        self.client = Client(context.connection, Caller(context.operator))
        self.found: Sequence[Finding] = ()
        self.is_unchecked = True

    async def check(self) -> Iterable[Finding]:
        """Read the cluster, and return the findings. Their `since` is filled in afterwards."""
        raise NotImplementedError

    def check_failed(self, error: ApiError | None) -> None:
        """Called when no check was possible. `error` is None if this manager is not the leader."""
        self.found, self.is_unchecked = (), True

    def findings(self) -> Iterable[Finding]:
        return self.found

    async def poll(self, is_leader: bool) -> float | None:
        if not is_leader:
            self.check_failed(None)
            return QUICK
        since = {each["key"]: each["since"] for each in self.found}
        try:
            found = await self.check()
        except ApiError as error:
            self.check_failed(error)
            return _AFTER_FORBIDDEN if isinstance(error, Forbidden) else LASTING
        now = self.clock.now()
        self.found = [each | {"since": since.get(each["key"], now)} for each in found]
        self.is_unchecked = False
        return LASTING
