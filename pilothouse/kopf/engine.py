"""kopf on a thread of its own, so that a handler which blocks its loop does not block ours."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar, TypeVarTuple

from pilothouse.client import http_libraries
from pilothouse.controller.protocol import Controller, ControllerContext, Deadline
from pilothouse.handlers.tracebacks import user_traceback
from pilothouse.inputs.errors import StartupError
from pilothouse.kopf import internals, self_start, writes
from pilothouse.kopf.admission import Admissions, Serving
from pilothouse.kopf.background import Background
from pilothouse.kopf.calls import Calls
from pilothouse.kopf.catalogue import Catalogue
from pilothouse.kopf.crossing import Crossing
from pilothouse.kopf.kubeconfig import point_clients_at
from pilothouse.kopf.outages import Discovery
from pilothouse.kopf.passes import Passes
from pilothouse.kopf.turn import current_turn
from pilothouse.registry.registry import Registry
from pilothouse.reports.snapshot import Snapshot

log = logging.getLogger("pilothouse.kopf")

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

_LEAST_TIDY_TIME = 10  # seconds that daemons and clean-up handlers get, even past the grace
_BLOCKED_AFTER = 60


class _Loop(asyncio.SelectorEventLoop):
    def run_in_executor(
        self, executor: Executor | None, func: Callable[[*Ts], T], *args: *Ts
    ) -> asyncio.Future[T]:
        """A handler's work stays in its turn, as with `to_thread`, so that its writes are seen."""
        if current_turn.get() and (executor is None or isinstance(executor, ThreadPoolExecutor)):
            return super().run_in_executor(executor, copy_context().run, partial(func, *args))
        return super().run_in_executor(executor, func, *args)


class Engine(Controller):
    """Runs kopf. It adds a `KopfController` to the manager for each kind that kopf finds."""

    def __init__(self, registry: Registry, context: ControllerContext, serving: Serving) -> None:
        assert registry.kopf
        self.name = "kopf runner"
        self._context, self._serving = context, serving
        self._has_stopped = asyncio.Event()
        taken = [each.name for each in registry.controllers]
        self.catalogue = Catalogue(registry.kopf.registry, context, taken, self._has_stopped)
        self._self_started = registry.kopf.self_started or Future()
        self._loop = asyncio.get_running_loop()
        self._manager = Crossing(self._loop)
        self._ended: asyncio.Future[BaseException | None] = self._loop.create_future()
        self._stop: Callable[[], None] | None = None  # None until it has been started
        self._is_stopping = False
        self._beat_at: float | None = None
        context.liveness_checks["kopf"] = self._is_responsive
        context.startup_checks.append(lambda: self.catalogue.is_resolved)

    async def start(self) -> None:
        """Run kopf. If it ends by itself, so does the manager, as `kopf run` would."""
        await self._context.prepared.wait()
        if self._is_stopping:
            return
        if self._self_started.done():
            raise StartupError(self._self_started.result())
        point_clients_at(self._context.connection.api.config)
        http_libraries.install(import_all=True)
        loop, flag = _Loop(), asyncio.Event()
        self._stop = lambda: Crossing(loop).tell(flag.set)
        threading.Thread(target=self._main, args=[loop, flag], name="kopf", daemon=True).start()
        endings: list[asyncio.Future[Any]] = [self._ended, asyncio.wrap_future(self._self_started)]
        await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        if self._self_started.done():
            raise StartupError(self._self_started.result())
        error = self._ended.result()
        if not self._is_stopping:
            story = (
                user_traceback(error.__cause__ or error).rstrip() if error else "Its log says why."
            )
            raise StartupError(f"kopf has stopped:\n{story}")

    def add_status(self, snapshot: Snapshot) -> None:
        snapshot["controllers"] += self.catalogue.unresolved()
        snapshot["webhooks"] += self.catalogue.webhooks()
        snapshot["registry_pending"] = not self.catalogue.is_resolved

    def _is_responsive(self) -> bool:
        """Return false once a handler has blocked kopf's loop for long, as kopf's probe would."""
        return self._beat_at is None or time.monotonic() - self._beat_at < _BLOCKED_AFTER

    async def stop(self, deadline: Deadline) -> None:
        for controller in list(self.catalogue.controllers.values()):
            await controller.core.wait_for_runs(deadline)
        self._is_stopping, earliest = True, time.monotonic() + _LEAST_TIDY_TIME
        if self._stop:
            self._stop()
            while not self._ended.done() and time.monotonic() < max(deadline(), earliest):
                await asyncio.wait([self._ended], timeout=0.1)
            if not self._ended.done():
                log.warning("kopf did not stop in time, so its clean-up handlers may not have run")
        self._has_stopped.set()

    def _main(self, loop: asyncio.AbstractEventLoop, stop_flag: asyncio.Event) -> None:
        failure = None
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(self._operate(stop_flag))
        except BaseException as error:
            failure = error
        self._manager.tell(self._ended.set_result, failure)

    async def _operate(self, stop_flag: asyncio.Event) -> None:
        catalogue, manager = self.catalogue, self._manager
        passes = Passes(manager, catalogue.controller_of)
        cluster = self._context.connection.api.config
        calls = Calls(cluster, lambda text: manager.tell(catalogue.note_start_error, text))
        discovery = Discovery(lambda down: manager.tell(catalogue.note_apis_down, down))
        admissions = Admissions(
            self._context.operator,
            self._serving,
            lambda each: manager.tell(self._context.sink, each),
        )
        parts = passes, Background(passes), calls, admissions, discovery
        internals.wrappers.set(internals.wrappers_of(*parts))
        http_libraries.current_interceptor.set(lambda request: writes.intercept(manager, request))
        self_start.is_ours.set(True)
        logging.getLogger("kopf._core.reactor.running").addFilter(_is_news)
        insights, namespaces = internals.Insights(), self._context.connection.namespaces
        if internals.has_probes(catalogue.registry):
            log.warning("@kopf.on.probe handlers are not called. --metrics-listen serves /healthz.")
        self._beat()
        follower = asyncio.create_task(self._follow(insights))
        try:
            await internals.operator(
                registry=catalogue.registry,
                insights=insights,
                standalone=True,
                clusterwide=not namespaces,
                namespaces=namespaces,
                stop_flag=stop_flag,
            )
        finally:
            follower.cancel()

    def _beat(self) -> None:
        self._beat_at = time.monotonic()
        asyncio.get_running_loop().call_later(5, self._beat)

    async def _follow(self, insights: Any) -> None:
        """Pass on which kinds the handlers name, whenever kopf has looked at the cluster's."""
        await insights.ready_resources.wait()
        async with insights.revised:
            while True:
                watched, admitted = (
                    list(insights.watched_resources),
                    list(insights.webhook_resources),
                )
                self._manager.tell(self.catalogue.resolve, watched, admitted)
                await insights.revised.wait()


def _is_news(record: logging.LogRecord) -> bool:
    """The manager handles signals, so kopf's warning that it cannot would only mislead."""
    return not str(record.msg).startswith("OS signals are ignored")
