"""Checks the cluster, and waits for a plan's cache to fill. A failed list is not retried."""

import asyncio
from urllib.parse import quote

from pilothouse.cache.reflector import WatchState
from pilothouse.client.connection import Connection
from pilothouse.client.events import EVENT
from pilothouse.inputs.errors import StartupError
from pilothouse.kube.errors import ApiError, ClusterUnreachable, Forbidden, NotFound
from pilothouse.kube.transport import Transport

_FIRST_ANSWER = 15  # seconds


async def check_cluster(connection: Connection) -> list[str]:
    """Check that the cluster answers, and that the namespaces which were named exist.

    Return the namespaces that the user has no way to check.
    """
    unchecked = []
    transport, namespaces = connection.api.transport, connection.namespaces
    try:
        await transport.request("GET", "/api", timeout=_FIRST_ANSWER)
        for name in (each for each in namespaces.given if each not in namespaces.patterns):
            if (exists := await _exists(transport, name)) is None:
                unchecked.append(name)
            elif not exists:
                raise StartupError(f"The cluster has no namespace {name}.")
    except ClusterUnreachable as error:
        raise StartupError(error.message) from None
    except ApiError as error:
        server = connection.api.config.server
        raise StartupError(f"{server} has answered with {error.code}: {error}") from None
    return unchecked


async def _exists(transport: Transport, namespace: str) -> bool | None:
    """Return whether the namespace exists, or None if the account has no way to check.

    Few operators may read a Namespace. If this one may not, create an Event in it as a dry run.
    """
    path = f"/api/v1/namespaces/{quote(namespace)}"
    try:
        try:
            await transport.request("GET", path)
        except Forbidden:
            await transport.request("POST", f"{path}/events", EVENT.new("pilothouse-plan"))
    except NotFound:
        return False
    except Forbidden:
        return None
    except ApiError as error:
        if error.code != 422:  # The server checks the namespace before it validates the Event.
            raise
    return True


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
