"""An interceptor sees a request in the same way, whichever HTTP library sends it."""

import asyncio
import json
from contextvars import copy_context

import aiohttp
import httpx
import pytest
import requests
import urllib3

from pilothouse.client import http_libraries
from tests.support.command import closed_port

BODY = {"a": 1}


def with_urllib3(url, query):
    urllib3.PoolManager(retries=False).request("POST", f"{url}?{query}=true", body=json.dumps(BODY))


def with_requests(url, query):
    with requests.Session() as session:
        session.trust_env = False
        session.post(url, params={query: "true"}, json=BODY)


def with_httpx(url, query):
    httpx.post(url, params={query: "true"}, json=BODY, trust_env=False)


async def with_async_httpx(url, query):
    async with httpx.AsyncClient(trust_env=False) as client:
        await client.post(url, params={query: "true"}, json=BODY)


async def with_aiohttp(url, query):
    async with aiohttp.ClientSession(url.removesuffix("/things")) as session:
        await session.post("/things", params={query: "true"}, json=BODY)


def intercepted(send, query):
    """Send a request to a port that refuses it, and return what the interceptor was given."""
    seen = []

    def run():
        http_libraries.current_interceptor.set(seen.append)
        if sending := send(f"http://127.0.0.1:{closed_port()}/things", query):
            asyncio.run(sending)

    http_libraries.install(import_all=True)
    with pytest.raises((OSError, httpx.ConnectError, urllib3.exceptions.NewConnectionError)):
        copy_context().run(run)
    return seen


@pytest.mark.parametrize(
    "send", [with_urllib3, with_requests, with_httpx, with_async_httpx, with_aiohttp]
)
def test_a_request_is_intercepted_once_and_a_watch_never(send):
    (request,) = intercepted(send, "dryRun")

    assert (request.method, request.url.hostname) == ("POST", "127.0.0.1")
    assert (request.url.path, request.url.query) == ("/things", "dryRun=true")
    assert json.loads(request.body) == BODY
    assert intercepted(send, "watch") == []
