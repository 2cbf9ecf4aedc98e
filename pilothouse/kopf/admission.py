"""Hosts kopf's webhooks through its public hooks, `ready_flag` and `settings.admission`.

The operator's own server or tunnel is used if it sets one. Admissions are recorded either way.
"""

import asyncio
import concurrent.futures
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import Any

from pilothouse.kopf.admission_records import AdmissionRecorder, Admit
from pilothouse.kopf.kinds import KopfKinds
from pilothouse.kopf.loop_bridge import LoopBridge
from pilothouse.kopf.registration import admission_handlers
from pilothouse.kopf.webhook_configurations import ManagedConfigurations
from pilothouse.kopf.webhook_server import DefaultServer, WebhookOptions
from pilothouse.webhook.configurations import kopf_configuration_name


def host_webhooks(
    kinds: KopfKinds, manager: LoopBridge, options: WebhookOptions, arguments: dict[str, Any]
) -> asyncio.Event:
    """Return a `ready_flag` for kopf that takes over its webhooks once kopf sets the flag.

    `arguments` are those for `kopf.spawn_tasks`, and must include `settings` and `insights`. If
    they include a `ready_flag`, that flag is set too.
    """
    webhooks = _Webhooks(kinds, manager, options, arguments["settings"], arguments["insights"])
    return _ReadyFlag(webhooks.take_over, arguments.get("ready_flag"))


class _ReadyFlag(asyncio.Event):
    """kopf sets this flag after the start-up handlers, and before its other tasks wake."""

    def __init__(self, on_ready: Callable[[], None], operators_flag: Any) -> None:
        super().__init__()
        self._on_ready, self._operators_flag = on_ready, operators_flag

    def set(self) -> None:
        super().set()
        self._on_ready()
        if isinstance(self._operators_flag, asyncio.Future | concurrent.futures.Future):
            self._operators_flag.set_result(None)
        elif self._operators_flag is not None:
            self._operators_flag.set()


class _Webhooks:
    def __init__(
        self,
        kinds: KopfKinds,
        manager: LoopBridge,
        options: WebhookOptions,
        settings: Any,
        insights: Any,
    ) -> None:
        self._kinds, self._manager, self._options = kinds, manager, options
        self._settings, self._insights = settings, insights
        self._own_server: Any = None
        self._configuration: str | None = None

    def take_over(self) -> None:
        """Put our server in `settings.admission`, and turn off kopf's managed configurations.

        The operator's values are restored once kopf has read ours, so handlers never see a change.
        """
        admission = self._settings.admission
        self._own_server, self._configuration = admission.server, admission.managed
        if self._own_server is None:
            if not admission_handlers(self._kinds.registry):
                return
            if self._options.installs and not self._configuration:
                self._configuration = kopf_configuration_name(self._kinds.context.operator)
        # kopf's own code for managed configurations trusts only one replica, and removes every
        # entry at exit. Its tasks are already scheduled. They read `managed` when they wake, and
        # stay idle if it is None.
        asyncio.get_running_loop().call_soon(setattr, admission, "managed", admission.managed)
        admission.server, admission.managed = self._as_server, None

    async def _as_server(self, admit: Admit) -> AsyncIterator[Any]:
        """Act as kopf's webhook server. kopf waits for this to end before it cleans up."""
        self._settings.admission.server = self._own_server
        await self._run(admit)
        return
        yield  # kopf expects a generator of client configurations, but has no use for them here.

    async def _run(self, admit: Admit) -> None:
        registry = self._kinds.registry
        recorder = AdmissionRecorder(admit, registry, self._manager, self._kinds.context.sink)
        configurations = ManagedConfigurations(
            self._options.cluster, self._configuration, registry, self._insights
        )
        # The tasks are cancelled in this order, so the server answers until its entries are
        # removed.
        tasks = [
            asyncio.create_task(configurations.keep_installed()),
            asyncio.create_task(self._serve(recorder.admit, configurations)),
        ]
        try:
            with recorder.watching_for_hangs():
                await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
                await asyncio.wait([task])
            for task in tasks:
                if not task.cancelled():
                    task.result()

    async def _serve(self, admit: Admit, configurations: ManagedConfigurations) -> None:
        """Run the webhook server, and pass on each address at which it can be reached."""
        server = self._own_server
        if server is None:
            server = DefaultServer(self._options)
            configurations.certificates = server.certificates
        async with AsyncExitStack() as stack:
            if isinstance(server, AbstractAsyncContextManager):
                server = await stack.enter_async_context(server)
            async for client_config in server(admit):
                configurations.point_at(client_config)
                callers = self._kinds.webhook_callers
                self._manager.call_soon(callers.expect, client_config, self._configuration)
