"""Installs the webhook configurations of `settings.admission.managed`, which replicas share."""

import asyncio
import base64
import logging
import re
from collections.abc import Iterable
from itertools import count
from typing import TYPE_CHECKING, Any

from pilothouse.kopf.internals import build_webhooks
from pilothouse.kopf.registration import admission_handlers
from pilothouse.kube.api import Api
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.errors import ApiError
from pilothouse.kube.kind import Object
from pilothouse.webhook.configurations import KINDS
from pilothouse.webhook.replicas import Endpoint, SharedConfiguration

if TYPE_CHECKING:
    from pilothouse.webhook.certificates import Certificates

log = logging.getLogger("pilothouse.kopf")


class ManagedConfigurations:
    """The mutating and the validating configuration. With no `name`, nothing is installed."""

    def __init__(
        self, cluster: ClusterConfig, name: str | None, registry: Any, insights: Any
    ) -> None:
        self.certificates: Certificates | None = None  # None if the operator has its own server.
        self._cluster, self._name = cluster, name or ""
        self._registry, self._insights = registry, insights
        self._client_config: Object | None = None
        self._changed = asyncio.Event()

    def point_at(self, client_config: Object) -> None:
        self._client_config = client_config
        self._changed.set()

    async def keep_installed(self) -> None:
        """Keep the entries in step with the server's address and the cluster's kinds.

        When this is cancelled, it takes this replica out of both configurations.
        """
        if not self._name:
            await asyncio.Event().wait()
        api = Api(self._cluster)
        shared = {
            webhook_type: SharedConfiguration(api, kind, self._name, self._endpoint)
            for webhook_type, kind in KINDS.items()
        }
        helpers = [asyncio.create_task(each.keep_renewing()) for each in shared.values()]
        helpers.append(asyncio.create_task(self._follow_kinds()))
        try:
            while True:
                await self._changed.wait()
                self._changed.clear()
                for webhook_type, configuration in shared.items():
                    await self._install(webhook_type, configuration)
        finally:
            for task in helpers:
                task.cancel()
            try:
                if self._client_config is not None:
                    await asyncio.gather(*(self._leave(*each) for each in shared.items()))
            finally:
                await api.transport.close()

    async def _follow_kinds(self) -> None:
        async with self._insights.revised:
            while True:
                await self._insights.revised.wait()
                if self._client_config is not None:
                    self._changed.set()

    async def _install(self, webhook_type: str, configuration: SharedConfiguration) -> None:
        configuration.offer(self._entries(webhook_type))
        try:
            await configuration.renew()
        except ApiError as error:
            # The next renewal tries again, unless the API server has refused for good.
            if error.code < 500 and error.code not in (401, 429):
                raise

    async def _leave(self, webhook_type: str, configuration: SharedConfiguration) -> None:
        try:
            await configuration.leave(self._entries(webhook_type, persistent_only=True))
        except (ApiError, OSError) as error:
            log.warning("Could not remove kopf's webhooks: %s", str(error) or "timed out")

    def _endpoint(self) -> Endpoint:
        config, own = self._client_config or {}, self.certificates
        ca = own.ca_bundle if own else base64.b64decode(config.get("caBundle") or "")
        return Endpoint(config.get("url") or "", ca)

    def _entries(self, webhook_type: str, *, persistent_only: bool = False) -> list[Object]:
        handlers = admission_handlers(self._registry)
        client_config: Any = self._client_config
        entries = build_webhooks(
            [each for each in handlers if each.reason.value == webhook_type],
            resources=sorted(self._insights.webhook_resources, key=tuple),
            name_suffix=self._name,
            client_config=client_config,
            persistent_only=persistent_only,
        )
        return _with_valid_names(_merged(entries))


def _merged(entries: Iterable[Object]) -> list[Object]:
    """Join the entries that differ only in their rules, so that a path is called once."""
    merged: list[Object] = []
    for entry in entries:
        if same := next((e for e in merged if e | {"rules": entry["rules"]} == entry), None):
            same["rules"] += [rule for rule in entry["rules"] if rule not in same["rules"]]
        else:
            merged.append(entry)
    return merged


def _with_valid_names(entries: Iterable[Object]) -> list[Object]:
    """Give each entry a distinct DNS name. kopf uses the handler's id, which may be invalid."""
    named: dict[str, Object] = {}
    for entry in entries:
        labels = re.sub(r"[^a-z0-9.]", "-", entry["name"].lower()).split(".")
        first, *rest = (label.strip("-") or "handler" for label in labels)
        choices = (".".join([f"{first}-{n}" if n > 1 else first, *rest]) for n in count(1))
        name = next(each for each in choices if each not in named)
        named[name] = entry | {"name": name}
    return list(named.values())
