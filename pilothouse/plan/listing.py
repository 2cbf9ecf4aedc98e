"""Fills a plan's cache. Whatever keeps it from being complete is an error, and is not retried."""

import asyncio
from urllib.parse import quote

from pilothouse.cache.reflector import WatchState
from pilothouse.client.connection import Connection
from pilothouse.inputs.errors import StartupError
from pilothouse.kube.errors import ApiError, ClusterUnreachable, Forbidden, NotFound

_FIRST_ANSWER = 15  # seconds


async def check_cluster(connection: Connection) -> None:
    """Check that the cluster answers, and that the namespaces which were named exist."""
    transport, namespaces = connection.api.transport, connection.namespaces
    try:
        await transport.request("GET", "/api", timeout=_FIRST_ANSWER)
        for name in (each for each in namespaces.given if each not in namespaces.patterns):
            try:
                await transport.request("GET", f"/api/v1/namespaces/{quote(name)}")
            except NotFound:
                raise StartupError(f"The cluster has no namespace {name}.") from None
            except Forbidden:
                pass  # An operator's own role rarely covers namespaces.
    except ClusterUnreachable as error:
        raise StartupError(error.message) from None
    except ApiError as error:
        server = connection.api.config.server
        raise StartupError(f"{server} has answered with {error.code}: {error}") from None


async def wait_until_listed(connection: Connection) -> None:
    while True:
        if connection.namespaces.is_settled and (problem := connection.namespaces.why_none()):
            raise StartupError(f"Cannot plan: {problem.partition(', so ')[0]}.")
        for informer in connection.cache:
            for _, fault in informer.faults():
                # The API server answers 429 while it fills its own cache of a kind.
                if getattr(fault.error, "code", None) != 429:
                    raise StartupError(f"Cannot list {informer.kind}: {fault.detail}")
        watches = [each for informer in connection.cache for each in informer.reflectors.values()]
        has_started = all(informer.reflectors for informer in connection.cache)
        if has_started and all(each.state is WatchState.WATCHING for each in watches):
            return
        await asyncio.sleep(0.02)
