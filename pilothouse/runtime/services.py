"""What an operator registers besides controllers: lifespans, runnables, checks and webhooks."""

import asyncio
from collections.abc import Callable

from pilothouse.client.client import Client
from pilothouse.client.connection import Caller, Connection
from pilothouse.controller.activity import Blocker
from pilothouse.registry.manager import Manager
from pilothouse.reports.records import Sink
from pilothouse.runtime.checks import Check
from pilothouse.runtime.conversion_wait import ConversionWait
from pilothouse.runtime.lifespans import Lifespans
from pilothouse.runtime.options import Options
from pilothouse.runtime.runnable import Runnable
from pilothouse.runtime.setup import ClusterSetup
from pilothouse.webhook.conversion import Converter
from pilothouse.webhook.port import WebhookPort
from pilothouse.webhook.server import WebhookServer


class Services:
    """Builds these parts from the registry. The runtime decides when each starts and stops."""

    def __init__(
        self,
        manager: Manager,
        options: Options,
        connection: Connection,
        sink: Sink,
        is_leader: Callable[[], bool],
    ) -> None:
        self._manager, self._options = manager, options
        registry, client = manager.registry, Client(connection, Caller(manager.name))
        self.lifespans = Lifespans(registry.planned_lifespans(), client)
        self.runnables = [
            Runnable(each, manager.name, connection, is_leader)
            for each in registry.planned_runnables()
        ]
        self.checks = [
            Check(each, client, self.lifespans.entered) for each in registry.planned_checks()
        ]
        self.conversion_wait = ConversionWait(connection.api, registry, connection.namespaces)
        self.webhook_port = self._make_port(connection, sink) if registry.serves_webhooks else None
        self._setup: ClusterSetup | None = None

    def _make_port(self, connection: Connection, sink: Sink) -> WebhookPort:
        registry, options = self._manager.registry, self._options
        conversions = registry.planned_conversions()
        server = WebhookServer(
            registry.webhook_paths(),
            Client(connection, Caller(self._manager.name, admission=True)),
            connection.api.discovery,
            sink,
            Converter(conversions) if conversions else None,
        )
        server.is_open = self.lifespans.entered
        return WebhookPort(
            server, options.webhook_listen, options.webhook_url, options.cert_dir, options.client_ca
        )

    def make_setup(self) -> ClusterSetup:
        """Call this once the webhook port is bound, as the configurations name that port."""
        port = self.webhook_port
        self._setup = ClusterSetup(self._manager, self._options, port, self._enter_lifespans)
        return self._setup

    @property
    def serves_webhooks(self) -> bool:
        """Whether the API server trusts this replica's webhooks. It is true if there are none."""
        return self.webhook_port is None or bool(self._setup and self._setup.is_trusted)

    async def _enter_lifespans(self) -> None:
        options = self._options
        # Without one of these options, the API server has no way to call this process.
        may_be_called = options.metrics_listen or options.install_webhooks or options.webhook_url
        if self.webhook_port and may_be_called:
            await self.conversion_wait.wait(self.webhook_port.server)
        await self.lifespans.enter()

    def update_runnables(self, blocker: Blocker | None, *, may_start: bool) -> None:
        """Cancel the leader's runnables on a standby, and start the others if `may_start`."""
        for runnable in self.runnables:
            if runnable.leader_only and blocker and blocker.cancels_runs:
                runnable.cancel(str(blocker))
            elif may_start:
                runnable.start()

    async def stop_runnables(self) -> None:
        await asyncio.gather(*(runnable.stop() for runnable in self.runnables))
