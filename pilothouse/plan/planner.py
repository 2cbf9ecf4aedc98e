"""Runs each plannable controller's reconciler once for each object, and gathers the results."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, nullcontext
from copy import copy
from functools import partial

from pilothouse.cache.reflector import WatchTimings
from pilothouse.client import http_libraries
from pilothouse.client.client import Client
from pilothouse.client.connection import Caller, Connection
from pilothouse.client.journal import Journal
from pilothouse.client.run_context import RunContext
from pilothouse.controller.causes import Cause
from pilothouse.controller.finalizer import handler_for
from pilothouse.controller.outcomes import Decision
from pilothouse.controller.queue import Work
from pilothouse.controller.rate_limits import run_bucket
from pilothouse.controller.run import Run
from pilothouse.controller.sources import ChangeListener, Sources
from pilothouse.handlers.crashes import Crashes
from pilothouse.handlers.indexing import guarded_keys
from pilothouse.inputs.errors import StartupError
from pilothouse.kube.api import Api
from pilothouse.kube.kind import Key
from pilothouse.masking.masks import mask
from pilothouse.plan import other_clients
from pilothouse.plan.cache import OverlaidCache
from pilothouse.plan.listing import check_cluster, wait_until_listed
from pilothouse.plan.overlay import OUTSIDE_RUNS, Overlay, current_overlay
from pilothouse.plan.results import Plan, RunNote
from pilothouse.plan.transport import DryRunTransport
from pilothouse.registry.registrations import ControllerRegistration
from pilothouse.registry.registry import Registry
from pilothouse.reports.text import object_key, summary
from pilothouse.reports.wording import listed, span
from pilothouse.runtime.lifespans import Lifespans
from pilothouse.runtime.tasks import spawn

# The most runs for one object. A run is repeated if someone else changes what it writes.
_TRIES = 3
_LIFESPAN_TIMEOUT = 60  # seconds


def forbid_real_writes() -> None:
    """Make every later write of this process a dry run, or an error. Nothing undoes this."""
    Api.transport_class = DryRunTransport
    http_libraries.guard_requests(other_clients.refuse_writes)


class _Controller:
    """What the planned runs of one controller share."""

    def __init__(self, sources: Sources, operator: str) -> None:
        registration = sources.registration
        self.sources, self.field_manager = sources, f"{operator}/{registration.name}"
        self.handler, self.finalizer = handler_for(sources, operator)
        self._bucket = run_bucket(registration.rate) if registration.rate else None

    async def keep_to_rate(self) -> None:
        """Keep to the controller's `rate`, since a dry run may still call the limited service."""
        if self._bucket:
            now = time.monotonic()
            await asyncio.sleep(self._bucket.reserve(now) - now)


