"""The transport of every client in a plan's process. It has no way to send a real write."""

import posixpath
from collections.abc import Awaitable, Callable, Mapping
from copy import copy
from functools import partial
from typing import Any, NoReturn, Self
from urllib.parse import unquote

from pilothouse.cache.shared import SharedCache
from pilothouse.client.api_request import JSON, OBJECT_VIEWS, ApiRequest, parse_request
from pilothouse.client.previews import Answer, Send, send_as_dry_run, stored_object, why_no_dry_run
from pilothouse.kube import codec
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.discovery import Discovery
from pilothouse.kube.errors import UnknownKind
from pilothouse.kube.kind import Key, Object
from pilothouse.kube.selectors import Selector
from pilothouse.kube.transport import Transport
from pilothouse.plan.dry_writes import DryWrite, missing
from pilothouse.plan.other_clients import is_connection, is_review
from pilothouse.plan.overlay import ObjectId, Overlay, current_overlay


class DryRunTransport(Transport):
    """Sends each write as a dry run or refuses it, and makes reads reflect those writes."""

    is_dry_run = True

    def __init__(self, config: ClusterConfig) -> None:
        super().__init__(config)
        self._server = config.server
        self._discovery = Discovery(self)
        self._own_overlay: Overlay | None = None
        self._cache = SharedCache()

    def for_overlay(self, overlay: Overlay, cache: SharedCache) -> Self:
        """Return a transport that shares this one's connections, and always uses this overlay."""
        bound = copy(self)
        bound._own_overlay, bound._cache = overlay, cache
        return bound

    @property
    def _overlay(self) -> Overlay:
        """The run's overlay. A client for another cluster has none, so it uses the caller's."""
        return self._own_overlay or current_overlay.get()

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = JSON,
        check: Callable[[], None] | None = None,
        **options: Any,
    ) -> Answer:
        location = posixpath.normpath(unquote(path.partition("?")[0]))
        if is_connection(location):
            raise self._overlay.refuse(f"A plan cannot connect to {location}.")
        send: Send = partial(super().request, check=check, **options)
        is_read = method in ("GET", "HEAD")
        if is_read and not self._overlay.objects:
            return await send(method, path, params=params)
        request = await parse_request(self._discovery, method, path, body, content_type, "")
        if request:
            request = request._replace(params={**request.params, **(params or {})})
        if is_read:
            read = partial(send, method, path, params=params)
            return await (self._read(request, read) if request else read())
        if request is None:
            raise self._overlay.refuse(f"A plan cannot send {method} {location} as a dry run.")
        if method == "POST" and is_review(request.path):
            return await send(method, request.path, body)
        return await self._write(request, send)

    async def _write(self, request: ApiRequest, send: Send) -> Answer:
        if self._discovery.known(request.resource.kind) is None:
            raise UnknownKind(f"The cluster does not serve {request.path}.")
        if reason := why_no_dry_run(request):
            raise self._overlay.refuse(
                f"A plan cannot send {request.method} {request.path}, because {reason}."
            )
        send_dry = partial(send_as_dry_run, send)
        if request.is_dry_run or request.resource.kind.kind == "Event":
            return await send_dry(request)
        stored = partial(stored_object, super().request, self._cache)
        write = DryWrite(request, self._server, self._overlay, send_dry, stored)
        status, answer = await write.perform()
        return status, _copy_of(answer)

    def forward(self, method: str, path: str, *arguments: Any, **options: Any) -> NoReturn:
        raise self._overlay.refuse(f"A plan cannot forward {method} {path}.")

    async def websocket(self, path: str, *arguments: Any, **options: Any) -> NoReturn:
        raise self._overlay.refuse(f"A plan cannot connect to {path}.")

    async def _read(self, request: ApiRequest, read: Callable[[], Awaitable[Answer]]) -> Answer:
        kind = request.resource.kind
        if not request.name:
            status, page = await read()
            changed = self._overlay.of_kind(self._server, kind)
            return status, _overlaid_page(page, changed, request) if changed else page
        object_id = ObjectId(self._server, kind, request.key, request.subresource == "scale")
        pending = (
            self._overlay.objects.get(object_id) if request.subresource in OBJECT_VIEWS else None
        )
        if pending is None:
            return await read()
        if pending.after is None:
            raise missing(request)
        return 200, _copy_of(pending.after)


def _overlaid_page(
    page: Object, changed: Mapping[Key, Object | None], request: ApiRequest
) -> Object:
    """Return one page of a list, with the changed objects in place of the stored ones."""
    items = {_key_of(each): each for each in page.get("items") or ()}
    selector = Selector.parse(request.params.get("labelSelector"))
    # Only the API server can evaluate a field selector, so such a list gains no objects.
    may_add = not request.params.get("fieldSelector")
    is_last = not page["metadata"].get("continue")
    for key, obj in changed.items():
        was_listed = items.pop(key, None) is not None
        is_placed_here = is_last if may_add else was_listed
        is_in_scope = is_placed_here and request.namespace in ("", key[0])
        if obj and is_in_scope and selector.matches(obj["metadata"].get("labels") or {}):
            items[key] = _copy_of(obj)
    return {**page, "items": [items[key] for key in sorted(items)]}


def _key_of(obj: Object) -> Key:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def _copy_of(value: Object) -> Any:
    return codec.decode(codec.encode_for_cache(value))
