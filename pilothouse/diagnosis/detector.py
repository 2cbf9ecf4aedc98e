"""The shape that every detector has. To add one, subclass `Detector` and list it in `Diagnosis`."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change
from pilothouse.client.connection import Connection
from pilothouse.client.written import Written
from pilothouse.controller.activity import Activity
from pilothouse.controller.causes import Cause
from pilothouse.controller.queue import Work
from pilothouse.controller.run import Run, Subject
from pilothouse.diagnosis.thresholds import Thresholds
from pilothouse.handlers.crashes import Crashes
from pilothouse.kube.kind import Kind
from pilothouse.reports.findings import Finding, FindingCode
from pilothouse.reports.records import AdmissionRecord
from pilothouse.reports.wording import named
from pilothouse.webhook.port import WebhookPort

MOST_FOLLOWED = 5000  # objects, by any one table of a detector


@dataclass(frozen=True)
class DiagnosisContext:
    """What detectors may read."""

    operator: str
    connection: Connection
    thresholds: Thresholds
    controllers: dict[str, Activity] = field(default_factory=dict)
    observed: set[Informer] = field(default_factory=set)
    index_crashes: Crashes = field(default_factory=Crashes)
    classes: Sequence[Kind] = ()  # the kinds whose CRDs are made from classes
    webhook_port: WebhookPort | None = None

    def kind_of(self, subject: Subject) -> Kind:
        return self.controllers[subject.controller].registration.kind

    def name(self, subject: Subject) -> str:
        """`Widget prod/blue`."""
        return named(self.kind_of(subject), [subject.key])

    def slowing(self, controller: str) -> str:
        """What a finding about a loop says is done about it."""
        if self.controllers[controller].registration.runs_kopf:
            return "It is not slowed, as kopf sets its own pace."
        return "It is slowed to about one run a second."

    def is_ours(self, field_manager: str | None) -> bool:
        return (field_manager or "").startswith(f"{self.operator}/")


class Detector:
    """Override `findings`, and the hooks that gather its evidence.

    Hooks run on the event loop, so they must be quick. They keep digests and never values, in
    tables of bounded size. A table that controllers share is a `FairTable`. A hook that raises
    becomes a finding, and holds up nothing.
    """

    code: ClassVar[FindingCode]
    # Findings of these codes are left out for the objects that this one explains better.
    hides: ClassVar[tuple[FindingCode, ...]] = ()
    on_standby: ClassVar[bool] = False  # whether a manager that does not lead reports it too

    is_blind = False  # set while it cannot tell, so that its open findings do not resolve

    def __init__(self, context: DiagnosisContext) -> None:
        self.context, self.limits = context, context.thresholds

    def findings(self) -> Iterable[Finding]:
        """All that hold right now. It is asked about once a second."""
        raise NotImplementedError

    def changed(self, informer: Informer, change: Change) -> None:
        """Any watched object has changed."""

    def triggered(self, subject: Subject, cause: Cause, change: Change) -> None:
        """A change is about to be queued."""

    def wrote(self, run: Run, written: Written) -> None:
        """The API server has accepted one of a run's writes."""

    def ran(self, run: Run, pending: Work | None) -> None:
        """A run has ended. `pending` has the causes that arrived meanwhile."""

    def forget(self, subject: Subject) -> None:
        """A controller's object has been deleted, or has left its selector."""

    def admitted(self, record: AdmissionRecord) -> None:
        """One of the operator's webhooks has answered."""

    def slows(self, subject: Subject) -> bool:
        """Whether the object is to be held to about one run a second."""
        return False

    async def poll(self, is_leader: bool) -> float | None:
        """Ask the cluster for what no watch delivers. Returns the seconds until the next call."""
        return None
