"""Runs a manager's detectors: it tells them what happens, and gathers their findings."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import starmap
from typing import NamedTuple, get_args

from pilothouse.cache.store import Change
from pilothouse.client.written import Written
from pilothouse.controller.causes import Cause
from pilothouse.controller.queue import Work
from pilothouse.controller.run import ObjectRef, Run
from pilothouse.diagnosis.blocked_loop import LoopWatchdog
from pilothouse.diagnosis.conversions import FailingConversions
from pilothouse.diagnosis.crashes import FailingMappers, crashed
from pilothouse.diagnosis.crd_drift import CrdDrift
from pilothouse.diagnosis.detector import Detector, DiagnosisContext, Poll
from pilothouse.diagnosis.events_forbidden import ForbiddenEvents
from pilothouse.diagnosis.failing import Failing
from pilothouse.diagnosis.field_fight import FieldFights
from pilothouse.diagnosis.limits import within_limits
from pilothouse.diagnosis.loops import HotLoops, ObservedHotLoops, Spinning
from pilothouse.diagnosis.lost_write import LostWrites
from pilothouse.diagnosis.orphaned_finalizer import OrphanedFinalizers
from pilothouse.diagnosis.recreate_loop import ObservedRecreateLoops, RecreateLoops
from pilothouse.diagnosis.saturated_queue import SaturatedQueues
from pilothouse.diagnosis.shared_child import SharedChildren
from pilothouse.diagnosis.slow_reconcile import SlowRuns
from pilothouse.diagnosis.stuck_deletion import StuckDeletions
from pilothouse.diagnosis.thresholds import LASTING
from pilothouse.diagnosis.watch_failing import FailingWatches
from pilothouse.diagnosis.webhook_drift import WebhookDrift
from pilothouse.handlers.crashes import Callback, Crashes, Role
from pilothouse.registry.webhooks import WebhookPath
from pilothouse.reports.findings import Finding, FindingCode, groups_of
from pilothouse.reports.records import Record

DETECTORS: tuple[type[Detector], ...] = (
    CrdDrift,
    Failing,
    FailingConversions,
    FailingMappers,
    FailingWatches,
    FieldFights,
    ForbiddenEvents,
    HotLoops,
    LostWrites,
    ObservedHotLoops,
    ObservedRecreateLoops,
    OrphanedFinalizers,
    RecreateLoops,
    SaturatedQueues,
    SharedChildren,
    SlowRuns,
    Spinning,
    StuckDeletions,
)

_HOOKS = (
    "changed",
    "triggered",
    "wrote",
    "wrote_for",
    "ran",
    "state_changed",
    "forget",
    "admitted",
    "reported",
)
_CHECKS = {code: Callback(Role.DETECTOR, f"check for {code}") for code in get_args(FindingCode)}


class Report(NamedTuple):
    findings: list[Finding]
    unchecked: list[FindingCode]  # Findings of these codes may be missing.


class Diagnosis:
    def __init__(
        self,
        context: DiagnosisContext,
        webhook_paths: Sequence[WebhookPath],
        is_leader: Callable[[], bool],
        detectors: Sequence[type[Detector]] = DETECTORS,
        also: Sequence[Detector] = (),
    ) -> None:
        """`also` holds extra detectors that another package has already constructed."""
        self.watchdog = LoopWatchdog(context, webhook_paths)
        self.drift = WebhookDrift(context, webhook_paths)
        self._detectors = [self.watchdog, self.drift, *(each(context) for each in detectors)]
        self._detectors += also
        self._context, self._is_leader = context, is_leader
        self._crashes = Crashes()
        self._listeners = {
            hook: [
                (each.code, getattr(each, hook))
                for each in self._detectors
                if getattr(type(each), hook) is not getattr(Detector, hook)
            ]
            for hook in _HOOKS
        }
        context.connection.cache.observer = partial(self._tell, "changed")

    def triggered(self, ref: ObjectRef, cause: Cause, change: Change) -> None:
        self._tell("triggered", ref, cause, change)

    def wrote(self, run: Run, written: Written) -> None:
        self._tell("wrote", run, written)

    def wrote_for(self, ref: ObjectRef, written: Written) -> None:
        self._tell("wrote_for", ref, written)

    def ran(self, run: Run, pending: Work | None) -> None:
        self._tell("ran", run, pending)

    def state_changed(self, ref: ObjectRef) -> None:
        self._tell("state_changed", ref)

    def forget(self, ref: ObjectRef) -> None:
        self._tell("forget", ref)

    def recorded(self, record: Record) -> None:
        if record["type"] == "admission":
            self._tell("admitted", record)

    def _tell(self, hook: str, *arguments: object) -> None:
        for code, listener in self._listeners[hook]:
            try:
                listener(*arguments)
            except Exception as error:
                self._crashes.note(_CHECKS[code], error)

    async def poll(self) -> None:
        polls = [(each, poll) for each in self._detectors for poll in each.polls()]
        await asyncio.gather(*starmap(self._keep_polling, polls))

    async def _keep_polling(self, detector: Detector, poll: Poll) -> None:
        while True:
            try:
                wait = await poll(self._is_leader())
            except Exception as error:
                self._crashes.note(_CHECKS[detector.code], error)
                wait = LASTING
            if wait is None:
                return
            await detector.clock.sleep(wait)

    async def fresh_findings(self) -> list[Finding]:
        """Return the findings without waiting for any poll. `pilothouse.testing` calls it."""
        self.report()  # An object's health depends on the other detectors' findings.
        await asyncio.gather(*(each.catch_up(self._is_leader()) for each in self._detectors))
        return self.report().findings

    def report(self) -> Report:
        found: list[Finding] = []
        hidden: set[tuple[str, ...]] = set()
        for detector in self._detectors:
            if detector.on_standby or self._is_leader():
                with self._crashes.guard(_CHECKS[detector.code]):
                    found += (own := list(detector.findings()))
                    hidden.update(_hidden_by(detector, own))
        found = [each for each in found if not _is_hidden(each, hidden)]
        kept = within_limits([*found, *crashed(self._crashes)])
        self._tell("reported", kept)
        unchecked = {code for code, each in _CHECKS.items() if each in self._crashes.current()}
        for detector in self._detectors:
            if detector.is_unchecked:
                unchecked |= {detector.code, *detector.other_codes}
        blockers = [each.blocker for each in self._context.controllers.values()]
        if blockers and all(blockers):
            # No controller is running, so the absence of a finding proves nothing.
            unchecked |= _CHECKS.keys()
        return Report(kept, sorted(unchecked))


def _hidden_by(detector: Detector, findings: list[Finding]) -> Iterator[tuple[str, ...]]:
    for code in detector.hides:
        for one in findings:
            for controller, kind, namespace, name in _all_named(one):
                if detector.explains(controller, kind, (namespace, name)):
                    yield code, controller, kind, namespace, name


def _all_named(finding: Finding) -> Iterator[tuple[str, str, str, str]]:
    """Yield each object that the finding names, once for each controller and once with none."""
    for group in groups_of(finding):
        for controller in (group["controller"], ""):
            yield from ((controller, group["kind"], *key) for key in group["objects"])
    for controller in (*finding["controllers"], ""):
        for each in finding["related"]:
            yield controller, each["kind"], each["namespace"], each["name"]


def _is_hidden(finding: Finding, hidden: set[tuple[str, ...]]) -> bool:
    """Return whether other findings of the same controller explain all of its objects."""
    code, kind, controllers = finding["code"], finding["kind"], finding["controllers"] or [""]
    return bool(finding["objects"]) and all(
        any((code, controller, kind, *key) in hidden for controller in controllers)
        for key in finding["objects"]
    )
