"""The TLS server that the API server calls."""

import asyncio
import math
import re
import select
import socket
import ssl
import time
from collections import Counter
from collections.abc import Sequence

from aiohttp import web

from pilothouse.client.client import Client
from pilothouse.handlers.admission import AdmissionRequest
from pilothouse.handlers.calls import Handler
from pilothouse.kube.discovery import Discovery
from pilothouse.kube.errors import ApiError
from pilothouse.kube.kind import Kind, likely_plural
from pilothouse.masking.masks import RunMasks, current_masks
from pilothouse.registry.conversions import CONVERT_PATH
from pilothouse.registry.registrations import WebhookRegistration
from pilothouse.registry.webhooks import WebhookPath
from pilothouse.reports.records import UNANSWERED, Sink
from pilothouse.tracing import spans
from pilothouse.webhook import conversion_review
from pilothouse.webhook.admission import Admitter
from pilothouse.webhook.configurations import routes_of
from pilothouse.webhook.conversion import Converter
from pilothouse.webhook.conversion_review import ConversionEndpoint
from pilothouse.webhook.records import record_of, unanswered
from pilothouse.webhook.review import MAX_BYTES, Decision, Review, bad_request

# This path refuses every request, so a dry run shows whether the API server reaches this server.
PROBE_PATH = "/pilothouse.probe"
PROBE_ANSWER = "pilothouse is here"

_READ_TIMEOUT = 10
# Handlers time out up to this many seconds before the API server does, so that it gets an answer.
_LONGEST_MARGIN = 0.5


class _Endpoint:
    """The handlers of one path, or of one part of a path."""

    def __init__(
        self, served: WebhookPath, registrations: Sequence[WebhookRegistration], part: int = 0
    ) -> None:
        self.served, self.part = served, part
        self.handlers = [(each, Handler(each.handler, each.kind)) for each in registrations]
        self.timeout = max(each.routing.timeout for each in registrations)
        self.fail_open = all(each.routing.failure_policy == "Ignore" for each in registrations)

    def handlers_of(
        self, kind: Kind, subresource: str
    ) -> list[tuple[WebhookRegistration, Handler]]:
        return [(r, h) for r, h in self.handlers if (r.kind, r.subresource) == (kind, subresource)]


