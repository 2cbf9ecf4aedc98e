"""Intercepts the requests that an operator sends with a Kubernetes client of its own.

The official client uses urllib3, pykube uses requests, kr8s uses httpx, and kopf and
kubernetes_asyncio use aiohttp. This module wraps the method that sends a request in each library.
It has three users:

- The Secrets in a request or an answer are remembered, so that their values are masked.
- Hosted kopf sets `current_interceptor`, to pause and record its handlers' writes.
- `pilothouse plan` calls `guard_requests`, to refuse every such write.

Every other request is sent untouched.
"""

import functools
import http.client
import importlib
import importlib.util
import io
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    contextmanager,
    nullcontext,
)
from contextvars import ContextVar
from typing import Any, NamedTuple
from urllib.parse import SplitResult, parse_qs, urlencode, urljoin, urlsplit

from pilothouse.client.api_request import json_or_none
from pilothouse.kube.codec import object_in
from pilothouse.kube.transport import USER_AGENT
from pilothouse.masking.refusals import remember_refusal
from pilothouse.masking.secrets import is_secrets_path, remember, remember_json


class HttpRequest(NamedTuple):
    method: str
    url: SplitResult
    headers: Mapping[str, str]  # The names are in lower case.
    body: bytes


class HttpAnswer(NamedTuple):
    status: int  # 0 if no answer came.
    body: bytes = b""
    warnings: Sequence[str] = ()


class Exchange:
    """One intercepted request. A wrapper sends it inside `sending`, then calls `answered`."""

    def __init__(self, request: HttpRequest) -> None:
        self.request, self.answer = request, HttpAnswer(0)

    def sending(self) -> AbstractContextManager[None]:
        return nullcontext()

    def sending_async(self) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    def answered(self, status: int, body: bytes, warnings: Sequence[str]) -> None:
        self.answer = HttpAnswer(status, body, warnings)
        if is_secrets_path(self.request.url.path):
            remember_json(body)
        if status >= 400 and self.request.method != "GET":
            remember_refusal(object_in(body), [json_or_none(self.request.body)])


# An interceptor returns None for a request that does not concern it.
Interceptor = Callable[[HttpRequest], Exchange | None]
current_interceptor: ContextVar[Interceptor | None] = ContextVar("interceptor", default=None)
# One wrapped method can call another, as requests does for a redirect. Only the outer call counts.
_is_sending: ContextVar[bool] = ContextVar("is_sending", default=False)
# Each is called with the method and the URL of every request, and may raise.
_guards: list[Callable[[str, str], None]] = []


def guard_requests(guard: Callable[[str, str], None]) -> None:
    """Show every request to `guard` from now on, including those of urllib and of WebSockets."""

    def put_request(
        send: Any, connection: Any, method: str, url: str, *args: Any, **given: Any
    ) -> Any:
        guard(method, url)
        return send(connection, method, url, *args, **given)

    def connect(send: Any, socket: Any, url: str, **given: Any) -> Any:
        guard("GET", url)
        return send(socket, url, **given)

    _guards.append(guard)
    install(import_all=True)
    _wrap(http.client.HTTPConnection, "putrequest", put_request)
    if importlib.util.find_spec("websocket"):  # The official client uses it for exec.
        _wrap(importlib.import_module("websocket").WebSocket, "connect", connect)


def install(*, import_all: bool = False) -> None:
    """Wrap the libraries that are imported, or all that are installed. It is safe to call again."""
    # The official client is slow to import, so a handler may import it only when it first runs.
    for name in ("urllib3", "requests", "httpx") if import_all else ("urllib3",):
        if importlib.util.find_spec(name):
            importlib.import_module(name)
    for module_name, class_name, method, wrapper in (
        ("urllib3", "PoolManager", "urlopen", _send_urllib3),
        ("requests", "Session", "send", _send_requests),
        ("httpx", "Client", "send", _send_httpx),
        ("httpx", "AsyncClient", "send", _send_httpx_async),
        ("aiohttp", "ClientSession", "_request", _send_aiohttp),
        ("kubernetes.watch.watch", "Watch", "unmarshal_event", _read_watch_event),
        ("kubernetes.aio.watch.watch", "Watch", "unmarshal_event", _read_watch_event),
        ("kubernetes_asyncio.watch.watch", "Watch", "unmarshal_event", _read_watch_event),
    ):
        if module := sys.modules.get(module_name):
            _wrap(getattr(module, class_name), method, wrapper)


@functools.cache
def _wrap(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, wrapped)


