"""Wraps kopf's watches. Those of the operator's kinds are fed from the manager's informers."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from typing import Any

from pilothouse.cache.namespaces import is_pattern
from pilothouse.kopf import outages
from pilothouse.kopf.controller import KopfController
from pilothouse.kopf.kinds import KopfKinds
from pilothouse.kopf.loop_bridge import LoopBridge
from pilothouse.kopf.peering import Peering
from pilothouse.kopf.watch_stream import WatchStream


class WatchWrappers:
    def __init__(
        self, kinds: KopfKinds, peering: Peering, manager: LoopBridge, kopf: LoopBridge
    ) -> None:
        self._kinds, self._peering, self._manager, self._kopf = kinds, peering, manager, kopf
        # The keys are the group and kind, and then the version.
        self._controllers: dict[tuple[str, str], dict[str, KopfController]] = {}

    def controller_of(self, api_version: str, kind: str) -> KopfController | None:
        group, _, version = api_version.rpartition("/")
        versions = self._controllers.get((group, kind), {})
        return versions.get(version) or next(iter(versions.values()), None)

    async def on_namespaces(self, observe: Callable[..., Awaitable[None]], **given: Any) -> None:
        """Scan namespaces only for a pattern, so that exact names need no permission on them."""
        settings, namespaces = given["settings"], given["namespaces"]
        scanning = replace(settings.scanning, disabled=not any(map(is_pattern, namespaces)))
        await observe(**given | {"settings": replace(settings, scanning=scanning)})

    def on_watch(
        self, watch: Callable[..., AsyncIterator[Any]], **given: Any
    ) -> AsyncIterator[Any]:
        if given.get("operator_paused") is not None:
            return self._from_informer(
                given["resource"], given["namespace"], given["operator_paused"]
            )
        # These are kopf's own watches of CRDs, namespaces and peers.
        if (given["resource"].group, given["resource"].plural) == ("", "namespaces"):
            return outages.keep_watching_namespaces(watch, **given)
        events = outages.keep_watching(watch, **given)
        return self._peering.noting_peers(events, given["resource"])

    async def _from_informer(
        self, resource: Any, namespace: str | None, peer_pause: Any
    ) -> AsyncIterator[Any]:
        self._peering.follow(peer_pause)
        controller = await self._manager.call(
            self._kopf, lambda: self._kinds.controller_of(resource)
        )
        versions = self._controllers.setdefault((resource.group, resource.kind), {})
        versions[resource.version] = controller
        stream = WatchStream(controller, self._manager, self._kopf)
        async for event in stream.events(namespace or "", peer_pause):
            yield event
