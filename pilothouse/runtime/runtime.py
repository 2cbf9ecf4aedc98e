"""One running manager: it starts the parts in order, and stops them in reverse."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, suppress
from typing import Any

from pilothouse.client import http_libraries
from pilothouse.client.client import Client
from pilothouse.client.connection import Caller, Connection
from pilothouse.controller.activity import Hold, HoldReason
from pilothouse.controller.controller import Controller
from pilothouse.controller.logs import capture_logs
from pilothouse.controller.status import idle_status, live_status, still_running
from pilothouse.diagnosis.detector import DiagnosisContext
from pilothouse.diagnosis.diagnosis import DETECTORS, OF_OBSERVED_KINDS, Diagnosis
from pilothouse.explain.replies import reply_to
from pilothouse.handlers.indexing import guarded_keys
from pilothouse.kube.errors import ApiError
from pilothouse.registry.crds import classes_of
from pilothouse.registry.manager import Manager
from pilothouse.reports.crashes import crash_log
from pilothouse.reports.explanations import Question, Reply
from pilothouse.reports.pauses import PauseScope
from pilothouse.reports.records import Record, Sink
from pilothouse.reports.snapshot import IndexInfo, RunningKey, Snapshot
from pilothouse.runtime.checks import Check
from pilothouse.runtime.clearance import Clearance
from pilothouse.runtime.conversion_wait import ConversionWait
from pilothouse.runtime.election import Election
from pilothouse.runtime.guests import Guests
from pilothouse.runtime.identity import Identifier
from pilothouse.runtime.lifespans import Lifespans
from pilothouse.runtime.metrics import Metrics
from pilothouse.runtime.options import Options
from pilothouse.runtime.probes import Checks, ProbeCheck, ProbeServer
from pilothouse.runtime.runnable import Runnable
from pilothouse.runtime.setup import ClusterSetup
from pilothouse.tracing import spans
from pilothouse.webhook.conversion import Converter
from pilothouse.webhook.port import WebhookPort
from pilothouse.webhook.server import WebhookServer

_PING_EVERY = 10


class Runtime:
    """A manager's controllers, webhooks, election and probes, all on one event loop."""

    def __init__(self, manager: Manager, options: Options, sink: Sink, identity: str) -> None:
        manager.registry.closed = True
        self.operator = manager.name
        self.connection = connection = Connection(options.cluster, options.namespaces)
        self.webhook_paths = manager.registry.webhook_paths()
        self.metrics_port: int | None = None
        self._options = options
        self._identity = identity
        self._sinks = [sink]
        self._manager, self._registry = manager, manager.registry
        self._described = manager.registry.describe(with_kopf=False)
        self._started_at = time.time()
        self.identifier = Identifier(options)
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
                self._apply_hold,
            )
        self._runnables = [
            Runnable(each, self.operator, connection, self.is_leader)
            for each in manager.registry.planned_runnables()
        ]
        own_client = Client(connection, Caller(self.operator))
        self._lifespans = Lifespans(manager.registry.planned_lifespans(), own_client)
        self._conversion_wait = ConversionWait(connection.api, manager.registry, options.namespaces)
        self._setup: ClusterSetup | None = None
        self._clearance = Clearance(
            connection.api.transport.status, self._lifespans, self.election, options.await_pauses
        )
        self._checks = [
            Check(each, own_client, self._lifespans.entered)
            for each in manager.registry.planned_checks()
        ]
        self.webhook_port = self._make_webhook_port() if self._registry.serves_webhooks else None
        self._context = context = DiagnosisContext(
            self.operator,
            connection,
            options.thresholds,
            classes=classes_of(manager.registry),
            webhook_port=self.webhook_port,
        )
        self._indexes: list[IndexInfo] = []
        for index in manager.registry.planned_indexes():
            keys_of = guarded_keys(index.kind, index.name, index.keys, context.index_crashes)
            connection.cache.indexes.setdefault(index.kind, {})[index.name] = keys_of
            self._indexes.append(index.describe())
        detectors = DETECTORS + OF_OBSERVED_KINDS * bool(options.observed)
        self.diagnosis = Diagnosis(context, self.webhook_paths, self.is_leader, detectors)
        self._sinks.append(self.diagnosis.recorded)
        self.controllers = {
            each.key: Controller(
                each.registration,
                self.operator,
                connection,
                self._emit,
                self.is_leader,
                self.diagnosis,
            )
            for each in manager.registry.planned_controllers()
            if not each.refusal
        }
        self._activities = context.controllers
        self._activities.update({name: each.activity for name, each in self.controllers.items()})
        self._pauses: Sequence[PauseScope] = ()
        self._guests = Guests(
            manager.registry,
            options,
            context,
            self.diagnosis,
            self._emit,
            self.is_leader,
            self._add,
        )

    def _make_webhook_port(self) -> WebhookPort:
        connection, options = self.connection, self._options
        conversions = self._registry.planned_conversions()
        server = WebhookServer(
            self.webhook_paths,
            Client(connection, Caller(self.operator, admission=True)),
            connection.api.discovery,
            self._emit,
            Converter(conversions) if conversions else None,
        )
        server.is_open = self._lifespans.entered
        return WebhookPort(
            server, options.webhook_listen, options.webhook_url, options.cert_dir, options.client_ca
        )

    def _add(self, controller: Controller) -> None:
        """For one of kopf's, whose kind only the cluster can name."""
        name = controller.registration.name
        self.controllers[name], self._activities[name] = controller, controller.activity
        controller.set_pauses([pause for pause in self._pauses if pause.controller == name])
        self._apply_hold()

    def is_leader(self) -> bool:
        return self.election is None or self.election.is_leader()

    async def run(self, on_listening: Callable[[], None], on_ready: Callable[[], None]) -> None:
        capture_logs()
        http_libraries.install()
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self.connection.api.transport.close)
            # Probes and webhooks need no cluster, cache or Lease, and outlast them all.
            await self._serve_probes(stack)
            self._spawn(stack, self._lifespans.hold())
            for check in self._checks:
                self._spawn(stack, check.keep_asking())
            if port := self.webhook_port:
                await port.start()
                stack.push_async_callback(port.server.stop)
                self._spawn(stack, port.certificates.keep_fresh())
            on_listening()

            self._spawn(stack, self._ping())
            self._spawn(stack, self.identifier.run(self.connection.api))
            self._spawn(stack, self.diagnosis.watchdog.run())
            for scraper in self._guests.scrapers:
                self._spawn(stack, scraper.run())
            setup = ClusterSetup(self._manager, self._options, port, self._enter_lifespans)
            self._setup = setup
            stack.push_async_callback(setup.undo)
            self._spawn(stack, setup.keep_installed())
            if self.election:
                stack.push_async_callback(self.election.release)
            self._spawn(stack, self._operate(setup, on_ready))
            self._spawn(stack, self._host_guests())
            stack.push_async_callback(self._drain)
            await self._clearance.stopping.wait()
        if self._failure:
            raise self._failure

    def stop(self, grace: float) -> None:
        """Start no more runs, and give those under way this long. A later call may shorten it."""
        self._stop_by = min(self._stop_by, time.monotonic() + grace)
        self._clearance.stopping.set()
        self._apply_hold()

    async def _operate(self, setup: ClusterSetup, on_ready: Callable[[], None]) -> None:
        self._apply_hold()
        await setup.run()
        self._clearance.prepared.set()
        self._apply_hold()
        on_ready()
        api, options = self.connection.api, self._options
        namespaces = self.connection.namespaces
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.diagnosis.poll())
            if self.election:
                tasks.create_task(self.election.run())
            while True:
                informer = await self.connection.cache.unstarted.get()
                tasks.create_task(informer.run(api, namespaces, options.watch_timings))

    async def _enter_lifespans(self) -> None:
        options = self._options
        # Without one of these options, the API server has no way to call this process.
        may_be_called = options.metrics_listen or options.install_webhooks or options.webhook_url
        if self.webhook_port and may_be_called:
            await self._conversion_wait.wait(self.webhook_port.server)
        await self._lifespans.enter()

    def _serves_webhooks(self) -> bool:
        is_served = self.webhook_port is None or bool(self._setup and self._setup.is_trusted)
        return is_served and self._guests.is_ready

    def _is_ready_early(self) -> bool:
        """Whether it needs traffic in order to finish starting, whatever its checks say."""
        has_started = self._clearance.prepared.is_set() and self._guests.is_ready
        return self._conversion_wait.needs_traffic and not has_started

    async def _host_guests(self) -> None:
        await self._clearance.prepared.wait()
        await self._guests.run()

    def _apply_hold(self) -> None:
        """Start, hold or stop the runnables and controllers, to match the manager's state."""
        hold = self._clearance.hold()
        standby = None if self.is_leader() else hold or Hold(HoldReason.STANDBY)
        for runnable in self._runnables:
            if runnable.leader_only and standby:
                runnable.stand_down(str(standby))
            elif self._clearance.prepared.is_set() and not self._clearance.stopping.is_set():
                runnable.start()
        for controller in self.controllers.values():
            if standby:
                controller.stand_down(standby)
            else:
                controller.set_hold(hold)

    async def _drain(self) -> None:
        def busy() -> bool:
            return any(controller.runs for controller in self.controllers.values())

        # Polled, since a second request to stop can move the deadline.
        while busy() and time.monotonic() < self._stop_by:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        await self._guests.stop(lambda: self._stop_by)  # while kopf's daemons may still write
        for controller in self.controllers.values():
            controller.stand_down(Hold(HoldReason.STOPPING))
        # Long enough for the runs just cut short to be recorded.
        await asyncio.gather(*(controller.drain(0.2) for controller in self.controllers.values()))
        await asyncio.gather(*(runnable.stop() for runnable in self._runnables))

    async def _ping(self) -> None:
        """Keeps the cluster's status true while there is no other traffic."""
        transport = self.connection.api.transport
        while True:
            with suppress(ApiError):
                await transport.request("GET", "/version", timeout=_PING_EVERY)
            if not (self._clearance.prepared.is_set() and self._clearance.is_placed):
                self._apply_hold()
            await asyncio.sleep(_PING_EVERY if transport.status["reachable"] else 2)

    async def _serve_probes(self, stack: AsyncExitStack) -> None:
        if not self._options.metrics_listen:
            return
        port, transport = self.webhook_port, self.connection.api.transport
        metrics = Metrics(
            self.operator,
            self._described,
            self._activities,
            port,
            self.diagnosis,
            self.election,
            transport,
        )
        self._sinks.append(metrics.observe)
        # Not the caches: one missing CRD would then take the webhooks out of their Service.
        ready = {"webhooks": self._serves_webhooks}
        if self._lifespans.statuses:
            ready["lifespans"] = self._lifespans.entered.is_set
        healthy = {"ping": lambda: True, **self._guests.health_checks}

        def own(liveness: bool) -> Checks:
            chosen = (each for each in self._checks if each.status["liveness"] is liveness)
            return [(each.status["name"], each.passes) for each in chosen]

        def waived(check: ProbeCheck) -> ProbeCheck:
            return lambda: self._is_ready_early() or check()

        readiness = [(name, waived(check)) for name, check in (*ready.items(), *own(False))]
        readiness.append(("shutdown", lambda: not self._clearance.stopping.is_set()))
        server = ProbeServer([*healthy.items(), *own(True)], readiness, metrics.registry)
        listener = self._options.metrics_listen.listen("--metrics-listen")
        self.metrics_port = listener.getsockname()[1]
        await server.start(listener)
        stack.push_async_callback(server.stop)

    def _spawn(self, stack: AsyncExitStack, work: Coroutine[Any, Any, None]) -> None:
        """A part that fails ends the manager, rather than leave it half alive."""

        def finished(task: asyncio.Task[None]) -> None:
            if not task.cancelled() and (error := task.exception()):
                self._failure = self._failure or error
                self.stop(0)

        async def cancel() -> None:
            task.cancel()
            await asyncio.wait([task])

        task = asyncio.create_task(work)
        task.add_done_callback(finished)
        stack.push_async_callback(cancel)

    def _emit(self, record: Record) -> None:
        if record["type"] != "change":
            spans.add_if_missing(record)
        for sink in self._sinks:
            try:
                sink(record)
            except Exception:
                crash_log.exception("A record was lost")

    def set_pauses(
        self, pauses: Sequence[PauseScope], *, is_placed: bool = True
    ) -> dict[int, list[RunningKey]]:
        """Replace the pauses. Returns, by pause id, the covered runs that are still under way.

        Nothing runs until it is placed: until the dashboard knows which cluster it is on.
        """
        waits_for: dict[int, list[RunningKey]] = {pause.id: [] for pause in pauses}
        self._pauses = pauses
        for name, controller in self.controllers.items():
            own = [pause for pause in pauses if pause.controller == name]
            controller.set_pauses(own)
            for pause in own:
                waits_for[pause.id] = still_running(controller.activity, pause)
        if self._clearance.note_pauses_read(is_placed):
            self._apply_hold()
        return waits_for

    async def reply_to(self, question: Question) -> Reply:
        return await reply_to(
            question, self.connection, self._activities.values(), self._context.observed
        )

    def snapshot(self) -> Snapshot:
        port, report = self.webhook_port, self.diagnosis.report()
        own: Snapshot = {
            "operator": self.operator,
            "identity": self._identity,
            "started_at": self._started_at,
            "taken_at": time.time(),
            "leader": self.is_leader(),
            "leader_elect": self.election is not None,
            "cluster": self.connection.api.transport.status.copy(),
            "certificate": port.certificates.status() if port else None,
            "controllers": [
                live_status(info, running)
                if (running := self._activities.get(info["key"]))
                else idle_status(info)
                for info in self._described["controllers"]
            ],
            "webhooks": self._described["webhooks"],
            "conflicts": self._described["conflicts"],
            "watches": [each for informer in self.connection.cache for each in informer.statuses()],
            "runnables": [runnable.status.copy() for runnable in self._runnables],
            "lifespans": [status.copy() for status in self._lifespans.statuses],
            "checks": [check.status.copy() for check in self._checks],
            "indexes": self._indexes,
            "gates": dict(self._registry.gates),
            "findings": report.findings,
            "unchecked": report.unchecked,
            "cluster_webhooks": self.diagnosis.drift.cluster_webhooks,
            "kinds": self.connection.api.discovery.names(),
            "revision": self._options.revision,
            "leading_since": self._clearance.leading_since if self.is_leader() else None,
            "registry_pending": False,
            "observed": [],
            "scrapes": [],
        }
        return self._guests.add_to(own)
