"""All of one manager's detectors."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple, get_args

from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change
from pilothouse.client.client import Client
from pilothouse.client.connection import Caller, Connection
from pilothouse.controller.activity import Activity
from pilothouse.diagnosis.blocked_loop import LoopWatchdog
from pilothouse.diagnosis.cluster_webhooks import UNKNOWN, WebhookSurvey, unlisted
from pilothouse.diagnosis.crashes import crashed
from pilothouse.diagnosis.failing import Failing
from pilothouse.diagnosis.field_fight import FieldFights
from pilothouse.diagnosis.hot_loop import HotLoops
from pilothouse.diagnosis.pacer import GuardedPacer
from pilothouse.diagnosis.slow_reconcile import slow_runs
from pilothouse.diagnosis.stuck_deletion import StuckDeletions
from pilothouse.diagnosis.thresholds import Thresholds
from pilothouse.diagnosis.watch_failing import failing_watches
from pilothouse.diagnosis.webhook_drift import WebhookDrift
from pilothouse.handlers.crashes import Callback, Crashes, Role
from pilothouse.kube.errors import ApiError, Forbidden
from pilothouse.kube.kind import Kind
from pilothouse.registry.repeats import group_by
from pilothouse.registry.webhooks import WebhookPath
from pilothouse.reports.findings import MAX_FINDINGS, MAX_OBJECTS_IN_ALL, Finding, FindingCode
from pilothouse.webhook.port import WebhookPort

_Detector = tuple[FindingCode, Callable[[], Iterable[Finding]]]

_FORBIDDEN_SLOWER = 6  # each refusal is a line in the cluster's audit log


_DETECTORS = {code: Callback(Role.DETECTOR, f"check for {code}") for code in get_args(FindingCode)}


class Report(NamedTuple):
    findings: list[Finding]
    unchecked: list[FindingCode]  # there may be findings of these codes that it does not have


class Diagnosis:
    def __init__(
        self,
        operator: str,
        connection: Connection,
        webhook_paths: Sequence[WebhookPath],
        webhook_port: WebhookPort | None,
        is_leader: Callable[[], bool],
        thresholds: Thresholds,
    ) -> None:
        self.cluster_webhooks = UNKNOWN
        self._operator, self._connection = operator, connection
        self._is_leader, self._thresholds = is_leader, thresholds
        self._activities: dict[str, Activity] = {}
        self._crashes = Crashes()
        self._admitted_kinds = {each.kind for path in webhook_paths for each in path.handlers}
        self._fights = FieldFights(operator, thresholds, self._own_writer)
        self._deletions = StuckDeletions(operator, self._activities, thresholds)
        self._survey = WebhookSurvey(Client(connection, Caller(operator)), webhook_port, thresholds)
        self._drift = WebhookDrift(
            operator, connection.api.config, webhook_paths, webhook_port, thresholds
        )
        self._drifted: list[Finding] = []
        self._drift_unknown = True
        self.watchdog = LoopWatchdog(self._activities, thresholds)
        self._on_any_replica: list[_Detector] = [
            ("slow-reconcile", self.watchdog.findings),
            ("watch-failing", partial(failing_watches, connection, thresholds)),
            ("webhook-drift", self._drift.expiry),
        ]
        self._on_the_leader: list[_Detector] = [
            ("webhook-drift", lambda: self._drifted),
            ("field-fight", self._fights.findings),
            ("stuck-deletion", self._deletions.findings),
        ]
        connection.cache.observer = self._observe

    def pacer(self, controller: str, kind: Kind) -> GuardedPacer:
        return GuardedPacer(
            HotLoops(self._operator, controller, kind, self._thresholds),
            partial(self._crashes.guard, _DETECTORS["hot-loop"]),
        )

    def follow(self, activity: Activity, pacer: GuardedPacer) -> None:
        name = activity.registration.name
        self._activities[name] = activity
        self._on_the_leader += [
            ("hot-loop", partial(pacer.loops.findings, activity.queue.is_busy)),
            ("failing", Failing(activity, self._thresholds).findings),
            ("slow-reconcile", partial(slow_runs, activity, self._thresholds)),
            ("mapper-failing", partial(crashed, activity.sources.crashes, name)),
        ]

    def report(self) -> Report:
        found: list[Finding] = []
        for code, detect in self._on_any_replica + self._on_the_leader * self._is_leader():
            with self._crashes.guard(_DETECTORS[code]):
                found += detect()
        found += crashed(self._crashes)
        kept, left_off = _within_limits(found)
        unchecked = {code for code, each in _DETECTORS.items() if each in self._crashes.current()}
        unchecked |= {each["code"] for each in left_off}
        if self._drift_unknown:
            unchecked.add("webhook-drift")
        return Report(kept, sorted(unchecked))

    def _observe(self, informer: Informer, change: Change) -> None:
        with self._crashes.guard(_DETECTORS["stuck-deletion"]):
            self._deletions.observe(informer, change)
        if self._is_leader():
            with self._crashes.guard(_DETECTORS["field-fight"]):
                self._fights.observe(informer, change)

    def _own_writer(self, stamp: tuple[str, str]) -> str | None:
        activities = self._activities.values()
        return next((each.field_manager for each in activities if each.made(stamp)), None)

    async def survey_webhooks(self) -> None:
        while True:
            wait = self._thresholds.webhook_poll
            try:
                if self._is_leader():
                    await self._survey_once()
                else:
                    self.cluster_webhooks, self._drifted, wait = UNKNOWN, [], min(wait, 1)
                    self._drift_unknown = True
            except ApiError as error:
                # With no drift to lose sight of, a certificate's finding may still resolve.
                if self.cluster_webhooks["state"] != "forbidden":
                    self._drift_unknown = bool(self._drifted) or not isinstance(error, Forbidden)
                self.cluster_webhooks, self._drifted = unlisted(error), []
                wait *= _FORBIDDEN_SLOWER if isinstance(error, Forbidden) else 1
            except Exception as error:
                # Anyone's configuration is read here, and no oddity in one may stop the operator.
                self._crashes.note(_DETECTORS["webhook-drift"], error)
            await asyncio.sleep(wait)

    async def _survey_once(self) -> None:
        entries = await self._survey.entries()
        ours = self._drift.ours(entries)
        since = {each["key"]: each["since"] for each in self._drifted}
        plurals = await self._connection.api.discovery.plurals(self._admitted_kinds)
        self._drifted = list(self._drift.compare(ours, plurals))
        for each in self._drifted:
            each["since"] = since.get(each["key"], each["since"])
        self._drift_unknown = False
        self.cluster_webhooks = await self._survey.report(entries, lambda entry: entry in ours)


def _within_limits(found: list[Finding]) -> tuple[list[Finding], list[Finding]]:
    """Those to report, errors first, and the rest. Each code keeps those with the most objects."""
    by_code = group_by(sorted(found, key=lambda f: -f["count"]), lambda f: f["code"])
    ranked = [(rank, each) for alike in by_code.values() for rank, each in enumerate(alike)]
    in_order = [each for _, each in sorted(ranked, key=lambda pair: pair[0])]
    kept, room = in_order[:MAX_FINDINGS], MAX_OBJECTS_IN_ALL
    for each in sorted(kept, key=lambda f: f["count"]):
        each["objects"] = each["objects"][: max(room, 1)]
        room -= len(each["objects"])
    distinct = {each["key"]: each for each in kept}.values()
    return sorted(distinct, key=lambda f: (f["severity"], f["since"])), in_order[MAX_FINDINGS:]