def _intercept(method: str, url: str, headers: Any, body: object) -> Exchange | None:
    """Return None for a request that should be sent untouched."""
    for guard in _guards:
        guard(method, url)
    interceptor, has_secrets = current_interceptor.get(), is_secrets_path(url)
    if not (interceptor or has_secrets) or _is_sending.get():
        return None
    address = urlsplit(url)
    if parse_qs(address.query).get("watch", ["0"])[0].lower() not in ("0", "false"):
        return None  # The answer to a watch never ends, so it cannot be read here.
    sent = body.encode() if isinstance(body, str) else body if isinstance(body, bytes) else b""
    lowered = {str(name).lower(): str(value) for name, value in dict(headers or ()).items()}
    request = HttpRequest(method.upper(), address, lowered, sent)
    exchange = interceptor(request) if interceptor else None
    if not has_secrets:
        return exchange
    remember_json(sent)
    return exchange or Exchange(request)


@contextmanager
def _outermost() -> Iterator[None]:
    token = _is_sending.set(True)
    try:
        yield
    finally:
        _is_sending.reset(token)


def _send_urllib3(send: Any, pool: Any, method: str, url: str, *args: Any, **given: Any) -> Any:
    if not (exchange := _intercept(method, url, given.get("headers"), given.get("body"))):
        return send(pool, method, url, *args, **given)
    with _outermost(), exchange.sending():
        response = send(pool, method, url, *args, **given)
        exchange.answered(response.status, response.data, response.headers.getlist("Warning"))
    if given.get("preload_content", True):
        return response
    # The caller expects to read the body itself, so it gets an unread copy of the response.
    headers = response.headers.copy()
    for name in ("Content-Encoding", "Content-Length", "Transfer-Encoding"):
        headers.discard(name)
    return type(response)(
        io.BytesIO(response.data),
        headers,
        response.status,
        response.version,
        reason=response.reason,
        preload_content=False,
        request_url=response.url,
    )


def _send_requests(send: Any, session: Any, request: Any, **given: Any) -> Any:
    if not (exchange := _intercept(request.method, request.url, request.headers, request.body)):
        return send(session, request, **given)
    with _outermost(), exchange.sending():
        response = send(session, request, **given)
        # The caller of a stream may read `response.raw`, which only works once.
        body = b"" if given.get("stream") else response.content
        exchange.answered(response.status_code, body, _warnings_of(response))
    return response


def _send_httpx(send: Any, client: Any, request: Any, **given: Any) -> Any:
    if not (exchange := _intercept_httpx(request)):
        return send(client, request, **given)
    with exchange.sending():
        response = send(client, request, **given)
        exchange.answered(response.status_code, response.read(), _warnings_of(response))
    return response


async def _send_httpx_async(send: Any, client: Any, request: Any, **given: Any) -> Any:
    if not (exchange := _intercept_httpx(request)):
        return await send(client, request, **given)
    async with exchange.sending_async():
        response = await send(client, request, **given)
        exchange.answered(response.status_code, await response.aread(), _warnings_of(response))
    return response


def _intercept_httpx(request: Any) -> Exchange | None:
    body = vars(request).get("_content")  # The public `content` raises for a streamed body.
    return _intercept(request.method, str(request.url), request.headers, body)


def _warnings_of(response: Any) -> list[str]:
    return [header] if (header := response.headers.get("Warning")) else []


def _send_aiohttp(send: Any, session: Any, method: str, url: Any, **given: Any) -> Any:
    # The manager's own lists fill its cache. Those Secrets are masked once a handler is given them.
    if session.headers.get("User-Agent") == USER_AGENT:
        return send(session, method, url, **given)
    address = urljoin(str(session._base_url or ""), str(url))
    if params := given.get("params"):
        query = params if isinstance(params, str) else urlencode(params, doseq=True)
        address += f"{'&' if '?' in address else '?'}{query}"
    headers, body = {**session.headers, **dict(given.get("headers") or ())}, given.get("data")
    if given.get("json") is not None and current_interceptor.get():
        body = json.dumps(given["json"], default=str)
    if not (exchange := _intercept(method, address, headers, body)):
        return send(session, method, url, **given)

    async def request() -> Any:
        async with exchange.sending_async():
            response = await send(session, method, url, **given)
            content = await response.read()  # aiohttp keeps the body for the caller.
            exchange.answered(response.status, content, response.headers.getall("Warning", []))
        return response

    return request()


def _read_watch_event(unmarshal: Any, *args: Any, **kwargs: Any) -> Any:
    event = unmarshal(*args, **kwargs)
    if isinstance(event, dict):
        remember(event.get("raw_object"))
    return event
