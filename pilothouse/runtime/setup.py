"""What a manager does to the cluster before its controllers start, and undoes when it stops."""

import asyncio
import logging
from itertools import count

from pilothouse.client.client import Client
from pilothouse.client.connection import Caller, Connection
from pilothouse.inputs.errors import StartupError
from pilothouse.kube.errors import ApiError, ClusterUnreachable
from pilothouse.kube.retries import retry_delay
from pilothouse.registry.webhooks import WebhookPath
from pilothouse.runtime.documents import apply_documents, split_foundations
from pilothouse.runtime.options import Options
from pilothouse.webhook.installer import Installer
from pilothouse.webhook.port import WebhookPort

log = logging.getLogger("pilothouse")

_UNDO_TIMEOUT = 10


class ClusterSetup:
    def __init__(
        self, operator: str, options: Options, paths: list[WebhookPath], port: WebhookPort | None
    ) -> None:
        self._options = options
        self._port = port
        self._connection = Connection(options.admin or options.cluster)
        self._client = Client(self._connection, Caller("pilothouse", standalone=True))
        self._installer = None
        if options.install_webhooks or options.webhook_url:
            url = port.url if port else ""
            self._installer = Installer(self._connection.api, self._client, operator, paths, url)

    async def run(self) -> None:
        """Waits for a cluster that cannot be reached. One that refuses is a `StartupError`."""
        failures = count(1)
        while True:
            try:
                return await self._run_once()
            except ApiError as error:
                if not isinstance(error, ClusterUnreachable) and error.code not in (401, 429, 503):
                    raise StartupError(
                        f"Cannot install the webhook configurations: {error.message}"
                    ) from None
                await asyncio.sleep(retry_delay(error, next(failures)))

    async def _run_once(self) -> None:
        # Webhooks go in between, so that the objects applied are defaulted and validated too.
        foundations, others = split_foundations(self._options.documents)
        await apply_documents(self._client, foundations)
        if self._installer:
            await self._installer.install(self._port.certificates.ca_bundle if self._port else b"")
        await apply_documents(self._client, others)

    async def undo(self) -> None:
        try:
            if self._installer:
                async with asyncio.timeout(_UNDO_TIMEOUT):
                    await self._installer.remove()
        except (ApiError, TimeoutError) as error:
            log.warning(
                "Could not remove the webhook configurations: %s", str(error) or "timed out"
            )
        finally:
            await self._client.close()
