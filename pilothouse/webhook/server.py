"""The TLS server that the API server calls, and the port that it listens on."""

import asyncio
import socket
import ssl
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web

from pilothouse.client.client import Client
from pilothouse.client.journal import bounded_paths
from pilothouse.handlers.admission import AdmissionRequest
from pilothouse.handlers.calls import Handler
from pilothouse.inputs.address import Address
from pilothouse.inputs.errors import StartupError
from pilothouse.kube.diff import changed_paths
from pilothouse.kube.errors import ApiError
from pilothouse.kube.kind import Kind
from pilothouse.registry.registrations import WebhookRegistration
from pilothouse.registry.webhooks import WebhookPath
from pilothouse.reports.records import AdmissionRecord, Sink
from pilothouse.reports.text import clip
from pilothouse.webhook.admission import Admitter
from pilothouse.webhook.configurations import routes_of
from pilothouse.webhook.review import MAX_BYTES, Decision, Review, bad_request

# Refuses whatever it is asked, so that a dry run shows whether the API server reaches us.
PROBE_PATH = "/pilothouse.probe"
PROBE_ANSWER = "pilothouse is here"

_READ_TIMEOUT = 10
_MAX_WARNINGS = 20


class _Endpoint:
    def __init__(self, served: WebhookPath, registrations: Sequence[WebhookRegistration]) -> None:
        self.served = served
        self.handlers = [(each, Handler(each.handler)) for each in registrations]
        self.timeout = max(each.routing.timeout for each in registrations)


class WebhookServer:
    def __init__(self, paths: Sequence[WebhookPath], client: Client, sink: Sink) -> None:
        self.in_flight: Counter[str] = Counter({served.path: 0 for served in paths})
        self._admitter = Admitter(client)
        self._sink = sink
        self._endpoints = {served.path: _Endpoint(served, served.handlers) for served in paths}
        for served in paths:
            for route in routes_of(served):
                self._endpoints[route.address] = _Endpoint(served, route.handlers)
        self._runner = web.ServerRunner(
            web.Server(self._handle, access_log=None), shutdown_timeout=5
        )

    async def start(self, listener: socket.socket, tls: ssl.SSLContext) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, listener, ssl_context=tls).start()

    async def stop(self) -> None:
        await self._runner.cleanup()

    async def _handle(self, http: web.BaseRequest) -> web.Response:
        endpoint = self._endpoints.get(http.path)
        if endpoint is None and http.path != PROBE_PATH:
            return web.Response(status=404, text="No webhook is served at this path.\n")
        review = Review()
        try:
            kind, request = review.parse(await _read(http))
            if endpoint is None:
                raise bad_request(PROBE_ANSWER)
            decision = await self._admit(endpoint, kind, request)
        except ApiError as error:
            decision = Decision(refusal=error)
        # Always a 200: anything else reads as a broken webhook, and `Ignore` would let it pass.
        return web.Response(body=review.answer(decision), content_type="application/json")

    async def _admit(self, endpoint: _Endpoint, kind: Kind, request: AdmissionRequest) -> Decision:
        path = endpoint.served.path
        started_at, began = time.time(), time.monotonic()
        for_kind = [(each, handler) for each, handler in endpoint.handlers if each.kind == kind]
        if not for_kind:
            request.warn(f"The webhook at {path} has no handler for {kind}, so checked nothing")
        self.in_flight[path] += 1
        try:
            decision = await self._admitter.decide(
                [handler for each, handler in for_kind if request.operation in each.operations],
                kind,
                request,
                mutating=endpoint.served.type == "mutating",
                timeout=endpoint.timeout,
            )
        finally:
            self.in_flight[path] -= 1
        self._sink(_record(path, kind, request, decision, started_at, time.monotonic() - began))
        return decision


async def _read(http: web.BaseRequest) -> bytes:
    _limit(http.content_length or 0)
    try:
        body = bytearray(http.content.read_nowait())  # all of it, as a rule
        _limit(len(body))
        if not http.content.at_eof():
            async with asyncio.timeout(_READ_TIMEOUT):
                async for chunk in http.content.iter_any():
                    body += chunk
                    _limit(len(body))
    except (OSError, web.RequestPayloadError):
        raise bad_request("request body did not arrive whole") from None
    if not body:
        raise bad_request("request body is empty")
    if http.content_type != "application/json":
        given = http.headers.get("Content-Type", "")[:100]
        raise bad_request(f"contentType={given}, expected application/json")
    return bytes(body)


def _limit(size: int) -> None:
    if size >= MAX_BYTES:
        raise bad_request(f"request entity is too large; limit is {MAX_BYTES} bytes", 413)


def _record(
    path: str,
    kind: Kind,
    request: AdmissionRequest,
    decision: Decision,
    started_at: float,
    duration: float,
) -> AdmissionRecord:
    refusal = decision.refusal
    patched = changed_paths(request.object, decision.object or {}) if decision.patch else []
    paths, omitted = bounded_paths(patched)
    return {
        "type": "admission",
        "path": path,
        "operation": request.operation,
        "api_version": clip(kind.api_version, 253),
        "kind": clip(kind.kind, 63),
        # Admission comes before validation, so a name can be anything.
        "namespace": clip(request.namespace or "", 63),
        "name": clip(request.name, 253),
        "uid": clip(str((request.object.get("metadata") or {}).get("uid") or ""), 63),
        "user": clip(request.user, 253),
        "dry_run": request.dry_run,
        "started_at": started_at,
        "duration_ms": round(duration * 1000, 3),
        "allowed": refusal is None,
        "code": int(refusal.code) if refusal else 200,
        "message": clip(str(refusal)) if refusal else "",
        "paths": paths,
        "paths_omitted": omitted,
        "warnings": [clip(warning, 500) for warning in decision.warnings[:_MAX_WARNINGS]],
    }


class WebhookPort:
    def __init__(
        self,
        server: WebhookServer,
        listen: Address,
        public_url: str | None,
        cert_dir: Path | None,
        client_ca: Path | None,
    ) -> None:
        # Not at the top: cryptography takes 10 MiB, which an operator with no webhooks can spare.
        from pilothouse.webhook.certificates import Certificates

        self._host = "127.0.0.1" if listen.host in ("0.0.0.0", "::") else listen.host
        self._listen, self._public_url = listen, public_url
        hosts = ["127.0.0.1", "localhost", self._host]
        if public_url:
            hosts.append(_host_of(public_url))
        self.certificates = Certificates(cert_dir, client_ca, dict.fromkeys(hosts))
        self.server = server
        self.url = ""

    async def start(self) -> None:
        listener = self._listen.listen("--webhook-listen")
        address = Address(self._host, listener.getsockname()[1])
        self.url = self._public_url or f"https://{address}"
        await self.server.start(listener, self.certificates.context)


def _host_of(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.scheme == "https" and parts.hostname and not parts.query and parts.port != 0:
            return parts.hostname.encode("idna").decode()
    except ValueError:
        pass
    raise StartupError(f"--webhook-url must be like https://host:9443, not {url!r}.")