class Planner:
    def __init__(
        self,
        registry: Registry,
        controllers: Sequence[ControllerRegistration],
        connection: Connection,
        plan: Plan,
    ) -> None:
        """Call `forbid_real_writes` before the connection is made."""
        if not isinstance(transport := connection.api.transport, DryRunTransport):
            raise TypeError("A plan needs a connection that cannot write")
        self._transport, self._registry = transport, registry
        self._controllers, self._connection, self._plan = controllers, connection, plan
        self._index_crashes = Crashes()
        self._finished: list[tuple[Run, Overlay]] = []

    async def run(self, choose_operator: Callable[[], str]) -> str:
        """Fill in the plan, and return the operator's name.

        `choose_operator` supplies that name. It is called once the cache is full.
        """
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._transport.close)
            unchecked = await check_cluster(self._connection)
            sources = self._watch(stack)
            await wait_until_listed(self._connection)
            operator = choose_operator()
            await self._enter_lifespans(stack, operator)
            controllers = [_Controller(each, operator) for each in sources]
            keys = [await self._keys_of(each) for each in controllers]
            if unchecked and not any(keys):
                raise StartupError(
                    f"There is no object in {listed(unchecked)}, and these credentials cannot "
                    "check that the namespace exists."
                )
            async with asyncio.TaskGroup() as workers:
                for each, its_keys in zip(controllers, map(iter, keys), strict=True):
                    for _ in range(each.sources.registration.workers):
                        workers.create_task(self._work(each, its_keys))
            self._add_crashes("", self._index_crashes)
            # A task that outlived its run may have written since.
            for run, overlay in self._finished:
                self._add_writes(run, overlay)
            self._plan.add_writes("", None, OUTSIDE_RUNS.take())
            self._plan.failures += (RunNote("", "", each) for each in OUTSIDE_RUNS.refusals)
        return operator

    def _watch(self, stack: AsyncExitStack) -> list[Sources]:
        connection, timings = self._connection, WatchTimings()
        for index in self._registry.planned_indexes():
            keys_of = guarded_keys(index.kind, index.name, index.keys, self._index_crashes)
            connection.cache.indexes.setdefault(index.kind, {})[index.name] = keys_of
        sources = [
            Sources(each, connection, ChangeListener(), lambda: None) for each in self._controllers
        ]
        token = current_overlay.set(Overlay())  # The cache must hold only what is stored.
        spawn(stack, connection.namespaces.run(connection.api, timings))
        for informer in connection.cache:
            spawn(stack, informer.run(connection.api, connection.namespaces, timings))
        current_overlay.reset(token)
        return sources

    async def _enter_lifespans(self, stack: AsyncExitStack, operator: str) -> None:
        client = Client(self._view(OUTSIDE_RUNS), Caller(operator))
        lifespans = Lifespans(self._registry.planned_lifespans(), client)
        running, entering = spawn(stack, lifespans.run()), spawn(stack, lifespans.enter())
        await asyncio.wait(
            [running, entering], timeout=_LIFESPAN_TIMEOUT, return_when=asyncio.FIRST_COMPLETED
        )
        if running.done():
            running.result()  # This raises the lifespan's error.
        if not entering.done():
            raise StartupError(f"{lifespans.detail} has taken over {span(_LIFESPAN_TIMEOUT)}.")

    async def _keys_of(self, controller: _Controller) -> list[Key]:
        """Return the objects that the controller would reconcile at its start."""
        keys: set[Key] = set()
        sources = controller.sources
        sources.activate(keys.add)
        if controller.finalizer:
            controller.finalizer.find_deselected(keys.add)
        while sources.backlog.length("start") or sources.selector_check:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        sources.deactivate()
        self._add_crashes(sources.registration.name, sources.crashes)
        self._plan.objects[sources.registration.name] = len(keys)
        return sorted(keys)

    def _add_crashes(self, controller: str, crashes: Crashes) -> None:
        for callback, crash in crashes.current().items():
            text = f"The {callback.role} {callback.name} raised {crash.error}"
            self._plan.failures.append(RunNote(controller, "", text))

    def _view(self, overlay: Overlay) -> Connection:
        """Return a connection on which reads reflect the overlay, and writes go into it."""
        shared = self._connection
        view, view.api = copy(shared), copy(shared.api)
        view.api.transport = self._transport.for_overlay(overlay, shared.cache)
        view.cache = OverlaidCache(shared.cache, overlay, shared.api.config.server)
        return view

    async def _work(self, controller: _Controller, keys: Iterator[Key]) -> None:
        for key in keys:
            for _ in range(_TRIES):
                overlay = Overlay(OUTSIDE_RUNS)
                run, decision = await self._run_once(controller, key, overlay)
                if not (overlay.is_outdated or decision.outcome == "stale"):
                    break
            with run.context.masks.in_use():
                self._add_outcome(run, decision, overlay)
            self._add_writes(run, overlay)
            self._finished.append((run, overlay))
            self._plan.finished += 1

    async def _run_once(
        self, controller: _Controller, key: Key, overlay: Overlay
    ) -> tuple[Run, Decision]:
        await controller.keep_to_rate()
        sources = controller.sources
        registration, entry = sources.registration, sources.own(key)
        context = RunContext(
            controller.field_manager,
            connection=self._view(overlay),
            journal=Journal(registration.name, *key),
            follows=partial(sources.follows, key),
            child_informer=sources.child_informer,
            watch=lambda kind, owners: None,
            gate=lambda run, target: nullcontext(),
        )
        work = Work(key, [Cause("startup")], ready_at=time.monotonic())
        run = Run(registration, work, entry.uid if entry else "", entry is None, context)
        decided: asyncio.Future[Decision] = asyncio.get_running_loop().create_future()
        current_overlay.set(overlay)
        run.start(
            controller.handler,
            entry,
            lambda _, decision: decided.set_result(decision),
            lambda _: None,
        )
        return run, await decided

    def _add_outcome(self, run: Run, decision: Decision, overlay: Overlay) -> None:
        note = partial(RunNote, run.registration.name, object_key(*run.work.key))
        if decision.outcome == "requeue" or decision.is_waiting:
            waits_for = str(decision.reason if decision.error is None else decision.error)
            self._plan.unfinished.append(note(mask(waits_for)))
        elif decision.error is not None:
            self._plan.failures.append(note(summary(decision.error)))
            overlay.refusals.clear()
            return
        if overlay.is_outdated:
            self._plan.failures.append(note("Something else kept changing what the run wrote."))
        for each in run.journal.refused:
            if each.status == 404 and each.verb.startswith(("patch", "update")):
                continue  # The object does not exist, and the reconciler has handled that.
            text = f"The {each.verb} of a {each.kind.kind} was refused: {mask(each.message)}"
            self._plan.failures.append(note(text))

    def _add_writes(self, run: Run, overlay: Overlay) -> None:
        name, key = run.registration.name, run.work.key
        with run.context.masks.in_use():
            self._plan.add_writes(name, (run.registration.kind, key), overlay.take())
        refusals, overlay.refusals = dict.fromkeys(overlay.refusals), []
        self._plan.failures += (RunNote(name, object_key(*key), each) for each in refusals)
        run.context.seen.clear()
