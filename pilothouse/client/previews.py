"""Finds out what a write is about to change, before it is sent."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from pilothouse.client.api_request import OBJECT_VIEWS, WRITE_VERBS, ApiRequest
from pilothouse.client.connection import Caller, Connection
from pilothouse.client.effects import differences, version_of
from pilothouse.kube.errors import ApiError, Forbidden, NotFound
from pilothouse.kube.kind import is_terminating

# The subresources whose writes are known to honour a dry run.
_DRY_RUN_SUBRESOURCES = (
    *OBJECT_VIEWS,
    "approval",
    "ephemeralcontainers",
    "eviction",
    "finalize",
    "resize",
)


def why_no_dry_run(request: ApiRequest) -> str:
    """Return why the server might carry out this write even as a dry run, or else ""."""
    if request.method not in WRITE_VERBS or request.subresource not in _DRY_RUN_SUBRESOURCES:
        return "it has no dry run"
    if not request.resource.is_stored:
        return "Kubernetes does not store this kind itself, so its API may ignore a dry run"
    if request.method == "DELETE" and not isinstance(request.body, dict | None):
        return "its body is not a DeleteOptions"
    return ""


async def send_as_dry_run(
    send: Callable[..., Awaitable[tuple[int, Any]]], request: ApiRequest
) -> tuple[int, Any]:
    """Send a write with `Transport.request` or its like. Check `why_no_dry_run` first."""
    body, params = request.body, {**request.params, "dryRun": "All"}
    if request.method == "DELETE" and body is not None:
        body = {**request.sent, "dryRun": ["All"]}  # The server then ignores the query.
    elif request.method != "DELETE" and request.field_manager:
        params.setdefault("fieldManager", request.field_manager)
    # A creation is sent to the collection.
    path = request._replace(name="").path if request.is_create else request.path
    return await send(request.method, path, body, params=params, content_type=request.content_type)


async def would_change(connection: Connection, request: ApiRequest) -> bool:
    """Return false only if a dry run shows that the write would be refused, or change nothing.

    It raises `ApiError` if the API server fails to answer the dry run.
    """
    transport = connection.api.transport
    if why_no_dry_run(request) or (request.body is None and request.method != "DELETE"):
        return True
    try:
        status, after = await send_as_dry_run(transport.request, request)
    except ApiError as error:
        # A 429 with no Retry-After is the refusal of an eviction.
        if error.code >= 500 or error.code == 401 or error.retry_after is not None:
            raise
        return False
    if status == 201:
        return True
    if request.verb == "deletecollection":
        return not all(map(is_terminating, after.get("items") or ()))
    _, entry = connection.cache.lookup(request.resource.kind, request.key)
    if entry and entry.version == version_of(after) and request.subresource != "scale":
        before = entry.load()
    else:
        whole = request if request.subresource == "scale" else request._replace(subresource="")
        try:
            _, before = await transport.request("GET", whole.path)
        except (Forbidden, NotFound):
            return True
    if request.method == "DELETE":
        return not is_terminating(before)
    return bool(differences(request, before, after))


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
