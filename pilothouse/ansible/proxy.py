"""A proxy to the API server for one playbook run. It listens on loopback and requires a token.

It adds the manager's credentials, marks new objects with their owner, starts watches on their
kinds, and records writes. It uses TLS because kubectl and Helm send no token over plain HTTP.
"""

import base64
import secrets
import socket
from contextlib import nullcontext, suppress
from functools import cache
from typing import Any, Self
from urllib.parse import urlencode

import aiohttp
from aiohttp import web

from pilothouse.ansible import relay
from pilothouse.ansible.owner import Owner
from pilothouse.client.api_request import (
    JSON,
    OBJECT_VIEWS,
    ApiRequest,
    field_manager_param,
    json_or_none,
    parse_request,
)
from pilothouse.client.recorder import is_object_of
from pilothouse.client.run_context import RunContext
from pilothouse.kube import codec
from pilothouse.kube.config import kubeconfig_of
from pilothouse.kube.errors import ApiError, ClientRevoked
from pilothouse.kube.kind import Object
from pilothouse.kube.transport import Headers
from pilothouse.masking.refusals import remember_refusal
from pilothouse.masking.secrets import is_secrets_path, remember_body, remember_json
from pilothouse.webhook.certificates import Certificates

# This is well over the API server's own limit, so that users see the API server's error.
MAX_BODY = 16 * 1024 * 1024
_HOST = "127.0.0.1"


@cache
def _certificates() -> Certificates:
    return Certificates(None, None, [_HOST])


def _asking_for_json(request: web.Request) -> list[tuple[str, str]]:
    """Return the request's headers, but ask for JSON, which protobuf clients can read too."""
    headers = relay.headers_of(request)
    if "protobuf" not in request.headers.get("Accept", ""):
        return headers
    return [(name, JSON if name.lower() == "accept" else value) for name, value in headers]


class Proxy:
    def __init__(self, run: RunContext, owner: Owner) -> None:
        self._run = run
        self._api = run.connection.api
        self._owner = owner
        self._secret = secrets.token_urlsafe(32)
        self._port = 0
        app = web.Application(client_max_size=MAX_BODY)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )

    async def __aenter__(self) -> Self:
        await self._runner.setup()
        listener = socket.create_server((_HOST, 0))
        self._port = listener.getsockname()[1]
        await web.SockSite(self._runner, listener, ssl_context=_certificates().context).start()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._runner.cleanup()

    @property
    def kubeconfig(self) -> Object:
        cluster = {
            "server": f"https://{_HOST}:{self._port}",
            "certificate-authority-data": base64.b64encode(_certificates().ca_bundle).decode(),
        }
        namespace = self._owner.namespace or "default"
        return kubeconfig_of("run", cluster, {"token": self._secret}, namespace=namespace)

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not secrets.compare_digest(given, f"Bearer {self._secret}".encode()):
            return relay.refusal(401, "This proxy serves one playbook run, by its kubeconfig")
        try:
            self._run.check()
            if "Upgrade" in request.headers:
                return await relay.tunnel(self._api.transport, request)
            with self._run.masks.in_use():
                return await self._forward(request)
        except ClientRevoked as error:
            return relay.refusal(403, str(error))
        except ApiError as error:
            return relay.refusal(error.code, error.message)
        except aiohttp.ClientError:
            return relay.refusal(502, "The connection to the API server was cut")

    async def _forward(self, request: web.Request) -> web.StreamResponse:
        method, url, body = request.method, request.rel_url.raw_path_qs, await request.read()
        parsed = await parse_request(
            self._api.discovery,
            method,
            url,
            json_or_none(body),
            request.content_type,
            self._run.field_manager,
        )
        if is_secret := is_secrets_path(request.path):
            remember_json(body)
        if parsed and parsed.is_create and (owned := self._with_owner(parsed)):
            parsed, body = parsed._replace(body=owned), codec.encode(owned)
        is_inspected = is_secret or (parsed and parsed.is_write)
        headers = _asking_for_json(request) if is_inspected else relay.headers_of(request)
        endless = method == "GET" and ("watch" in request.query or "follow" in request.query)
        is_one_object = parsed and parsed.subresource in OBJECT_VIEWS and (parsed.name or body)
        if parsed and (is_inspected or is_one_object) and not endless:
            return await self._exchange(parsed, request, headers, body)
        async with self._api.transport.forward(
            method, url, headers, body or None, endless=endless
        ) as response:
            return await relay.stream(request, response, remember_json if is_secret else None)

    async def _exchange(
        self, parsed: ApiRequest, request: web.Request, headers: Headers, body: bytes
    ) -> web.Response:
        """Forward a request and read its whole response, so that it can be masked and recorded."""
        method, url, is_write = parsed.method, request.rel_url.raw_path_qs, parsed.is_write
        # An apply must name its own field manager. The API server refuses one that does not.
        if is_write and not parsed.is_apply and (param := field_manager_param(parsed, url)):
            url += f"{'&' if request.query_string else '?'}{urlencode(param)}"
        async with (
            self._run.session.recording(parsed) if is_write else nullcontext() as recorder,
            self._api.transport.forward(method, url, headers, body or None) as response,
        ):
            raw = await response.read()
            answer = codec.object_in(raw)
            if is_secrets_path(request.path):
                remember_body(answer)
            if response.status >= 400 and method != "GET":
                remember_refusal(answer, [parsed.body])
            if recorder:
                recorder.record(response.status, answer, response.headers.getall("Warning", []))
        if parsed.is_dry_run:
            return relay.buffered(response, raw)

        self._run.note_read(answer)
        if is_object_of(parsed.resource.kind, answer):
            if parsed.is_create and parsed.body is None:
                # The object came as protobuf or YAML, so its owner could not be added before.
                added = self._owner.owner_metadata(answer["metadata"], parsed.namespace)
                answer = await self._run.client.patch(answer, {"metadata": added})
                raw = codec.encode(answer)
            # A read starts a watch too. After a restart, the dependents already exist, so a run may
            # only read them.
            if owners := self._owner.watch_for(parsed.resource, answer):
                self._run.watch(parsed.resource.kind, owners)
        return relay.buffered(response, raw)

    def _with_owner(self, parsed: ApiRequest) -> Object | None:
        """Return the object to create, with its owner added.

        Returns None for a malformed object, which is forwarded for the API server to refuse.
        """
        obj: Any = parsed.body
        with suppress(KeyError, TypeError, AttributeError, ValueError):
            added = self._owner.owner_metadata(obj["metadata"], parsed.namespace)
            codec.encode(owned := {**obj, "metadata": obj["metadata"] | added})
            return owned
        return None
