"""Keeps kopf running while a part of the API is down, as an aggregated API often is.

Plain kopf ends once its retries are spent. Here that would end the native controllers too.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

import aiohttp

from pilothouse.kopf import internals

log = logging.getLogger("pilothouse.kopf")

RETRY_EVERY = 15.0  # seconds
_DISCOVERY_TIMEOUT = 30
_OUTAGES = (internals.ApiDown, aiohttp.ClientError, TimeoutError)


class DiscoveryWrappers:
    def __init__(self, on_change: Callable[[list[str]], None]) -> None:
        """`on_change` is given the API versions that do not answer."""
        self._on_change = on_change
        self._down: set[tuple[str, str]] = set()  # Each is a group and a version.
        self._known: dict[tuple[str, str], Collection[Any]] = {}

    async def on_resources(self, observe: Callable[..., Awaitable[None]], **given: Any) -> None:
        retrying = asyncio.create_task(self._keep_asking(given))
        try:
            await observe(**given)
        finally:
            retrying.cancel()

    async def on_api_version(
        self, read: Callable[..., Awaitable[Collection[Any]]], **given: Any
    ) -> Collection[Any]:
        """An API version that does not answer keeps the kinds that it last had."""
        api, settings = (given["group"], given["version"]), given["settings"]
        if given["group"] in internals.OWN_GROUPS:
            return await read(**given)
        once = replace(settings.networking, error_backoffs=(), request_timeout=_DISCOVERY_TIMEOUT)
        try:
            self._known[api] = await read(
                **given | {"settings": replace(settings, networking=once)}
            )
        except (*_OUTAGES, internals.ApiRefusal):
            self._set_down(self._down | {api})
        else:
            self._set_down(self._down - {api})
        return self._known.get(api, ())

    def _set_down(self, down: set[tuple[str, str]]) -> None:
        for api in down - self._down:
            log.warning("The API %s/%s does not answer. kopf goes on with the others.", *api)
        if down != self._down:
            self._down = down
            self._on_change(sorted(map("/".join, down)))

    async def _keep_asking(self, given: dict[str, Any]) -> None:
        await given["insights"].ready_resources.wait()
        while True:
            await asyncio.sleep(RETRY_EVERY)
            for group in {group for group, _ in self._down}:
                with suppress(*_OUTAGES, internals.ApiRefusal):
                    await internals.discover_again(group, **given)


async def keep_watching(
    watch: Callable[..., AsyncIterator[Any]], **given: Any
) -> AsyncIterator[Any]:
    """A watch that is started again lists its objects first, so it misses no change."""
    while True:
        try:
            async for event in watch(**given):
                yield event
        except (*_OUTAGES, internals.WatchFailed) as error:
            log.warning(
                "kopf's watch of %s failed, and will start again: %r", given["resource"], error
            )
        await asyncio.sleep(RETRY_EVERY)
