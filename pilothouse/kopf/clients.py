"""Seeing the writes of the HTTP libraries that Kubernetes clients are built on.

The official client uses urllib3, pykube uses requests, kr8s uses httpx, and kopf and
kubernetes_asyncio use aiohttp. Any request but a turn's write to the cluster is left alone.
"""

import asyncio
import functools
import importlib
import importlib.util
import io
import json
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import Any

import aiohttp
import requests
import urllib3

from pilothouse.kopf.turn import current_turn
from pilothouse.kopf.writes import Answer, Write

# If set, each of aiohttp's writes first waits for one.
write_slots: ContextVar[asyncio.Semaphore | None] = ContextVar("write_slots", default=None)
_is_inside: ContextVar[bool] = ContextVar("inside", default=False)  # a library may call itself
_Report = Callable[[Answer], None]


@functools.cache
def install() -> None:
    _wrap(urllib3.PoolManager, "urlopen", _urllib3)
    _wrap(requests.Session, "send", _send)
    _wrap(aiohttp.ClientSession, "_request", _aiohttp)
    if importlib.util.find_spec("httpx"):
        httpx = importlib.import_module("httpx")
        _wrap(httpx.Client, "send", _send)
        _wrap(httpx.AsyncClient, "send", _send_async)


def _wrap(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapped(self: object, *args: Any, **kwargs: Any) -> Any:
        call = original if _is_inside.get() else functools.partial(wrapper, original)
        return call(self, *args, **kwargs)

    setattr(owner, name, wrapped)


@contextmanager
def _sending(write: Write) -> Iterator[_Report]:
    with suppress(RuntimeError):
        write.may_wait = not asyncio.get_running_loop()
    answers, token = [Answer(0)], _is_inside.set(True)
    try:
        write.start().result()
        try:
            yield answers.append
        finally:
            write.finish(answers[-1]).result()
    finally:
        _is_inside.reset(token)


@asynccontextmanager
async def _sending_async(write: Write) -> AsyncIterator[_Report]:
    answers, allowed = [Answer(0)], write.start()
    try:
        await asyncio.shield(asyncio.wrap_future(allowed))
        yield answers.append
    finally:
        if not (recorded := write.finish(answers[-1])).cancelled():
            await asyncio.shield(asyncio.wrap_future(recorded))


def _urllib3(send: Any, pool: Any, method: str, url: str, *args: Any, **given: Any) -> Any:
    if (write := Write.of(method, url, given.get("headers"), given.get("body"))) is None:
        return send(pool, method, url, *args, **given)
    with _sending(write) as report:
        response = send(pool, method, url, *args, **given)
        report(Answer(response.status, response.data, response.headers.getlist("Warning")))
    # Its body has been read, so the caller gets a copy that has not.
    headers = response.headers.copy()
    for name in ("Content-Encoding", "Content-Length", "Transfer-Encoding"):
        headers.discard(name)
    body, is_preloaded = io.BytesIO(response.data), given.get("preload_content", True)
    return urllib3.HTTPResponse(
        body,
        headers,
        response.status,
        response.version,
        reason=response.reason,
        preload_content=is_preloaded,
    )


def _write_of(request: Any) -> Write | None:
    """For a request of requests or of httpx."""
    body = vars(request).get("body") or vars(request).get("_content")
    return Write.of(request.method, request.url, request.headers, body)


def _answer_of(response: Any, body: bytes) -> Answer:
    return Answer(response.status_code, body, list(filter(None, [response.headers.get("Warning")])))


def _send(send: Any, client: Any, request: Any, **given: Any) -> Any:
    if (write := _write_of(request)) is None:
        return send(client, request, **given)
    with _sending(write) as report:
        response = send(client, request, **given)
        report(_answer_of(response, b"" if given.get("stream") else response.content))
    return response


async def _send_async(send: Any, client: Any, request: Any, **given: Any) -> Any:
    if (write := _write_of(request)) is None:
        return await send(client, request, **given)
    async with _sending_async(write) as report:
        response = await send(client, request, **given)
        report(_answer_of(response, b"" if given.get("stream") else response.content))
    return response


def _aiohttp(send: Any, session: Any, method: str, url: Any, **given: Any) -> Any:
    headers, value = given.get("headers"), given.get("json")
    body = (
        given.get("data")
        if value is None or not current_turn.get()
        else json.dumps(value, default=str)
    )
    write = Write.of(method, url, dict(headers or ()), body) if current_turn.get() else None
    if write is None:
        return send(session, method, url, **given)

    async def request() -> aiohttp.ClientResponse:
        async with write_slots.get() or nullcontext(), _sending_async(write) as report:
            response: aiohttp.ClientResponse = await send(session, method, url, **given)
            body = await response.read()  # it keeps what it has read
            report(Answer(response.status, body, response.headers.getall("Warning", [])))
        return response

    return request()
