"""Installing a manager's webhook configurations while it runs, for development and tests."""

import asyncio
import base64
import logging
import time
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from pilothouse.client.client import Client
from pilothouse.kube.api import Api
from pilothouse.kube.errors import ApiError, NotFound
from pilothouse.kube.kind import Kind, Object, group_kind
from pilothouse.registry.conversions import CONVERT_PATH
from pilothouse.registry.crds import CRD, conversion_stanza, kind_defined_by, with_conversion
from pilothouse.registry.webhooks import WebhookPath
from pilothouse.reports.snapshot import WebhookType
from pilothouse.webhook.configurations import KINDS, configuration_name, configurations
from pilothouse.webhook.server import PROBE_ANSWER, PROBE_PATH

log = logging.getLogger("pilothouse.webhook")

_PROBE_TIMEOUT = 10
_FOR_CONVERSIONS: tuple[WebhookType] = ("validating",)  # a conversion cannot be probed by itself
_CRD_POLL = 1  # seconds; the API server holds back a new kind's first objects for two


@dataclass(eq=False)
class Installer:
    api: Api
    client: Client
    operator: str
    paths: Sequence[WebhookPath]
    url: str
    ca_bundle: bytes
    hubs: Sequence[Kind]  # of the kinds that have conversions

    def __post_init__(self) -> None:
        self.url = self.url.rstrip("/")
        self._displaced: dict[str, Object] = {}  # by CRD: a conversion that called a Service
        self._pointed: set[Kind] = set()
        self._installed: list[Object] = []
        self._kinds = {handler.kind for served in self.paths for handler in served.handlers}
        self._plurals: dict[Kind, str] = {}
        self._installing: asyncio.Task[None] | None = None

    def adapted(self, crd: Object) -> Object:
        """A CRD that is about to be applied, so that it is never without its conversion."""
        is_converted = kind_defined_by(crd) in map(group_kind, self.hubs)
        return with_conversion(crd, self._client_config(CONVERT_PATH)) if is_converted else crd

    async def install(self) -> None:
        """Returns once the API server acts on them."""
        # Shielded: a write that is cancelled may still land, and would then be left behind.
        self._installing = asyncio.create_task(self._install())
        await asyncio.shield(self._installing)

    async def _install(self) -> None:
        config = self.api.config
        namespace = config.namespace if config.in_cluster else None
        plurals = await self.api.discovery.plurals(self._kinds)
        wanted = configurations(self.operator, self.paths, self._client_config, namespace, plurals)
        for kind in KINDS.values():
            if configuration := next((c for c in wanted if Kind.of(c) == kind), None):
                self._installed.append(await self.client.apply(configuration))
            else:  # a killed run may have left one
                await self.client.delete(kind.new(configuration_name(self.operator)))
        self._plurals = plurals
        await self._point_conversions()
        await self._wait_until_seen()

    async def _point_conversions(self) -> None:
        wanted = conversion_stanza(self._client_config(CONVERT_PATH))
        for hub, plural in (await self.api.discovery.plurals(self.hubs)).items():
            name = f"{plural}.{hub.group}"
            with suppress(NotFound):  # it may come later
                crd = await self.client.get(CRD, name)
                found = crd["spec"].get("conversion") or {}
                if "service" in (config := found.get("webhook", {}).get("clientConfig", {})):
                    self._displaced.setdefault(name, found)
                # Another running copy may have taken it over, and the two must not take turns.
                is_others = hub in self._pointed and "url" in config
                if found != wanted and not is_others:
                    await self._set_conversion(name, wanted)
                self._pointed.add(hub)

    async def _set_conversion(self, name: str, conversion: Object) -> None:
        patch = [{"op": "add", "path": "/spec/conversion", "value": conversion}]
        resource = await self.api.discovery.resolve(CRD)
        await self.client.request("PATCH", resource.path(name=name), patch)

    async def follow_crds(self) -> None:
        """Keep up with CRDs that arrive late, have an unexpected plural, or are applied again."""
        discovery = self.api.discovery
        while self.hubs or any(discovery.known_plural(k) != self._plurals[k] for k in self._kinds):
            await asyncio.sleep(_CRD_POLL)
            with suppress(ApiError):
                if await discovery.plurals(self._kinds) != self._plurals:
                    await self.install()
                else:
                    await self._point_conversions()

    async def remove(self) -> None:
        """Returns once the API server has stopped calling, so that the server may close."""
        if self._installing:
            with suppress(ApiError):
                await self._installing
        # Any other stays. With no conversion, the API server would serve objects with fields lost.
        for name, conversion in self._displaced.items():
            await self._set_conversion(name, conversion)
        for configuration in self._installed:
            await self.client.delete(configuration)
        if self._installed:
            await self._wait_until_seen()

    def _client_config(self, address: str) -> Object:
        return {"url": self.url + address, "caBundle": base64.b64encode(self.ca_bundle).decode()}

    async def _wait_until_seen(self) -> None:
        for webhook_type in {served.type for served in self.paths} or _FOR_CONVERSIONS[
            : len(self.hubs)
        ]:
            if problem := await self._probe(webhook_type):
                log.warning("The API server cannot call the webhooks at %s: %s", self.url, problem)

    async def _probe(self, webhook_type: WebhookType) -> str:
        """Add a configuration that only our own dry run matches, and wait for it to be called.

        The API server learns of configurations through a watch, so in order but not at once.
        """
        name = f"probe-{uuid.uuid4().hex[:12]}.{configuration_name(self.operator)}"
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
        probe = await self.client.create(KINDS[webhook_type].new(name, webhooks=[entry]))
        try:
            return await self._dry_run(Kind("v1", "ConfigMap").new(name, labels=labels), name)
        finally:
            await self.client.delete(probe)

    async def _dry_run(self, config_map: Object, webhook: str) -> str:
        # In kube-system, which webhooks for ConfigMaps usually leave alone.
        path = "/api/v1/namespaces/kube-system/configmaps?dryRun=All"
        deadline = time.monotonic() + _PROBE_TIMEOUT
        while time.monotonic() < deadline:
            try:
                await self.client.request("POST", path, config_map)
            except ApiError as error:
                is_ours = f'webhook "{webhook}"' in error.message
                if is_ours and PROBE_ANSWER not in error.message:
                    return error.message.rpartition("failed to call webhook: ")[2]
                if is_ours or error.code < 500:
                    return ""  # it answered, or else we are not allowed to find out
            await asyncio.sleep(0.01)
        return "it has not taken up the configuration"
