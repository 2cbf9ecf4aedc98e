"""Runs a manager on its own thread and event loop. Other threads control it from here."""

import asyncio
import socket
import sys
import threading
import time
import uuid
from collections.abc import Callable, Coroutine, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from pilothouse.registry.manager import Manager
from pilothouse.reports.canaries import CanaryAnswer, CanaryState
from pilothouse.reports.clusters import ClusterIdentity
from pilothouse.reports.explanations import Question, Reply
from pilothouse.reports.health import HealthRecord, Recalled
from pilothouse.reports.pauses import PauseScope
from pilothouse.reports.records import Sink
from pilothouse.reports.requests import Queued
from pilothouse.reports.snapshot import RunningKey, Snapshot
from pilothouse.runtime.options import Options

if TYPE_CHECKING:
    from pilothouse.runtime.runtime import Runtime

T = TypeVar("T")

GRACE = 30
_CALL_TIMEOUT = 5
# The extra seconds for stopping runnables and lifespans, and giving up the Lease and webhooks.
_CLEAN_UP_TIME = 50


class ManagerStopped(Exception):
    """The manager is not running."""


class ManagerThread:
    def __init__(self, manager: Manager, options: Options, sink: Sink) -> None:
        self.operator = manager.name
        self.identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self.options = options
        self.failure: BaseException | None = None  # Why the manager ended, if nobody asked it to.
        self._manager = manager
        self._sink = sink
        self._thread = threading.Thread(target=self._main, name="pilothouse-manager", daemon=True)
        self._running: tuple[Runtime, asyncio.AbstractEventLoop] | None = None
        self._last_snapshot: Snapshot | None = None
        self._listening = threading.Event()
        self._ready = threading.Event()

    def start(self) -> None:
        """Start the manager, and return once its ports are bound. This needs no cluster."""
        if celery := sys.modules.get("celery"):
            # Celery keeps its current app by thread, and an operator's handlers run on ours.
            celery.current_app.set_default()
        self._thread.start()
        self._listening.wait()
        if self.failure is not None:
            raise self.failure

    def wait_ready(self, timeout: float | None = None) -> bool:
        """Wait until the documents are applied and the webhooks installed, and say if they are."""
        ready = self._ready.wait(timeout)
        if self.failure is not None:
            raise self.failure
        return ready and self._running is not None

    def stop(self, grace: float = GRACE) -> None:
        """Let the runs under way finish, for `grace` seconds at most, and then stop."""
        if running := self._running:
            runtime, loop = running
            with suppress(RuntimeError):  # The manager has just stopped.
                loop.call_soon_threadsafe(runtime.stop, grace)
        # The wait has a limit, because a handler may be blocking the event loop for good.
        deadline = time.monotonic() + grace + _CLEAN_UP_TIME
        while self._thread.is_alive() and time.monotonic() < deadline:
            # Python handles a signal that comes just before a wait only once that wait has ended.
            self._thread.join(0.2)

    @property
    def leader(self) -> bool:
        running = self._running
        return running is not None and running[0].is_leader()

    @property
    def lease(self) -> str:
        """The uid of the Lease that the manager competes for, or "" until it has read the Lease."""
        running = self._running
        return election.uid if running and (election := running[0].election) else ""

    @property
    def revision(self) -> str:
        """The revision of the operator's code, or "" while it is not known."""
        running = self._running
        return running[0].revision.known if running else ""

    def cluster(self, wait: float = 0) -> ClusterIdentity | None:
        """Return what is known of the cluster, after waiting up to `wait` seconds for an answer."""
        if not (running := self._running):
            return None
        identifier, loop = running[0].identifier, running[1]
        if not identifier.is_wanted.is_set():
            with suppress(RuntimeError):  # The manager has just stopped.
                loop.call_soon_threadsafe(identifier.is_wanted.set)
        identifier.has_tried.wait(wait)
        return identifier.known

    def snapshot(self) -> Snapshot:
        """Take a snapshot. If a handler blocks the loop, repeat the last one with that finding."""
        running, last = self._running, self._last_snapshot
        if running and last and (watchdog := running[0].diagnosis.watchdog).blocked:
            findings = {each["key"]: each for each in (*last["findings"], *watchdog.findings())}
            return {**last, "taken_at": time.time(), "findings": list(findings.values())}
        self._last_snapshot = snapshot = self.call(lambda runtime: runtime.snapshot())
        return snapshot

    def set_pauses(
        self, pauses: Sequence[PauseScope], *, is_cluster_known: bool = True
    ) -> dict[int, list[RunningKey]]:
        return self.call(
            lambda runtime: runtime.set_pauses(pauses, is_cluster_known=is_cluster_known)
        )

    def canaries(self) -> dict[str, CanaryState]:
        """Return the canary of each controller whose revision has not been accepted."""
        return self.call(lambda runtime: runtime.canaries())

    def answer_canaries(self, answers: Mapping[str, CanaryAnswer]) -> None:
        self.call(lambda runtime: runtime.answer_canaries(answers))

    def reconcile_now(self, controller: str, namespace: str = "", name: str = "") -> Queued:
        return self.call(lambda it: it.controllers.reconcile_now(controller, namespace, name))

    def take_health(self, limit: int) -> list[HealthRecord]:
        """Return up to `limit` objects whose health has changed since they were last taken."""
        return self.call(lambda runtime: runtime.health.tracker.take(limit))

    def recall_health(self, rows: Sequence[Recalled]) -> None:
        """Give the manager what earlier leaders have reported about its objects."""
        self.call(lambda runtime: runtime.health.tracker.recall(rows))

    def ask(self, question: Question) -> Future[Reply]:
        """Ask about an object. This returns at once, even while a handler blocks the loop."""
        if not (running := self._running) or running[1].is_closed():
            raise ManagerStopped
        return asyncio.run_coroutine_threadsafe(running[0].reply_to(question), running[1])

    def call(self, function: Callable[["Runtime"], T]) -> T:
        """Run a function on the manager's loop. Raises `TimeoutError` if a handler blocks that."""
        if not (running := self._running):
            raise ManagerStopped
        runtime, loop = running
        answer: Future[T] = Future()

        def work() -> None:
            if answer.set_running_or_notify_cancel():
                try:
                    answer.set_result(function(runtime))
                except Exception as error:
                    answer.set_exception(error)

        try:
            loop.call_soon_threadsafe(work)
        except RuntimeError:
            raise ManagerStopped from None
        try:
            return answer.result(_CALL_TIMEOUT)
        except TimeoutError:
            if not answer.cancel():
                # The function has begun. The health that it takes would be lost without its result.
                return answer.result(_CALL_TIMEOUT)
            if self._running is None:
                raise ManagerStopped from None
            raise

    def _main(self) -> None:
        import uvloop

        loop = uvloop.new_event_loop()
        loop.set_exception_handler(_report)
        try:
            _run_to_end(loop, self._run())
        except BaseException as error:
            self.failure = error
        finally:
            self._running = None
            _run_to_end(loop, _cancel_leftovers())
            loop.close()
            self._listening.set()
            self._ready.set()

    async def _run(self) -> None:
        # The runtime is imported here, so that a process that runs no manager need not load it.
        from pilothouse.runtime.runtime import Runtime

        runtime = Runtime(self._manager, self.options, self._sink, self.identity)
        self._last_snapshot = runtime.snapshot()
        self._running = runtime, asyncio.get_running_loop()
        await runtime.run(self._listening.set, self._ready.set)


def _run_to_end(loop: asyncio.AbstractEventLoop, work: Coroutine[Any, Any, None]) -> None:
    """Work like `run_until_complete`, but let no other task end the loop.

    asyncio lets a task's SystemExit out of the loop, after handing it to whoever awaits the task.
    """
    task = loop.create_task(work)
    task.add_done_callback(lambda _: loop.stop())
    while not task.done():
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()
    task.result()


def _report(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """Report the event loop's errors, except uvloop's harmless TLS write to a closed socket."""
    error = context.get("exception")
    is_closed = isinstance(error, RuntimeError) and str(error).endswith("the handler is closed")
    if not (is_closed and "transport" in context):
        loop.default_exception_handler(context)


async def _cancel_leftovers() -> None:
    """Cancel the remaining tasks, and wait a second at most for any that ignore that."""
    if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=1)
