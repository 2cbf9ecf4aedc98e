"""Keeps kopf running while a part of the API is down, as an aggregated API often is.

kopf normally exits once it runs out of retries. Here that would stop the native controllers too.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import aiohttp

from pilothouse.kopf import internals
from pilothouse.kopf.kinds import KopfKinds

log = logging.getLogger("pilothouse.kopf")

RETRY_EVERY = 15.0  # seconds
_DISCOVERY_TIMEOUT = 30
_OUTAGES = (internals.ApiDown, aiohttp.ClientError, TimeoutError)


class DiscoveryWrappers:
    def __init__(self, kinds: KopfKinds) -> None:
        self._kinds = kinds
        self._known: dict[str, Collection[Any]] = {}  # The resources of each GROUP/VERSION.

    async def on_api_version(
        self, read: Callable[..., Awaitable[Collection[Any]]], **given: Any
    ) -> Collection[Any]:
        """Read the kinds of an API version. If it does not answer, return the last known kinds."""
        api, settings = f"{given['group']}/{given['version']}", given["settings"]
        if given["group"] in internals.OWN_GROUPS:
            return await read(**given)
        once = replace(settings.networking, error_backoffs=(), request_timeout=_DISCOVERY_TIMEOUT)
        try:
            self._known[api] = await read(
                **given | {"settings": replace(settings, networking=once)}
            )
        except (*_OUTAGES, internals.ApiRefusal):
            if api not in self._kinds.apis_down:
                log.warning("The API %s does not answer. kopf goes on with the others.", api)
            self._kinds.apis_down |= {api}
        else:
            self._kinds.apis_down -= {api}
        return self._known.get(api, ())

    async def retry_discovery(self, insights: Any) -> None:
        """Repeat discovery for the APIs that are down, until they answer."""
        await insights.ready_resources.wait()
        kinds = self._kinds
        while True:
            await asyncio.sleep(RETRY_EVERY)
            for group in {api.partition("/")[0] for api in kinds.apis_down}:
                with suppress(*_OUTAGES, internals.ApiRefusal):
                    await internals.discover_again(
                        group, settings=kinds.settings, registry=kinds.registry, insights=insights
                    )


async def keep_watching(
    watch: Callable[..., AsyncIterator[Any]], **given: Any
) -> AsyncIterator[Any]:
    """Restart a watch whenever it fails. Each start lists the objects, so no change is missed."""
    while True:
        try:
            async for event in watch(**given):
                yield event
        except (*_OUTAGES, internals.WatchFailed) as error:
            log.warning(
                "kopf's watch of %s failed, and will start again: %r", given["resource"], error
            )
        await asyncio.sleep(RETRY_EVERY)


async def keep_watching_namespaces(
    watch: Callable[..., AsyncIterator[Any]], **given: Any
) -> AsyncIterator[Any]:
    """Watch namespaces, and retry after a refusal, so that kopf has the same ones as the manager.

    kopf normally gives up at a refusal. It also ignores the namespaces that only a later list
    shows, so those are passed on as added. The manager's own watch reports the refusal.
    """
    while True:
        with suppress(internals.ApiRefusal):
            async for event in keep_watching(watch, **given):
                is_listed = event is not internals.LISTED and event["type"] is None
                yield {**event, "type": "ADDED"} if is_listed else event
        await asyncio.sleep(RETRY_EVERY)
