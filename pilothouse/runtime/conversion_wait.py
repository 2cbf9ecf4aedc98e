"""Delays start-up code until the API server can call the conversion webhook.

A Service sends calls only to ready replicas, and a replica is ready only after its start-up code
has run. So if no other replica converts, this one must be ready early.
"""

import asyncio
import logging
import time
from itertools import product

from pilothouse.cache.watched_namespaces import WatchedNamespaces
from pilothouse.kube.api import Api
from pilothouse.kube.errors import ApiError, UnknownKind, answered_status
from pilothouse.kube.kind import Kind
from pilothouse.registry.registry import Registry
from pilothouse.webhook.server import WebhookServer

log = logging.getLogger("pilothouse")

_TIMEOUT = 120  # seconds
_ASK_EVERY = 0.5


def kinds_read_at_start(registry: Registry) -> list[Kind]:
    """Return the converted kinds' versions, if a lifespan or kopf's start-up may read them."""
    conversions = registry.conversions if registry.planned_lifespans() or registry.kopf else ()
    return list(dict.fromkeys(kind for each in conversions for kind in (each.hub, each.old)))


class ConversionWait:
    def __init__(self, api: Api, registry: Registry, namespaces: WatchedNamespaces) -> None:
        self.needs_traffic = False  # It is set once a read has failed for lack of a conversion.
        self._api, self._kinds = api, kinds_read_at_start(registry)
        self._watched = namespaces
        self._allowed = [namespace for _, _, namespace in registry.allowed if namespace]

    async def wait(self, server: WebhookServer) -> None:
        """Wait until the kinds can be read, or until a conversion is called, even if it fails."""
        deadline = time.monotonic() + _TIMEOUT
        while (error := await self._first_failure()) and not server.was_called:
            if time.monotonic() > deadline:
                log.warning("Starting, though the API server cannot call conversions: %s", error)
                return
            if answered_status(error) and not self.needs_traffic:
                log.info("Waiting until the API server can call conversions: %s", error)
                self.needs_traffic = True
            await asyncio.sleep(_ASK_EVERY)

    async def _first_failure(self) -> ApiError | None:
        if self._kinds:
            await self._watched.wait_until_settled()
        namespaces = dict.fromkeys([*self._watched.names, *self._allowed])
        for kind, namespace in product(self._kinds, namespaces):
            try:
                await self._read_one(kind, namespace)
            except ApiError as error:
                if not isinstance(error, UnknownKind) and (error.code >= 500 or error.code == 429):
                    return error
        return None

    async def _read_one(self, kind: Kind, namespace: str) -> None:
        resource, request = await self._api.discovery.resolve(kind), self._api.transport.request
        _, page = await request("GET", resource.path(namespace), params={"limit": "1"})
        # A list may come from the API server's cache of converted objects. A get does not.
        for metadata in (each["metadata"] for each in page["items"][:1]):
            await request("GET", resource.path(metadata.get("namespace", ""), metadata["name"]))
