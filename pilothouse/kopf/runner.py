"""Runs kopf on its own thread, so that a handler which blocks it does not block the manager.

If the operator starts kopf itself, kopf runs on the event loop of that call.
"""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any

import uvloop

from pilothouse.client import http_libraries
from pilothouse.controller.protocol import Controller, ControllerContext, Deadline
from pilothouse.inputs.errors import StartupError
from pilothouse.kopf import instance, internals, self_start
from pilothouse.kopf.kinds import KopfKinds
from pilothouse.kopf.kubeconfig import point_clients_at
from pilothouse.kopf.loop_bridge import LoopBridge
from pilothouse.kopf.script_call import ScriptCall
from pilothouse.kopf.stopped import stopped_by
from pilothouse.kopf.webhook_server import WebhookOptions
from pilothouse.registry.registry import Registry, worst_first
from pilothouse.reports.snapshot import Snapshot

log = logging.getLogger("pilothouse.kopf")

# Daemons and clean-up handlers get at least this many seconds, even after the grace period.
_MIN_CLEAN_UP_TIME = 10
_BLOCKED_AFTER = 60


class KopfRunner(Controller):
    """Runs kopf. It adds a `KopfController` to the manager for each kind that kopf finds."""

    def __init__(
        self,
        registry: Registry,
        context: ControllerContext,
        webhooks: WebhookOptions,
        arguments: Mapping[str, Any],
        call: ScriptCall | None,
        *,
        has_election: bool,
    ) -> None:
        assert registry.kopf
        self.name = "kopf runner"
        self._context, self._webhooks, self._arguments = context, webhooks, arguments
        taken = [each.name for each in registry.controllers]
        self.kinds = KopfKinds(registry.kopf.registry, context, taken)
        self._call, self._has_election = call, has_election
        self._manager = LoopBridge(asyncio.get_running_loop())
        self._ended: asyncio.Future[BaseException | None] = asyncio.Future()
        self._stop: Callable[[], None] | None = None  # It is None until kopf has been started.
        self._is_stopping = False
        self._heartbeat_at: float | None = None
        context.liveness_checks["kopf"] = self._is_responsive
        context.startup_checks.append(lambda: self.kinds.is_resolved)

    async def start(self) -> None:
        """Run kopf. If it ends by itself, stop the manager too, just as `kopf run` would exit."""
        await self._context.prepared.wait()
        if self._is_stopping:
            return
        point_clients_at(self._context.connection.api.config)
        http_libraries.install(import_all=True)
        if self._call:
            self._stop = self._call.stop
            self._call.start(self._spawn_tasks)
        else:
            loop, flag = uvloop.new_event_loop(), asyncio.Event()
            self._stop = lambda: LoopBridge(loop).call_soon(flag.set)
            threading.Thread(target=self._main, args=[loop, flag], name="kopf", daemon=True).start()
        while not self._has_ended():
            await asyncio.wait([self._ended], timeout=0.5)
            self._refuse_peering_with_election()
        # For a script, `cli/hosted_script.py` reports how kopf ended.
        if not (self._is_stopping or self._call):
            raise stopped_by(self._ended.result())

    def _has_ended(self) -> bool:
        return self._call.has_ended if self._call else self._ended.done()

    def _refuse_peering_with_election(self) -> None:
        if (
            self._has_election
            and self.kinds.is_resolved
            and not self.kinds.settings.peering.standalone
        ):
            raise StartupError(
                "A start-up handler turns kopf's peering on, with settings.peering.standalone. "
                "A standby could then pause the leader, so remove that setting or --leader-elect."
            )

    def add_status(self, snapshot: Snapshot) -> None:
        snapshot["controllers"] += self.kinds.unresolved()
        snapshot["webhooks"] += (webhooks := self.kinds.webhooks())
        snapshot["cluster_webhooks"] = self.kinds.webhook_callers.marked(
            snapshot["cluster_webhooks"], {each["path"] for each in webhooks}
        )
        snapshot["conflicts"] = worst_first([*snapshot["conflicts"], *self.kinds.conflicts])
        snapshot["registry_pending"] = not self.kinds.is_resolved

    def _is_responsive(self) -> bool:
        """Return false if a handler has blocked kopf's loop for long, as kopf's own probe would."""
        return self._heartbeat_at is None or time.monotonic() - self._heartbeat_at < _BLOCKED_AFTER

    async def stop(self, deadline: Deadline) -> None:
        """Stop kopf. It waits `exit_timeout` for its handlers, and then runs the clean-up ones."""
        self._is_stopping, earliest = True, time.monotonic() + _MIN_CLEAN_UP_TIME
        was_running = not self._ended.done()
        if self._stop:
            self._stop()
            while not self._has_ended() and time.monotonic() < max(deadline(), earliest):
                await asyncio.wait([self._ended], timeout=0.1)
            if not self._has_ended():
                log.warning("kopf did not stop in time, so its clean-up handlers may not have run")
        for controller in self.kinds.controllers.values():
            controller.close()
        if was_running and self._ended.done() and (error := self._ended.result()) is not None:
            raise stopped_by(error)

    def _main(self, loop: asyncio.AbstractEventLoop, stop_flag: asyncio.Event) -> None:
        failure = None
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                runner.run(self._operate(stop_flag))
        except BaseException as error:
            failure = error
        self._manager.call_soon(self._ended.set_result, failure)

    async def _operate(self, stop_flag: asyncio.Event) -> None:
        earlier = asyncio.all_tasks()
        tasks = await self._spawn_tasks({"stop_flag": stop_flag})
        await internals.run_tasks(tasks, ignored=earlier)

    async def _spawn_tasks(self, given: dict[str, Any]) -> self_start.Tasks:
        """Start kopf on the calling event loop. The manager's options override the `given` ones."""
        namespaces = self._context.connection.namespaces.given
        scope = {"clusterwide": not namespaces, "namespaces": namespaces, "namespace": None}
        arguments = {**given, **self._arguments, **scope}
        if self._has_election:
            # Replicas would be peers of equal priority, and would all pause.
            arguments["standalone"] = True
        self._heartbeat()
        with self_start.bypassing():
            return await instance.spawn_tasks(self.kinds, self._manager, self._webhooks, arguments)

    def _heartbeat(self) -> None:
        self._heartbeat_at = time.monotonic()
        asyncio.get_running_loop().call_later(5, self._heartbeat)
