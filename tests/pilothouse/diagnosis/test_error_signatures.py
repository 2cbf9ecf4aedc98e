"""Which errors from different lines have one cause."""

import asyncio
import socket
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

import aiohttp
import httpx
import pytest
import requests

from pilothouse import Forbidden
from pilothouse.handlers.error_signatures import signature_of


async def with_aiohttp(url):
    async with aiohttp.ClientSession() as session, session.get(url) as response:
        response.raise_for_status()


def with_requests(url):
    with requests.Session() as session:
        session.trust_env = False
        session.get(url, timeout=5).raise_for_status()


def wrapped(url):
    try:
        with_requests(url)
    except OSError:
        raise RuntimeError(f"no answer for {url}") from None


HTTP_CLIENTS = [
    lambda url: urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=5),
    lambda url: httpx.get(url, trust_env=False).raise_for_status(),
    lambda url: asyncio.run(with_aiohttp(url)),
    with_requests,
    wrapped,
]


def signature(call, *arguments):
    try:
        call(*arguments)
    except Exception as error:
        return signature_of(error)
    raise AssertionError("The call did not fail")


def test_every_client_that_cannot_connect_names_the_same_address():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host, port = closed.getsockname()
        found = [signature(call, f"http://{host}:{port}/{id(call)}") for call in HTTP_CLIENTS]
        found.append(signature(socket.create_connection, (host, port)))
        found.append(signature(lambda: asyncio.run(asyncio.open_connection(host, port))))
    assert found == [f"address {host}:{port}"] * len(found)


@pytest.mark.parametrize(("status", "is_outage"), [(503, True), (404, False)])
def test_only_a_server_error_is_blamed_on_the_address(status, is_outage):
    class Failing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    with HTTPServer(("127.0.0.1", 0), Failing) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"127.0.0.1:{server.server_port}"
        try:
            found = [signature(call, f"http://{address}/{id(call)}") for call in HTTP_CLIENTS]
        finally:
            server.shutdown()
    assert [each == f"address {address}" for each in found] == [is_outage] * len(found)


def refusal(name, verb):
    return Forbidden(
        f'configmaps "{name}" is forbidden: User "u" cannot {verb} resource "configmaps" in API '
        f'group "" in the namespace "{name}"'
    )


@pytest.mark.parametrize(
    ("one", "other", "is_shared"),
    [
        (RuntimeError("billing is down"), RuntimeError("billing is down"), True),
        (RuntimeError("billing is down"), RuntimeError("DNS is down"), False),
        (refusal("a", "get"), refusal("b", "get"), True),
        (refusal("a", "get"), refusal("a", "delete"), False),
        (KeyError("spec"), KeyError("spec"), False),
        (TimeoutError(), TimeoutError(), False),
    ],
)
def test_errors_with_no_address(one, other, is_shared):
    assert (signature_of(one) == signature_of(other) != "") == is_shared
