"""Installs a manager's webhook configurations and CRD conversions while a replica is running."""

import asyncio
import json
import logging
import time
import uuid
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pilothouse.client.api_request import MERGE_PATCH
from pilothouse.client.client import Client
from pilothouse.kube.api import Api
from pilothouse.kube.errors import ApiError, NotFound
from pilothouse.kube.kind import Kind, Object, group_kind
from pilothouse.registry.conversions import CONVERT_PATH
from pilothouse.registry.crds import CRD, conversion_stanza, kind_defined_by, with_conversion
from pilothouse.registry.webhooks import WebhookPath
from pilothouse.reports.snapshot import WebhookType
from pilothouse.webhook.configurations import KINDS, configuration_name, configurations
from pilothouse.webhook.replicas import DISPLACED, Endpoint, SharedConfiguration
from pilothouse.webhook.server import PROBE_ANSWER, PROBE_PATH

log = logging.getLogger("pilothouse.webhook")

_PROBE_TIMEOUT = 10
# A conversion webhook cannot be probed directly, so a webhook of this type is probed instead.
_FOR_CONVERSIONS: tuple[WebhookType] = ("validating",)
_CRD_POLL = 1  # In seconds. The API server delays a new kind's first objects by 2 s.
_CONVERTED_BY = "pilothouse/converted-by"  # This annotation on a CRD holds the operator's name.


