"""All of one manager's detectors."""

import asyncio
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence

from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change
from pilothouse.client.client import Client
from pilothouse.client.connection import Caller, Connection
from pilothouse.controller.activity import Activity
from pilothouse.diagnosis.blocked_loop import LoopWatchdog
from pilothouse.diagnosis.cluster_webhooks import UNKNOWN, WebhookSurvey, unlisted
from pilothouse.diagnosis.failing import failing
from pilothouse.diagnosis.field_fight import FieldFights
from pilothouse.diagnosis.hot_loop import HotLoops
from pilothouse.diagnosis.slow_reconcile import slow_runs
from pilothouse.diagnosis.stuck_deletion import StuckDeletions
from pilothouse.diagnosis.thresholds import Thresholds
from pilothouse.diagnosis.watch_failing import failing_watches
from pilothouse.diagnosis.webhook_drift import WebhookDrift
from pilothouse.kube.errors import ApiError, Forbidden
from pilothouse.registry.repeats import group_by
from pilothouse.registry.webhooks import WebhookPath
from pilothouse.reports.findings import MAX_FINDINGS, MAX_OBJECTS_IN_ALL, Finding
from pilothouse.webhook.server import WebhookPort

log = logging.getLogger("pilothouse.diagnosis")

_FORBIDDEN_SLOWER = 6  # each refusal is a line in the cluster's audit log


class Diagnosis:
    def __init__(
        self,
        operator: str,
        connection: Connection,
        activities: Mapping[str, Activity],
        loops: Mapping[str, HotLoops],
        webhook_paths: Sequence[WebhookPath],
        webhook_port: WebhookPort | None,
        is_leader: Callable[[], bool],
        thresholds: Thresholds,
    ) -> None:
        """`activities` and `loops` are keyed by the controller's name."""
        self.cluster_webhooks = UNKNOWN
        kinds = {name: each.registration.kind for name, each in activities.items()}
        self.watchdog = LoopWatchdog(kinds, thresholds)
        self._connection, self._is_leader, self._thresholds = connection, is_leader, thresholds
        self._activities, self._loops = activities, loops
        self._admitted_kinds = {each.kind for path in webhook_paths for each in path.handlers}
        self._fights = FieldFights(operator, thresholds, self._own_writer)
        self._deletions = StuckDeletions(operator, activities, thresholds)
        self._survey = WebhookSurvey(Client(connection, Caller(operator)), thresholds)
        self._drift = WebhookDrift(
            operator, connection.api.config, webhook_paths, webhook_port, thresholds
        )
        self._drifted: list[Finding] = []
        connection.cache.observer = self._observe

    def findings(self) -> list[Finding]:
        """Errors first. Past the limit, each code keeps the findings with the most objects."""
        by_code = group_by(sorted(self._all(), key=lambda f: -f["count"]), lambda f: f["code"])
        ranked = [(rank, each) for found in by_code.values() for rank, each in enumerate(found)]
        kept = [each for _, each in sorted(ranked, key=lambda pair: pair[0])[:MAX_FINDINGS]]
        room = MAX_OBJECTS_IN_ALL
        for each in sorted(kept, key=lambda f: f["count"]):
            each["objects"] = each["objects"][: max(room, 1)]
            room -= len(each["objects"])
        return sorted(
            {f["key"]: f for f in kept}.values(), key=lambda f: (f["severity"], f["since"])
        )

    def _all(self) -> Iterator[Finding]:
        thresholds = self._thresholds
        yield from self.watchdog.findings()
        yield from failing_watches(self._connection, thresholds)
        yield from self._drift.expiry()
        if not self._is_leader():
            return
        yield from self._drifted
        yield from self._fights.findings()
        yield from self._deletions.findings()
        for name, activity in self._activities.items():
            yield from self._loops[name].findings(activity.queue.is_busy)
            yield from failing(activity, thresholds)
            yield from slow_runs(activity, thresholds)

    def _observe(self, informer: Informer, change: Change) -> None:
        self._deletions.observe(informer, change)
        if self._is_leader():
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
            except ApiError as error:
                self.cluster_webhooks = unlisted(error)
                if isinstance(error, Forbidden):
                    self._drifted, wait = [], wait * _FORBIDDEN_SLOWER
            except Exception:
                # Anyone's configuration is read here, and no oddity in one may stop the operator.
                log.exception("Could not look over the cluster's webhook configurations")
            await asyncio.sleep(wait)

    async def _survey_once(self) -> None:
        entries = await self._survey.entries()
        ours = self._drift.ours(entries)
        since = {each["key"]: each["since"] for each in self._drifted}
        plurals = await self._connection.api.discovery.plurals(self._admitted_kinds)
        self._drifted = list(self._drift.compare(ours, plurals))
        for each in self._drifted:
            each["since"] = since.get(each["key"], each["since"])
        self.cluster_webhooks = await self._survey.report(entries, lambda entry: entry in ours)
