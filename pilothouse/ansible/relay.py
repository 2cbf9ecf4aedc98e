"""Passes HTTP responses and WebSockets between a playbook and the API server, unchanged."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress

import aiohttp
from aiohttp import web

from pilothouse.kube.transport import Transport

# These headers belong to one connection, or to an encoding that the proxy removes.
_NOT_PASSED = (
    "accept-encoding",
    "authorization",
    "connection",
    "content-encoding",
    "content-length",
    "expect",
    "host",
    "keep-alive",
    "sec-websocket-",
    "transfer-encoding",
    "upgrade",
)
_REASONS = {400: "BadRequest", 401: "Unauthorized", 403: "Forbidden", 503: "ServiceUnavailable"}


def headers_of(message: web.Request | aiohttp.ClientResponse) -> list[tuple[str, str]]:
    headers: Iterable[tuple[str, str]] = message.headers.items()
    return [(name, value) for name, value in headers if not name.lower().startswith(_NOT_PASSED)]


def refusal(code: int, message: str) -> web.Response:
    status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code}
    body = status | {"reason": _REASONS.get(code, ""), "message": message}
    return web.json_response(body, status=code)


def buffered(response: aiohttp.ClientResponse, body: bytes) -> web.Response:
    return web.Response(status=response.status, headers=headers_of(response), body=body)


async def stream(
    request: web.Request,
    response: aiohttp.ClientResponse,
    on_line: Callable[[bytes], None] | None = None,
) -> web.StreamResponse:
    """Stream a response that may be large or endless, such as a list, a watch or a log.

    `on_line` is given each whole line before the playbook gets the end of that line.
    """
    answer = web.StreamResponse(status=response.status, headers=headers_of(response))
    unfinished = bytearray()
    try:
        await answer.prepare(request)
        async for chunk in response.content.iter_any():
            if on_line:
                unfinished += chunk
                if b"\n" in chunk:
                    *lines, unfinished = unfinished.split(b"\n")
                    for line in lines:
                        on_line(bytes(line))
            await answer.write(chunk)
    except (aiohttp.ClientError, OSError):
        # If the connection ended cleanly, the playbook would mistake half a response for all of it.
        if request.transport:
            request.transport.abort()
    return answer


async def tunnel(transport: Transport, request: web.Request) -> web.StreamResponse:
    """Connect a WebSocket through to the API server, for exec, attach, copy and port-forward."""
    if request.headers["Upgrade"].lower() != "websocket":
        return refusal(400, "The proxy passes WebSockets, not SPDY. Use kubectl 1.31 or newer")
    offered = ",".join(request.headers.getall("Sec-WebSocket-Protocol", ()))
    protocols = [protocol.strip() for protocol in offered.split(",") if protocol]
    path = request.rel_url.raw_path_qs
    async with await transport.websocket(path, headers_of(request), protocols) as server:
        chosen = [server.protocol] if server.protocol else []
        client = web.WebSocketResponse(protocols=chosen, max_msg_size=0)
        await client.prepare(request)
        await asyncio.gather(_copy(server, client), _copy(client, server))
    return client


async def _copy(
    source: aiohttp.ClientWebSocketResponse | web.WebSocketResponse,
    target: aiohttp.ClientWebSocketResponse | web.WebSocketResponse,
) -> None:
    with suppress(ConnectionError):
        async for message in source:
            if message.type is aiohttp.WSMsgType.BINARY:
                await target.send_bytes(message.data)
            elif message.type is aiohttp.WSMsgType.TEXT:
                await target.send_str(message.data)
    await target.close()
