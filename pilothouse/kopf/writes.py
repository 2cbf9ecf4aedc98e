"""Pauses and records the writes that kopf, or a handler's own client, sends during a run.

The request is sent from kopf's thread or a handler's thread, but pauses and the recorder belong to
the manager's event loop. So each write has a task on that loop. The task allows the request to be
sent, and then waits for its response.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import partial
from urllib.parse import SplitResult, urlsplit

from pilothouse.client.api_request import (
    OBJECT_VIEWS,
    RESOURCE_PATH,
    WRITE_VERBS,
    json_or_none,
    parse_request,
)
from pilothouse.client.event_history import EventHistory
from pilothouse.client.http_libraries import Exchange, HttpAnswer, HttpRequest
from pilothouse.controller.late_writes import BackgroundTask
from pilothouse.kopf.loop_bridge import LoopBridge, bridge_to
from pilothouse.kopf.run import KopfRun, current_kopf_run, current_origin
from pilothouse.kube.codec import object_in
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.errors import ApiError, ClientRevoked
from pilothouse.kube.kind import Key
from pilothouse.reports.crashes import crash_log

# If this is set, each asynchronous write holds one of the semaphore's slots while it is sent.
write_slots: ContextVar[asyncio.Semaphore | None] = ContextVar("write_slots", default=None)
# This is set while kopf posts an Event of its own, which it does outside any run.
posted_events: ContextVar[EventHistory | None] = ContextVar("posted_events", default=None)

_Reply = Callable[[BaseException | None], None]
_supervising: set[asyncio.Task[None]] = set()


def intercept(manager: LoopBridge, request: HttpRequest) -> Exchange | None:
    """Intercept a run's writes to the manager's cluster, and its reads of single objects there."""
    if (events := posted_events.get()) and (match := RESOURCE_PATH.search(request.url.path)):
        return _PostedEvent(manager, events, match["namespace"], request)
    run = current_kopf_run.get()
    if run is None or not is_the_cluster(request.url, config := run.context.connection.api.config):
        return None
    path = request.url.path.removeprefix(urlsplit(config.server).path)
    if request.method in WRITE_VERBS:
        return _Write(manager, run, request, f"{path}?{request.url.query}")
    match = RESOURCE_PATH.fullmatch(path)
    if match and match["name"] and (match["subresource"] or "") in OBJECT_VIEWS:
        return _Read(manager, run, request)
    return None


class _PostedEvent(Exchange):
    """Reports that one of kopf's own Events was forbidden. kopf itself only logs that."""

    def __init__(
        self, manager: LoopBridge, events: EventHistory, namespace: str, request: HttpRequest
    ) -> None:
        super().__init__(request)
        self._manager, self._events, self._namespace = manager, events, namespace

    def answered(self, status: int, body: bytes, warnings: Sequence[str]) -> None:
        super().answered(status, body, warnings)
        if status == 403:
            message = str((object_in(body) or {}).get("message"))
            self._manager.call_soon(self._events.note_refusal, self._namespace, message)


class _Read(Exchange):
    """Keeps an object that a handler reads, to show what the handler's next write changes."""

    def __init__(self, manager: LoopBridge, run: KopfRun, request: HttpRequest) -> None:
        super().__init__(request)
        self._manager, self._context = manager, run.context

    def answered(self, status: int, body: bytes, warnings: Sequence[str]) -> None:
        super().answered(status, body, warnings)
        # Writes are recorded on the manager's loop, and this read must not overtake them.
        self._manager.call_soon(self._context.note_seen, object_in(body))


