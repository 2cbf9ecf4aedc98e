"""Sends HTTP requests to one API server, and streams its watches."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import aiohttp

from pilothouse.kube import codec
from pilothouse.kube.config import ClusterConfig, proxy_for
from pilothouse.kube.credentials import Credentials, CredentialSource
from pilothouse.kube.errors import ApiError, ClusterUnreachable, error_from
from pilothouse.kube.kind import Object
from pilothouse.kube.network import network_cause
from pilothouse.masking.secrets import is_secrets_path, remember_body
from pilothouse.reports.snapshot import ClusterStatus
from pilothouse.tracing import spans

USER_AGENT = "pilothouse"
CONNECT_TIMEOUT = 10
REQUEST_TIMEOUT = 65  # Longer than the API server's own 60 s, whose error says more.
_THROTTLED_TRIES = 5
_LONGEST_RETRY_AFTER = 60

Headers = Sequence[tuple[str, str]]


class Transport:
    is_dry_run = False

    def __init__(self, config: ClusterConfig) -> None:
        self.status: ClusterStatus = {"server": config.server, "reachable": None, "detail": ""}
        self.requests: Counter[tuple[str, str]] = Counter()  # by status code and method
        self._config = config
        self._credentials = CredentialSource.of(config)
        self._proxy = proxy_for(config)
        self._sessions: dict[bool, aiohttp.ClientSession] = {}
        self._closed = False

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, str] | None = None,
        content_type: str = "application/json",
        timeout: float = REQUEST_TIMEOUT,
        check: Callable[[], None] | None = None,
        accept: str = "",
        warnings: list[str] | None = None,
    ) -> tuple[int, Any]:
        """Return the status and body of a successful response, or raise `ApiError`.

        A 429 with Retry-After is retried. `check` is called just before each attempt and may raise,
        because getting credentials can take a long time. The response's Warning headers are
        appended to `warnings`.
        """
        data = None if body is None else codec.encode(body)
        if data and content_type.endswith("+yaml"):
            data = codec.as_yaml(data)
        limits = aiohttp.ClientTimeout(total=timeout, sock_connect=CONNECT_TIMEOUT)
        options: Object = {"params": params, "data": data, "timeout": limits}
        options["headers"] = [] if data is None else [("Content-Type", content_type)]
        if accept:
            options["headers"].append(("Accept", accept))
        if writes_a_secret := method != "GET" and is_secrets_path(path):
            remember_body(body)
        tries = 1
        while True:
            try:
                with self._network_errors(method):
                    opening = self._open(method, path, sent=body, check=check, **options)
                    async with await opening as response:
                        if warnings is not None:
                            warnings += response.headers.getall("Warning", ())
                        answer = await _read(response)
                if writes_a_secret:
                    remember_body(answer)
                return response.status, answer
            except ApiError as error:
                # A refused eviction is also a 429, but it has no Retry-After.
                if error.code != 429 or error.retry_after is None or tries == _THROTTLED_TRIES:
                    raise
                tries += 1
                await asyncio.sleep(error.retry_after)

    @asynccontextmanager
    async def watch(
        self, path: str, params: Mapping[str, str], *, silence: float, accept: str = ""
    ) -> AsyncIterator[AsyncIterator[Object]]:
        """Open a stream of watch events. It fails if no data arrives for `silence` seconds."""
        limits = aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT, sock_read=silence)
        with self._network_errors("GET"):
            headers = [("Accept", accept)] if accept else []
            opening = self._open(
                "GET", path, params=params, headers=headers, timeout=limits, stream=True
            )
            async with await opening as response:
                yield _events(response)

    @asynccontextmanager
    async def forward(
        self, method: str, path: str, headers: Headers, data: bytes | None, *, endless: bool = False
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send another program's request with this transport's credentials. No status raises.

        An `endless` request, such as a watch, has no read timeout.
        """
        silence = None if endless else REQUEST_TIMEOUT
        limits = aiohttp.ClientTimeout(sock_connect=CONNECT_TIMEOUT, sock_read=silence)
        with self._network_errors(method):
            response = await self._send(method, path, timeout=limits, data=data, headers=headers)
        async with response:
            yield response

    async def websocket(
        self, path: str, headers: Headers, protocols: Sequence[str]
    ) -> aiohttp.ClientWebSocketResponse:
        """Open a WebSocket for another program's exec, attach or port-forward."""
        credentials = await self._credentials.get()
        with self._network_errors("GET"):
            try:
                return await self._session(stream=True).ws_connect(
                    self._config.server + path,
                    headers=_authorized(headers, credentials),
                    protocols=protocols,
                    max_msg_size=0,
                    ssl=credentials.tls,
                    server_hostname=self._config.cluster.get("tls-server-name"),
                    proxy=self._proxy,
                )
            except aiohttp.WSServerHandshakeError as refusal:
                raise error_from(refusal.status, "the WebSocket was refused") from None

    async def close(self) -> None:
        self._closed = True
        for session in self._sessions.values():
            await session.close()

    async def _open(
        self, method: str, path: str, *, sent: object = None, **options: Any
    ) -> aiohttp.ClientResponse:
        """Send a request, and raise on an error status.

        The values of `sent` are masked in errors.
        """
        response = await self._send(method, path, **options)
        if response.status < 300:
            return response
        async with response:
            error = error_from(response.status, await _read(response), [sent])
        if (wait := response.headers.get("Retry-After", "")).isdecimal():
            error.retry_after = min(int(wait), _LONGEST_RETRY_AFTER)
        raise error

    async def _send(
        self,
        method: str,
        path: str,
        *,
        headers: Headers = (),
        stream: bool = False,
        check: Callable[[], None] | None = None,
        **options: Any,
    ) -> aiohttp.ClientResponse:
        async def send(credentials: Credentials) -> aiohttp.ClientResponse:
            if check:
                check()
            with spans.api_call(method, self._config.server, path) as call:
                response = await self._session(stream).request(
                    method,
                    self._config.server + path,
                    headers=_authorized([*headers, *call.headers.items()], credentials),
                    ssl=credentials.tls,
                    server_hostname=self._config.cluster.get("tls-server-name"),
                    proxy=self._proxy,
                    allow_redirects=False,
                    **options,
                )
                call.status = response.status
            self.requests[str(response.status), method] += 1
            return response

        credentials = await self._credentials.get()
        response = await send(credentials)
        if response.status == 401:
            response.release()
            response = await send(await self._credentials.get(refused=credentials))
        if response.status == 401:
            self._set_reachable(
                False, f"{self._config.server} refuses our credentials (401 Unauthorized)"
            )
        elif response.status < 500:
            self._set_reachable(True, "")
        return response

    def _session(self, stream: bool) -> aiohttp.ClientSession:
        if self._closed:
            raise ClusterUnreachable(f"The client for {self._config.server} is closed")
        if stream not in self._sessions:
            # Each watch gets a new connection, because a pooled one may be dead too.
            self._sessions[stream] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, force_close=stream),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"Accept": "application/json, */*", "User-Agent": USER_AGENT},
            )
        return self._sessions[stream]

    @contextmanager
    def _network_errors(self, method: str) -> Iterator[None]:
        try:
            yield
        except ClusterUnreachable as error:
            self._set_reachable(False, error.message)
            raise
        except (aiohttp.ClientError, OSError) as error:
            self.requests["<error>", method] += 1
            message = f"Cannot reach {self._config.server}: {network_cause(error)}"
            self._set_reachable(False, message)
            raise ClusterUnreachable(message) from None

    def _set_reachable(self, reachable: bool, detail: str) -> None:
        self.status["reachable"], self.status["detail"] = reachable, detail


def _authorized(headers: Headers, credentials: Credentials) -> Headers:
    if not credentials.authorization:
        return headers
    return [*headers, ("Authorization", credentials.authorization)]


async def _read(response: aiohttp.ClientResponse) -> Any:
    raw = await response.read()
    if response.content_type == "application/json":
        try:
            return codec.decode(raw)
        except ValueError:
            pass
    return raw.decode(errors="replace")


async def _events(response: aiohttp.ClientResponse) -> AsyncIterator[Object]:
    """Decode one event per line. aiohttp's own line reader refuses lines of a megabyte."""
    pending = bytearray()
    async for chunk in response.content.iter_any():
        pending += chunk
        if b"\n" in chunk:
            *lines, rest = bytes(pending).split(b"\n")
            pending = bytearray(rest)
            for line in filter(None, lines):
                yield codec.decode(line)
