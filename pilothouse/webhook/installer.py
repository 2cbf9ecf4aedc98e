"""Installing a manager's webhook configurations while it runs, for development and tests."""

import asyncio
import base64
import logging
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress

from pilothouse.client.client import Client
from pilothouse.kube.api import Api
from pilothouse.kube.errors import ApiError, UnknownKind
from pilothouse.kube.kind import Kind, Object
from pilothouse.registry.webhooks import WebhookPath
from pilothouse.reports.snapshot import WebhookType
from pilothouse.webhook.configurations import KINDS, configuration_name, configurations
from pilothouse.webhook.server import PROBE_ANSWER, PROBE_PATH

log = logging.getLogger("pilothouse.webhook")

_PROBE_TIMEOUT = 10


class Installer:
    def __init__(
        self, api: Api, client: Client, operator: str, paths: Sequence[WebhookPath], url: str
    ) -> None:
        self._api = api
        self._client = client
        self._operator = operator
        self._paths = paths
        self._url = url.rstrip("/")
        self._ca_bundle = b""
        self._installed: list[Object] = []
        self._installing: asyncio.Task[None] | None = None

    async def install(self, ca_bundle: bytes) -> None:
        """Returns once the API server acts on them."""
        self._ca_bundle = ca_bundle
        # Shielded: a write that is cancelled may still land, and would then be left behind.
        self._installing = asyncio.create_task(self._install())
        await asyncio.shield(self._installing)

    async def _install(self) -> None:
        config = self._api.config
        own_namespace = config.namespace if config.in_cluster else None
        wanted = configurations(
            self._operator, self._paths, self._client_config, own_namespace, await self._plurals()
        )
        for kind in KINDS.values():
            if configuration := next((c for c in wanted if Kind.of(c) == kind), None):
                self._installed.append(await self._client.apply(configuration))
            else:  # a killed run may have left one
                await self._client.delete(kind.new(configuration_name(self._operator)))
        await self._wait_until_seen()

    async def remove(self) -> None:
        """Returns once the API server has stopped calling, so that the server may close."""
        if self._installing:
            with suppress(ApiError):
                await self._installing
        for configuration in self._installed:
            await self._client.delete(configuration)
        if self._installed:
            await self._wait_until_seen()

    def _client_config(self, address: str) -> Object:
        return {"url": self._url + address, "caBundle": base64.b64encode(self._ca_bundle).decode()}

    async def _plurals(self) -> dict[Kind, str]:
        plurals = {}
        for kind in {handler.kind for served in self._paths for handler in served.handlers}:
            with suppress(UnknownKind):
                plurals[kind] = (await self._api.discovery.resolve(kind)).plural
        return plurals

    async def _wait_until_seen(self) -> None:
        for webhook_type in {served.type for served in self._paths}:
            if problem := await self._probe(webhook_type):
                log.warning("The API server cannot call the webhooks at %s: %s", self._url, problem)

    async def _probe(self, webhook_type: WebhookType) -> str:
        """Add a configuration that only our own dry run matches, and wait for it to be called.

        The API server learns of configurations through a watch, so in order but not at once.
        """
        name = f"probe-{uuid.uuid4().hex[:12]}.{configuration_name(self._operator)}"
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
        labels = {"pilothouse-probe": name.partition(".")[0]}
        entry = {
            "name": name,
            "clientConfig": self._client_config(PROBE_PATH),
            "rules": [{**rule, "operations": ["CREATE"]}],
            "objectSelector": {"matchLabels": labels},
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
            "timeoutSeconds": 3,
        }
        probe = await self._client.create(KINDS[webhook_type].new(name, webhooks=[entry]))
        try:
            return await self._dry_run(Kind("v1", "ConfigMap").new(name, labels=labels), name)
        finally:
            await self._client.delete(probe)

    async def _dry_run(self, bait: Object, webhook: str) -> str:
        # In kube-system, which webhooks for ConfigMaps usually leave alone.
        path = "/api/v1/namespaces/kube-system/configmaps?dryRun=All"
        deadline = time.monotonic() + _PROBE_TIMEOUT
        while time.monotonic() < deadline:
            try:
                await self._client.request("POST", path, bait)
            except ApiError as error:
                is_ours = f'webhook "{webhook}"' in error.message
                if is_ours and PROBE_ANSWER not in error.message:
                    return error.message.rpartition("failed to call webhook: ")[2]
                if is_ours or error.code < 500:
                    return ""  # it answered, or else we are not allowed to find out
            await asyncio.sleep(0.01)
        return "it has not taken up the configuration"
