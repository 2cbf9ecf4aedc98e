"""One running manager: it starts the parts in order, and stops them in reverse."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any

from pilothouse.client import http_libraries
from pilothouse.client.connection import Connection
from pilothouse.controller.logs import capture_logs
from pilothouse.controller.protocol import ControllerContext
from pilothouse.controller.status import canary_state
from pilothouse.diagnosis.detector import DiagnosisContext
from pilothouse.diagnosis.diagnosis import Diagnosis
from pilothouse.explain.replies import reply_to
from pilothouse.handlers.indexing import guarded_keys
from pilothouse.health.monitor import HealthMonitor
from pilothouse.kube.errors import ApiError
from pilothouse.registry.crds import classes_of
from pilothouse.registry.manager import Manager
from pilothouse.reports.canaries import CanaryAnswer, CanaryState
from pilothouse.reports.crashes import crash_log
from pilothouse.reports.explanations import Question, Reply
from pilothouse.reports.pauses import PauseScope
from pilothouse.reports.records import Record, Sink
from pilothouse.reports.snapshot import IndexInfo, RunningKey, Snapshot
from pilothouse.runtime.controllers import ControllerList
from pilothouse.runtime.election import Election
from pilothouse.runtime.health import liveness_checks, readiness_checks
from pilothouse.runtime.identity import ClusterIdentifier
from pilothouse.runtime.kinds import make_controllers
from pilothouse.runtime.metrics import Metrics
from pilothouse.runtime.options import Options
from pilothouse.runtime.probes import ProbeServer
from pilothouse.runtime.revision import Revision
from pilothouse.runtime.services import Services
from pilothouse.runtime.setup import ClusterSetup
from pilothouse.runtime.state import ManagerState
from pilothouse.runtime.tasks import spawn
from pilothouse.tracing import spans

_PING_EVERY = 10


class Runtime:
    """A manager's controllers, webhooks, election and probes, all on one event loop."""

    def __init__(self, manager: Manager, options: Options, sink: Sink, identity: str) -> None:
        self._registry = registry = manager.registry
        registry.closed = True
        self.operator = manager.name
        self.connection = connection = Connection(options.cluster, options.namespaces)
        self.identifier = ClusterIdentifier(options)
        self.revision = Revision(options)
        self.metrics_port: int | None = None
        self._options, self._identity = options, identity
        self._described = registry.describe(with_kopf=False)
        self._started_at = time.time()
        self._stop_by = float("inf")
        self._failure: BaseException | None = None

        self.election = None
        if options.leader_elect:
            namespace = options.lease_namespace or options.cluster.namespace
            self.election = Election(
                connection.api,
                namespace,
                self.operator,
                identity,
                options.lease_timings,
                self._apply_state,
            )
        self._services = services = Services(
            manager, options, connection, self._emit, self.is_leader
        )
        self.webhook_port = services.webhook_port
        self._state = ManagerState(
            connection.api.transport.status, services.lifespans, self.election, options.await_pauses
        )
        self._context = context = DiagnosisContext(
            self.operator,
            connection,
            options.clock,
            classes=classes_of(registry),
            webhook_port=self.webhook_port,
            revision=options.revision,
            progress_deadline=options.progress_deadline,
        )
        self._indexes: list[IndexInfo] = []
        for index in registry.planned_indexes():
            keys_of = guarded_keys(index.kind, index.name, index.keys, context.index_crashes)
            connection.cache.indexes.setdefault(index.kind, {})[index.name] = keys_of
            self._indexes.append(index.describe())
        self.health = HealthMonitor(context, self._leading_since)
        paths = registry.webhook_paths()
        self.diagnosis = Diagnosis(context, paths, self.is_leader, also=[self.health])
        self._sinks = [sink, self.diagnosis.recorded]

        self.controllers = ControllerList()
        self.activities = context.controllers
        self._controller_context = ControllerContext(
            self.operator,
            connection,
            self._emit,
            self.is_leader,
            self._leading_since,
            bool(options.canary),
            self.diagnosis,
            self._state.prepared,
            self.controllers.add,
            self.activities,
            context.observed,
        )
        for controller in make_controllers(registry, options, self._controller_context):
            self.controllers.add(controller)

    def is_leader(self) -> bool:
        return self.election is None or self.election.is_leader()

    def _leading_since(self) -> float | None:
        return self._state.leading_since if self.is_leader() else None

    async def run(self, on_listening: Callable[[], None], on_ready: Callable[[], None]) -> None:
        capture_logs()
        http_libraries.install()
        services = self._services
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.connection.api.transport.close)
            # Probes and webhooks need no cluster, cache or Lease, so they start first and end last.
            await self._serve_probes(stack)
            self._spawn(stack, services.lifespans.run())
            for check in services.checks:
                self._spawn(stack, check.run())
            if port := self.webhook_port:
                await port.start()
                stack.push_async_callback(port.server.stop)
                self._spawn(stack, port.certificates.keep_fresh())
            on_listening()

            self._spawn(stack, self._ping())
            namespaces, timings = self.connection.namespaces, self._options.watch_timings
            self._spawn(stack, namespaces.run(self.connection.api, timings))
            self._spawn(stack, self.identifier.run(self.connection.api))
            self._spawn(stack, self.revision.run(self.connection.api))
            self._spawn(stack, self.diagnosis.watchdog.run())
            setup = services.make_setup()
            stack.push_async_callback(setup.undo)
            self._spawn(stack, setup.keep_installed())
            if self.election:
                stack.push_async_callback(self.election.release)
            self._spawn(stack, self._operate(setup, on_ready))
            self._spawn(stack, self._start_controllers())
            stack.push_async_callback(services.stop_runnables)
            stack.push_async_callback(self.controllers.stop, lambda: self._stop_by)
            await self._state.stopping.wait()
        if self._failure is not None:
            raise self._failure

    def stop(self, grace: float) -> None:
        """Start no more runs, and give those under way this long. A later call may shorten it."""
        self._stop_by = min(self._stop_by, time.monotonic() + grace)
        self._state.stopping.set()
        self._apply_state()

    async def _operate(self, setup: ClusterSetup, on_ready: Callable[[], None]) -> None:
        """Prepare the cluster, and then run the election, the watches and the detectors' polls."""
        self._apply_state()
        await setup.run()
        self._state.prepared.set()
        self._apply_state()
        on_ready()
        api, namespaces = self.connection.api, self.connection.namespaces
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.diagnosis.poll())
            if self.election:
                tasks.create_task(self.election.run())
            while True:
                informer = await self.connection.cache.unstarted.get()
                tasks.create_task(informer.run(api, namespaces, self._options.watch_timings))

    async def _start_controllers(self) -> None:
        async with AsyncExitStack() as stack:
            while True:
                controller = await self.controllers.next_unstarted()
                self._spawn(stack, controller.start())

    def _apply_state(self) -> None:
        """Start, block or cancel the runnables and controllers, to match the manager's state."""
        state = self._state
        blocker, may_start = (
            state.blocker(),
            state.prepared.is_set() and not state.stopping.is_set(),
        )
        self._services.update_runnables(blocker, may_start=may_start)
        self.controllers.set_blocker(blocker)

    async def _ping(self) -> None:
        """Keep the cluster's status true while there is no other traffic."""
        transport = self.connection.api.transport
        while True:
            with suppress(ApiError):
                await transport.request("GET", "/version", timeout=_PING_EVERY)
            if not (self._state.prepared.is_set() and self._state.is_cluster_known):
                self._apply_state()
            await asyncio.sleep(_PING_EVERY if transport.status["reachable"] else 2)

    async def _serve_probes(self, stack: AsyncExitStack) -> None:
        if not self._options.metrics_listen:
            return
        metrics = Metrics(
            self.operator,
            self._described,
            lambda: self.snapshot()["conflicts"],
            self.activities,
            self.webhook_port,
            self.diagnosis,
            self.health,
            self.election,
            self.connection.api.transport,
            has_dashboard=self._options.await_pauses,
        )
        self._sinks.append(metrics.observe)
        server = ProbeServer(
            liveness_checks(self._services, self._controller_context),
            readiness_checks(self._services, self._controller_context, self._state),
            metrics.registry,
        )
        listener = self._options.metrics_listen.listen("--metrics-listen")
        self.metrics_port = listener.getsockname()[1]
        await server.start(listener)
        stack.push_async_callback(server.stop)

    def _spawn(self, stack: AsyncExitStack, work: Coroutine[Any, Any, None]) -> None:
        """Run a task until the stack unwinds. If it fails, stop the whole manager."""

        def finished(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()) is not None:
                self._failure = error if self._failure is None else self._failure
                self.stop(0)

        spawn(stack, work).add_done_callback(finished)

    def _emit(self, record: Record) -> None:
        if record["type"] != "change":
            spans.add_if_missing(record)
        for sink in self._sinks:
            try:
                sink(record)
            except Exception:
                crash_log.exception("A record was lost")

    def set_pauses(
        self, pauses: Sequence[PauseScope], *, is_cluster_known: bool = True
    ) -> dict[int, list[RunningKey]]:
        """Replace the pauses. Returns, by pause id, the covered runs that are still under way.

        Nothing runs while `is_cluster_known` is false, because the dashboard cannot yet tell which
        pauses apply.
        """
        under_way = self.controllers.apply_pauses(pauses)
        if self._state.note_pauses_read(is_cluster_known):
            self._apply_state()
        return under_way

    def canaries(self) -> dict[str, CanaryState]:
        return {
            name: canary_state(each, each.canary)
            for name, each in self.activities.items()
            if each.canary and not each.canary.is_accepted
        }

    def answer_canaries(self, answers: Mapping[str, CanaryAnswer]) -> None:
        for name, (is_counted, is_accepted) in answers.items():
            if canary := self.activities[name].canary:
                canary.answer(is_counted, is_accepted=is_accepted)

    async def reply_to(self, question: Question) -> Reply:
        return await reply_to(question, self.connection, self.controllers, self.health)

    def snapshot(self) -> Snapshot:
        port, report, services = self.webhook_port, self.diagnosis.report(), self._services
        snapshot: Snapshot = {
            "operator": self.operator,
            "identity": self._identity,
            "started_at": self._started_at,
            "taken_at": time.time(),
            "leader": self.is_leader(),
            "leader_elect": self.election is not None,
            "cluster": self.connection.api.transport.status.copy(),
            "certificate": port.certificates.status() if port else None,
            "controllers": [],
            "webhooks": list(self._described["webhooks"]),
            "conflicts": self._described["conflicts"],
            "watches": [each for informer in self.connection.cache for each in informer.statuses()],
            "runnables": [runnable.status.copy() for runnable in services.runnables],
            "lifespans": [status.copy() for status in services.lifespans.statuses],
            "checks": [check.status.copy() for check in services.checks],
            "indexes": self._indexes,
            "gates": dict(self._registry.gates),
            "findings": report.findings,
            "unchecked": report.unchecked,
            "cluster_webhooks": self.diagnosis.drift.cluster_webhooks,
            "kinds": self.connection.api.discovery.names(),
            "revision": self.revision.known,
            "leading_since": self._leading_since(),
            "reports_origins": True,
            "registry_pending": False,
            "observed": [],
            "scrapes": [],
            "judged": self.health.judged_kinds(),
            "event_watch": self.health.events.status(),
        }
        for controller in self.controllers:
            controller.add_status(snapshot)
        return snapshot