class _Write(Exchange):
    def __init__(self, manager: LoopBridge, run: KopfRun, request: HttpRequest, url: str) -> None:
        super().__init__(request)
        self._manager, self._run, self._url = manager, run, url
        self._origin = current_origin.get(BackgroundTask("kopf", ""))
        # Only the manager's loop uses these two attributes.
        self._task: asyncio.Task[None] | None = None
        self._answered: asyncio.Future[HttpAnswer] | None = None

    @contextmanager
    def sending(self) -> Iterator[None]:
        allowed: Future[None] = Future()
        # A blocking client inside a coroutine would stop kopf's event loop for the whole pause.
        with self._supervised(not _is_in_event_loop(), partial(_settle, allowed)):
            allowed.result()
            yield

    @asynccontextmanager
    async def sending_async(self) -> AsyncIterator[None]:
        async with write_slots.get() or nullcontext():
            loop = asyncio.get_running_loop()
            allowed = loop.create_future()
            with self._supervised(True, partial(bridge_to(loop).call_soon, _settle, allowed)):
                await allowed
                yield

    @contextmanager
    def _supervised(self, may_wait: bool, allow: _Reply) -> Iterator[None]:
        """Start the write's task on the manager's loop, and give it the response afterwards.

        The task calls `allow` with None once the request may be sent, or else with an error.
        """
        if self._manager.is_closed:
            raise ClientRevoked("The manager has stopped")

        def start() -> None:
            self._task = task = asyncio.create_task(self._supervise(may_wait, allow))
            _supervising.add(task)
            task.add_done_callback(ended)

        def ended(task: asyncio.Task[None]) -> None:
            _supervising.discard(task)
            if self._answered is None:
                refusal = None if task.cancelled() else task.exception()
                allow(ClientRevoked("The manager has stopped") if refusal is None else refusal)

        self._manager.call_soon(start)
        try:
            yield
        finally:
            # The sender does not wait until the write is recorded. If it did, the handlers that
            # react to this write would overtake it. The write is still recorded before its run
            # ends.
            self._manager.call_soon(self._finish)
            self._manager.let_tasks_run()

    def _finish(self) -> None:
        """Give the response to the write's task. If the request was never sent, cancel the task."""
        if self._answered and not self._answered.done():
            self._answered.set_result(self.answer)
        elif self._task:
            self._task.cancel()

    async def _supervise(self, may_wait: bool, allow: _Reply) -> None:
        """Allow and record the write, on the manager's loop. Raise if it may not be sent."""

        def send() -> asyncio.Future[HttpAnswer]:
            self._answered = asyncio.get_running_loop().create_future()
            allow(None)
            return self._answered

        try:
            await self._allow_and_record(may_wait, send)
        except (ApiError, ClientRevoked):
            raise
        except Exception:
            crash_log.exception("A write was not recorded")

    async def _allow_and_record(
        self, may_wait: bool, send: Callable[[], Awaitable[HttpAnswer]]
    ) -> None:
        context, headers = self._run.context, self.request.headers
        request = await parse_request(
            context.connection.api.discovery,
            self.request.method,
            self._url,
            json_or_none(self.request.body),
            headers.get("content-type", ""),
            # The API server names the field manager after the client, unless the URL names one.
            headers.get("user-agent", "").partition("/")[0],
        )
        if not request or not request.is_write:
            await send()
            return
        self._note_if_late(request.key)
        try:
            async with context.session.recording(request, may_wait=may_wait) as recorder:
                status, body, warnings = await send()
                with context.masks.in_use():
                    recorder.record(status, object_in(body), warnings)
                self._note_if_late(request.key)
        except TimeoutError:
            refusal = ClientRevoked(
                "A pause holds this object. The write cannot wait for the resume, as it would "
                "block kopf's event loop. Send it with an async client or `asyncio.to_thread`"
            )
            self._note_if_late(request.key, refusal)
            raise refusal from None

    def _note_if_late(self, target: Key, refusal: ClientRevoked | None = None) -> None:
        if self._run.context.has_ended:
            self._run.on_late_write(self._run, self._origin._replace(error=refusal), target)


def _settle(future: Future[None] | asyncio.Future[None], error: BaseException | None) -> None:
    if future.done():
        return
    if error is not None:
        future.set_exception(error)
    else:
        future.set_result(None)


def _is_in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def is_the_cluster(url: SplitResult, config: ClusterConfig) -> bool:
    """Return whether the URL leads to the API server of `config`."""
    server = urlsplit(config.server)
    if config.in_cluster and f"{url.hostname}.".startswith("kubernetes.default."):
        return True
    return (url.hostname, url.port or 443) == (server.hostname, server.port or 443)
