"""Finds out what a write is about to change, before it is sent."""

from collections.abc import Awaitable, Callable
from typing import Any

from pilothouse.cache.shared import SharedCache
from pilothouse.client.api_request import OBJECT_VIEWS, WRITE_VERBS, ApiRequest
from pilothouse.client.connection import Connection
from pilothouse.client.effects import differences, version_of
from pilothouse.kube.errors import ApiError, Forbidden, NotFound
from pilothouse.kube.kind import Object, is_terminating

Answer = tuple[int, Any]
Send = Callable[..., Awaitable[Answer]]  # It works like `Transport.request`.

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


async def send_as_dry_run(send: Send, request: ApiRequest) -> Answer:
    """Send a write as a dry run. Check `why_no_dry_run` first."""
    body, params = request.body, {**request.params, "dryRun": "All"}
    if request.method == "DELETE" and body is not None:
        body = {**request.sent, "dryRun": ["All"]}  # The server then ignores the query.
    elif request.method != "DELETE" and request.field_manager:
        params.setdefault("fieldManager", request.field_manager)
    # A creation is sent to the collection.
    path = request._replace(name="").path if request.is_create else request.path
    return await send(request.method, path, body, params=params, content_type=request.content_type)


async def stored_object(
    send: Send, cache: SharedCache, request: ApiRequest, version: str | None
) -> Object:
    """Return a write's object as it is stored. The cache answers if it has the given version."""
    is_scale = request.subresource == "scale"
    _, entry = cache.lookup(request.resource.kind, request.key)
    if entry and version in (None, entry.version) and not is_scale:
        return entry.load()
    whole = request if is_scale else request._replace(subresource="")
    found: Object = (await send("GET", whole.path))[1]
    return found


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
    try:
        before = await stored_object(
            transport.request, connection.cache, request, version_of(after)
        )
    except (Forbidden, NotFound):
        return True
    if request.method == "DELETE":
        return not is_terminating(before)
    return bool(differences(request, before, after))
