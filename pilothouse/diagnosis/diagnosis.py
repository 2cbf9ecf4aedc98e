"""All of one manager's detectors."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from pilothouse.cache.change import Change
from pilothouse.cache.informer import Informer
from pilothouse.client.client import Client
from pilothouse.client.connection import Caller
from pilothouse.diagnosis.blocked_loop import LoopWatchdog
from pilothouse.diagnosis.cluster_webhooks import UNKNOWN, WebhookSurvey, unlisted
from pilothouse.diagnosis.failing import failing
from pilothouse.diagnosis.field_fight import FieldFights
from pilothouse.diagnosis.slow_reconcile import slow_runs
from pilothouse.diagnosis.stuck_deletion import StuckDeletions
from pilothouse.diagnosis.thresholds import Thresholds
from pilothouse.diagnosis.watch_failing import failing_watches
from pilothouse.diagnosis.webhook_drift import WebhookDrift
from pilothouse.kube.errors import ApiError, Forbidden, UnknownKind
from pilothouse.kube.kind import Kind, likely_plural
from pilothouse.registry.repeats import group_by
from pilothouse.reports.findings import MAX_FINDINGS, MAX_OBJECTS_IN_ALL, Finding

if TYPE_CHECKING:
    from pilothouse.runtime.runtime import Runtime

log = logging.getLogger("pilothouse.diagnosis")

_FORBIDDEN_SLOWER = 6  # each refusal is a line in the cluster's audit log


class Diagnosis:
    def __init__(self, runtime: "Runtime", thresholds: Thresholds) -> None:
        operator, controllers, connection = (
            runtime.operator,
            runtime.controllers,
            runtime.connection,
        )
        self.cluster_webhooks = UNKNOWN
        kinds = {name: each.registration.kind for name, each in controllers.items()}
        self.watchdog = LoopWatchdog(kinds, thresholds)
        self._runtime = runtime
        self._thresholds = thresholds
        self._fights = FieldFights(operator, thresholds, self._own_writer)
        self._deletions = StuckDeletions(operator, controllers, thresholds)
        self._survey = WebhookSurvey(Client(connection, Caller(operator)), thresholds)
        self._drift = WebhookDrift(
            operator, connection.api.config, runtime.webhook_paths, runtime.webhook_port, thresholds
        )
        self._drifted: list[Finding] = []
        connection.cache.observer = self._observe

    def findings(self) -> list[Finding]:
        """Errors first. Past the limit, every code keeps its widest findings."""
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
        runtime, thresholds = self._runtime, self._thresholds
        yield from self.watchdog.findings()
        yield from failing_watches(runtime.connection, thresholds)
        yield from self._drift.expiry()
        if not runtime.is_leader():
            return
        yield from self._drifted
        yield from self._fights.findings()
        yield from self._deletions.findings()
        for controller in runtime.controllers.values():
            yield from controller.loops.findings(controller.queue.is_busy)
            yield from failing(controller, thresholds)
            yield from slow_runs(controller, thresholds)

    def _observe(self, informer: Informer, change: Change) -> None:
        self._deletions.observe(informer, change)
        if self._runtime.is_leader():
            self._fights.observe(informer, change)

    def _own_writer(self, stamp: tuple[str, str]) -> str | None:
        controllers = self._runtime.controllers.values()
        return next((each.field_manager for each in controllers if each.made(stamp)), None)

    async def survey_webhooks(self) -> None:
        while True:
            wait = self._thresholds.webhook_poll
            try:
                if self._runtime.is_leader():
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
        self._drifted = list(self._drift.compare(ours, await self._plurals()))
        for each in self._drifted:
            each["since"] = since.get(each["key"], each["since"])
        self.cluster_webhooks = await self._survey.report(entries, lambda entry: entry in ours)

    async def _plurals(self) -> dict[Kind, str]:
        kinds = {
            handler.kind for served in self._runtime.webhook_paths for handler in served.handlers
        }
        plurals = {kind: likely_plural(kind) for kind in kinds}
        for kind in kinds:
            with suppress(UnknownKind):
                plurals[kind] = (await self._runtime.connection.api.discovery.resolve(kind)).plural
        return plurals
