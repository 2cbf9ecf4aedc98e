"""All of one manager's detectors: it hands them what happens, and gathers what they find."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, get_args

from pilothouse.cache.store import Change
from pilothouse.client.written import Written
from pilothouse.controller.causes import Cause
from pilothouse.controller.queue import Work
from pilothouse.controller.run import Run, Subject
from pilothouse.diagnosis.blocked_loop import LoopWatchdog
from pilothouse.diagnosis.conversions import FailingConversions
from pilothouse.diagnosis.crashes import FailingMappers, crashed
from pilothouse.diagnosis.crd_drift import CrdDrift
from pilothouse.diagnosis.detector import Detector, DiagnosisContext
from pilothouse.diagnosis.failing import Failing
from pilothouse.diagnosis.field_fight import FieldFights
from pilothouse.diagnosis.foreign_fixes import adapt
from pilothouse.diagnosis.hot_loop import HotLoops
from pilothouse.diagnosis.limits import within_limits
from pilothouse.diagnosis.lost_write import LostWrites
from pilothouse.diagnosis.not_converging import NotConverging
from pilothouse.diagnosis.observed_loops import ObservedHotLoops, ObservedRecreateLoops
from pilothouse.diagnosis.orphaned_finalizer import OrphanedFinalizers
from pilothouse.diagnosis.recreate_loop import RecreateLoops
from pilothouse.diagnosis.saturated_queue import SaturatedQueues
from pilothouse.diagnosis.shared_child import SharedChildren
from pilothouse.diagnosis.slow_reconcile import SlowRuns
from pilothouse.diagnosis.spinning import Spinning
from pilothouse.diagnosis.stuck_deletion import StuckDeletions
from pilothouse.diagnosis.watch_failing import FailingWatches
from pilothouse.diagnosis.webhook_drift import WebhookDrift
from pilothouse.handlers.crashes import Callback, Crashes, Role
from pilothouse.registry.webhooks import WebhookPath
from pilothouse.reports.findings import Finding, FindingCode
from pilothouse.reports.records import Record

DETECTORS: tuple[type[Detector], ...] = (
    CrdDrift,
    Failing,
    FailingConversions,
    FailingMappers,
    FailingWatches,
    FieldFights,
    HotLoops,
    LostWrites,
    OrphanedFinalizers,
    RecreateLoops,
    SaturatedQueues,
    SharedChildren,
    SlowRuns,
    Spinning,
    StuckDeletions,
)
OF_OBSERVED_KINDS: tuple[type[Detector], ...] = (
    NotConverging,
    ObservedHotLoops,
    ObservedRecreateLoops,
)

_HOOKS = ("changed", "triggered", "wrote", "ran", "forget", "admitted", "slows")
_CHECKS = {code: Callback(Role.DETECTOR, f"check for {code}") for code in get_args(FindingCode)}
_AFTER_A_CRASH = 10  # seconds until a detector polls again


class Report(NamedTuple):
    findings: list[Finding]
    unchecked: list[FindingCode]  # there may be findings of these codes that it does not have


class Diagnosis:
    def __init__(
        self,
        context: DiagnosisContext,
        webhook_paths: Sequence[WebhookPath],
        is_leader: Callable[[], bool],
        detectors: Sequence[type[Detector]] = DETECTORS,
    ) -> None:
        self.watchdog = LoopWatchdog(context)
        self.drift = WebhookDrift(context, webhook_paths)
        self._detectors = [self.watchdog, self.drift, *(each(context) for each in detectors)]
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

    def triggered(self, subject: Subject, cause: Cause, change: Change) -> None:
        self._tell("triggered", subject, cause, change)

    def wrote(self, run: Run, written: Written) -> None:
        self._tell("wrote", run, written)

    def ran(self, run: Run, pending: Work | None) -> None:
        self._tell("ran", run, pending)

    def forget(self, subject: Subject) -> None:
        self._tell("forget", subject)

    def pace(self, subject: Subject) -> float:
        return self._context.thresholds.loop_pace if self._tell("slows", subject) else 0

    def recorded(self, record: Record) -> None:
        if record["type"] == "admission":
            self._tell("admitted", record)

    def _tell(self, hook: str, *arguments: object) -> bool:
        """Returns whether any detector answered yes."""
        answer = False
        for code, listener in self._listeners[hook]:
            try:
                answer = listener(*arguments) or answer
            except Exception as error:
                self._crashes.note(_CHECKS[code], error)
        return answer

    async def poll(self) -> None:
        await asyncio.gather(*map(self._keep_polling, self._detectors))

    async def _keep_polling(self, detector: Detector) -> None:
        wait: float | None = 0
        while wait is not None:
            await asyncio.sleep(wait)
            try:
                wait = await detector.poll(self._is_leader())
            except Exception as error:
                self._crashes.note(_CHECKS[detector.code], error)
                wait = _AFTER_A_CRASH

    def report(self) -> Report:
        found: list[Finding] = []
        hidden: set[tuple[str, ...]] = set()
        for detector in self._detectors:
            if detector.on_standby or self._is_leader():
                with self._crashes.guard(_CHECKS[detector.code]):
                    found += (own := list(detector.findings()))
                    for one in own:
                        adapt(one, self._context)
                        for code in detector.hides:
                            hidden.update((code, *each) for each in _all_named(one))
        found = [each for each in found if not _is_hidden(each, hidden)]
        kept = within_limits([*found, *crashed(self._crashes)])
        unchecked = {code for code, each in _CHECKS.items() if each in self._crashes.current()}
        unchecked |= {each.code for each in self._detectors if each.is_blind}
        if any(each.hold for each in self._context.controllers.values()):
            unchecked |= _CHECKS.keys()  # with no runs, as in a stop, trouble only seems to end
        return Report(kept, sorted(unchecked))


def _all_named(finding: Finding) -> Iterator[tuple[str, str, str, str]]:
    """Each object that it names, with each of its controllers and with "" for no controller."""
    for controller in (*finding["controllers"], ""):
        yield from ((controller, finding["kind"], *key) for key in finding["objects"])
        for each in finding["related"]:
            yield controller, each["kind"], each["namespace"], each["name"]


def _is_hidden(finding: Finding, hidden: set[tuple[str, ...]]) -> bool:
    """Whether other findings explain all of its objects. Another controller's findings do not."""
    code, kind, controllers = finding["code"], finding["kind"], finding["controllers"] or [""]
    return bool(finding["objects"]) and all(
        any((code, controller, kind, *key) in hidden for controller in controllers)
        for key in finding["objects"]
    )
