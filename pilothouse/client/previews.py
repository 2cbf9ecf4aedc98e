"""Finds out what a write is about to change, before it is sent."""

from contextlib import suppress

from pilothouse.client.api_request import OBJECT_VIEWS, ApiRequest
from pilothouse.client.connection import Caller, Connection
from pilothouse.kube.errors import ApiError


async def read_if_unseen(caller: Caller, connection: Connection, request: ApiRequest) -> None:
    """Read the object of an update, unless the recorder already has a copy to compare with."""
    if request.method not in ("PUT", "PATCH") or request.subresource not in OBJECT_VIEWS:
        return
    kind, key = request.resource.kind, request.key
    is_cached, _ = connection.cache.lookup(kind, key)
    if not (is_cached or caller.seen.get(kind, key)):
        with suppress(ApiError, ValueError):  # The write's effect is then recorded as unknown.
            _, found = await connection.api.transport.request("GET", request.path)
            caller.seen.add(found)