@dataclass(eq=False)
class Installer:
    api: Api
    client: Client
    operator: str
    paths: Sequence[WebhookPath]
    url: str
    own_ca: Callable[[], bytes]
    hubs: Sequence[Kind]  # The hub version of each kind that has conversions.

    def __post_init__(self) -> None:
        self.url = self.url.rstrip("/")
        self.is_installed = False
        # Join both configurations, because another replica's code may have entries in either.
        self._shared = {
            kind: SharedConfiguration(
                self.api,
                kind,
                configuration_name(self.operator),
                lambda: Endpoint(self.url, self.own_ca()),
            )
            for kind in KINDS.values()
        }
        # Conversions use this configuration's writer and CA bundle.
        self._replicas = self._shared[KINDS["validating"]]
        self._kinds = {handler.kind for served in self.paths for handler in served.handlers}
        self._plurals: dict[Kind, str] = {}
        self._writing: asyncio.Task[None] | None = None

    def adapted(self, crd: Object) -> Object:
        """Add the conversion to a CRD that is about to be applied, so that it never lacks one."""
        is_converted = kind_defined_by(crd) in map(group_kind, self.hubs)
        return with_conversion(crd, self._client_config(CONVERT_PATH)) if is_converted else crd

    async def join(self) -> None:
        """Make the API server trust this replica, and send conversions to it."""
        await self._write(self._join())

    async def install(self) -> None:
        """Install the configurations, and wait until the API server uses them."""
        await self._write(self._install())

    async def _write(self, work: Coroutine[Any, Any, None]) -> None:
        # A cancelled write may still reach the server, and would then never be cleaned up.
        self._writing = asyncio.create_task(work)
        await asyncio.shield(self._writing)

    async def _join(self) -> None:
        for shared in self._shared.values():
            await shared.renew()
        await self._point_conversions()

    async def _install(self) -> None:
        config = self.api.config
        exempt = [config.namespace] if config.in_cluster else []
        plurals = await self.api.discovery.plurals(self._kinds)
        wanted = configurations(self.operator, self.paths, self._client_config, exempt, plurals)
        entries = {Kind.of(each): each["webhooks"] for each in wanted}
        for kind, shared in self._shared.items():
            shared.offer(entries.get(kind, []))
            await shared.renew()
        self._plurals = plurals
        await self._point_conversions()
        self.is_installed = True
        await self._wait_until_seen()

    async def keep_installed(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for shared in self._shared.values():
                tasks.create_task(shared.keep_renewing())
            while True:
                await asyncio.sleep(_CRD_POLL)
                with suppress(ApiError, OSError):
                    if self.is_installed:
                        await self._follow_crds()

    async def _follow_crds(self) -> None:
        """Reinstall for CRDs that arrive late, have an irregular plural, or are applied again."""
        if await self.api.discovery.plurals(self._kinds) != self._plurals:
            await self.install()
        elif self._replicas.is_writer and any(map(self._needs_repointing, await self._crds())):
            await self._replicas.renew()  # A replica that has just started may be the writer now.
            for crd in filter(self._needs_repointing, await self._crds()):
                if self._replicas.is_writer:
                    await self._point_conversion(crd, self.url)

    async def remove(self) -> None:
        """Uninstall this replica, and wait until the API server no longer calls it."""
        if not self._writing:
            return
        with suppress(ApiError):
            await self._writing
        leaving = (each.leave() for each in self._shared.values())
        was_last = dict(zip(self._shared, await asyncio.gather(*leaving), strict=True))
        for crd in filter(self._owns_conversion, await self._crds()):
            if not was_last[KINDS["validating"]]:
                await self._point_conversion(crd, self._replicas.writer_url)
            # If there is no earlier conversion webhook to restore, ours stays in the CRD. Without
            # one, objects would lose fields.
            elif displaced := _annotations(crd).get(DISPLACED):
                annotations = {DISPLACED: None, _CONVERTED_BY: None}
                await self._set_conversion(crd, json.loads(displaced), annotations)
        if self.is_installed:
            await self._wait_until_seen()

    async def _crds(self) -> list[Object]:
        """Return the converted kinds' CRDs that exist so far."""
        found = []
        for hub, plural in (await self.api.discovery.plurals(self.hubs)).items():
            with suppress(NotFound):
                found.append(await self.client.get(CRD, f"{plural}.{hub.group}"))
        return found

    def _owns_conversion(self, crd: Object) -> bool:
        """Return False if another operator has taken over the CRD's conversion."""
        return _annotations(crd).get(_CONVERTED_BY, self.operator) == self.operator

    def _needs_repointing(self, crd: Object) -> bool:
        wanted = conversion_stanza(self._client_config(CONVERT_PATH))
        return self._owns_conversion(crd) and crd["spec"].get("conversion") != wanted

    async def _point_conversions(self) -> None:
        for crd in await self._crds():
            await self._point_conversion(crd, self.url)

    async def _point_conversion(self, crd: Object, url: str) -> None:
        found, annotations = crd["spec"].get("conversion") or {}, {_CONVERTED_BY: self.operator}
        if "service" in found.get("webhook", {}).get("clientConfig", {}):
            annotations[DISPLACED] = json.dumps(found)
        wanted = conversion_stanza(self._client_config(CONVERT_PATH) | {"url": url + CONVERT_PATH})
        await self._set_conversion(crd, wanted, annotations)

    async def _set_conversion(self, crd: Object, conversion: Object, annotations: Object) -> None:
        # A merge patch keeps every key that it does not set to null.
        unset = dict.fromkeys(("url", "service", "caBundle"))
        webhook = conversion["webhook"]
        webhook = {**webhook, "clientConfig": unset | webhook["clientConfig"]}
        patch = {
            "metadata": {"annotations": annotations},
            "spec": {"conversion": {**conversion, "webhook": webhook}},
        }
        path = (await self.api.discovery.resolve(CRD)).path(name=crd["metadata"]["name"])
        await self.api.transport.request("PATCH", path, patch, content_type=MERGE_PATCH)

    def _client_config(self, address: str) -> Object:
        return {"url": self.url + address, "caBundle": self._replicas.ca_bundle}

    async def _wait_until_seen(self) -> None:
        for webhook_type in {served.type for served in self.paths} or _FOR_CONVERSIONS:
            if problem := await self._probe(webhook_type):
                log.warning("The API server cannot call the webhooks at %s: %s", self.url, problem)

    async def _probe(self, webhook_type: WebhookType) -> str:
        """Wait until the API server calls this server. Return why it cannot, or "".

        This adds a configuration that matches only one dry-run request, and repeats that request.
        The API server learns of configurations in order, so by then it knows the real ones too.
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
        # Use kube-system, which other webhooks for ConfigMaps usually exclude.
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
                    return ""  # The probe has arrived, or this account may not send it.
            await asyncio.sleep(0.01)
        return "it has not taken up the configuration"


def _annotations(obj: Object) -> dict[str, str]:
    return obj["metadata"].get("annotations") or {}