class WebhookServer:
    def __init__(
        self,
        paths: Sequence[WebhookPath],
        client: Client,
        discovery: Discovery,
        sink: Sink,
        converter: Converter | None = None,
    ) -> None:
        self.conversions = ConversionEndpoint(converter, client) if converter else None
        # Admissions wait for this event. Conversions do not, since a lifespan may read converted
        # objects.
        self.is_open = asyncio.Event()
        self.is_open.set()
        self.in_flight: Counter[str] = Counter({served.path: 0 for served in paths})
        self.was_called = False
        self._admitter = Admitter(client)
        self._discovery, self._sink = discovery, sink
        self._endpoints: dict[str, _Endpoint] = {}
        for served in paths:
            for part, route in enumerate(routes_of(served), start=1):
                self._endpoints[route.address] = _Endpoint(served, route.handlers, part)
            self._endpoints[served.path] = _Endpoint(served, served.handlers)
        self._runner = web.ServerRunner(
            web.Server(self._handle, access_log=None), shutdown_timeout=5
        )

    async def start(self, listener: socket.socket, tls: ssl.SSLContext) -> None:
        await self._runner.setup()
        await web.SockSite(self._runner, listener, ssl_context=tls).start()

    async def stop(self) -> None:
        await self._runner.cleanup()

    async def _handle(self, http: web.BaseRequest) -> web.Response:
        if self.conversions and http.path == CONVERT_PATH:
            return await self._convert(http, self.conversions)
        endpoint = self._endpoints.get(http.path)
        if endpoint is None and http.path != PROBE_PATH:
            return web.Response(status=404, text="No webhook is served at this path.\n")
        review, began = Review(), time.monotonic()
        try:
            kind, request = review.parse(await _read(http, MAX_BYTES))
            self.was_called = True
            if endpoint is None:
                raise bad_request(PROBE_ANSWER)
            await self.is_open.wait()
            decision = await self._admit(http, endpoint, review, kind, request, began)
        except ApiError as error:
            decision = Decision(refusal=error)
        # Always answer 200. Any other status counts as a failed call, which `Ignore` would allow.
        return web.Response(body=review.answer(decision), content_type="application/json")

    async def _convert(self, http: web.BaseRequest, endpoint: ConversionEndpoint) -> web.Response:
        try:
            answer, record = await endpoint.answer(await _read(http, conversion_review.MAX_BYTES))
        except ApiError as error:
            return web.Response(status=error.code, text=f"{error.message}\n")
        self.was_called = True
        if record["allowed"] and _has_hung_up(http):
            message = "The API server hung up before the answer, so it used no converted object."
            record |= {"allowed": False, "code": UNANSWERED, "message": message}
        self._sink(record)
        return web.Response(body=answer, content_type="application/json")

    async def _admit(
        self,
        http: web.BaseRequest,
        endpoint: _Endpoint,
        review: Review,
        kind: Kind,
        request: AdmissionRequest,
        began: float,
    ) -> Decision:
        path, handlers = endpoint.served.path, endpoint.handlers_of(kind, "")
        # A hand-written configuration may send a subresource to the object's own handlers.
        parent = await self._parent(endpoint, review.resource) if request.subresource else None
        if parent and (own := endpoint.handlers_of(parent, request.subresource or "")):
            kind, handlers = parent, own
        if not handlers:
            request.warn(f"The webhook at {path} has no handler for {kind}, so checked nothing")
        limit = min(endpoint.timeout, caller_timeout(http, endpoint.timeout))
        self.in_flight[path] += 1
        current_masks.set(RunMasks())  # Each request has a task of its own.
        span = spans.begin(http.headers)
        try:
            with spans.inside(span):
                decision = await self._admitter.decide(
                    [handler for each, handler in handlers if request.operation in each.operations],
                    kind,
                    request,
                    mutating=endpoint.served.type == "mutating",
                    timeout=began + limit - min(_LONGEST_MARGIN, limit / 4) - time.monotonic(),
                    fail_open=endpoint.fail_open,
                )
        finally:
            self.in_flight[path] -= 1
        took = time.monotonic() - began
        record = record_of(path, kind, request, decision, time.time() - took, took)
        if endpoint.part:
            record["part"], record["parts"] = endpoint.part, len(endpoint.served.parts())
        record = unanswered(record, endpoint.fail_open) if is_late(http, took) else record
        spans.finish(span, record)
        self._sink(record)
        return decision

    async def _parent(self, endpoint: _Endpoint, resource: tuple[str, str]) -> Kind | None:
        """Return the kind that the subresource belongs to. A `scale` review has the kind Scale."""
        api_version, plural = resource
        kinds = {
            r.kind
            for r, _ in endpoint.handlers
            if r.subresource and r.kind.api_version == api_version
        }
        for kind in kinds:
            if likely_plural(kind) == plural:
                return kind
        found = await self._discovery.find(api_version, plural) if kinds else None
        return found.kind if found else None


async def _read(http: web.BaseRequest, limit_bytes: int) -> bytes:
    too_large = f"request entity is too large; limit is {limit_bytes} bytes"
    if (http.content_length or 0) >= limit_bytes:
        raise bad_request(too_large, 413)
    try:
        async with asyncio.timeout(_READ_TIMEOUT):
            body = await http.clone(client_max_size=limit_bytes - 1).read()
    except web.HTTPRequestEntityTooLarge:
        raise bad_request(too_large, 413) from None
    except (OSError, web.RequestPayloadError):
        raise bad_request("request body did not arrive whole") from None
    if not body:
        raise bad_request("request body is empty")
    if http.content_type != "application/json":
        given = http.headers.get("Content-Type", "")[:100]
        raise bad_request(f"contentType={given}, expected application/json")
    return body


def is_late(http: web.BaseRequest, took: float) -> bool:
    """Return whether the API server has stopped waiting for the answer."""
    return took >= caller_timeout(http, math.inf) or _has_hung_up(http)


def caller_timeout(http: web.BaseRequest, registered: float) -> float:
    """Return how many seconds the API server waits, which it states in the URL."""
    match = re.fullmatch(r"([0-9]{1,4})s", http.query.get("timeout", ""))
    return int(match[1]) if match else registered


def _has_hung_up(http: web.BaseRequest) -> bool:
    """Return whether the caller has closed the connection.

    This polls the socket, because a blocked event loop may not have seen the close yet.
    """
    if http.transport is None or http.transport.is_closing():
        return True
    poll = select.poll()
    poll.register(http.transport.get_extra_info("socket"), getattr(select, "POLLRDHUP", 0))
    return bool(poll.poll(0))
