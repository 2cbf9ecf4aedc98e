"""Wraps kopf's event processing, so that each pass over an object is a run that can be paused."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

from pilothouse.kopf import internals, interrupted, outages
from pilothouse.kopf.controller import KopfController
from pilothouse.kopf.loop_bridge import LoopBridge
from pilothouse.kopf.run import (
    HandlingCycle,
    KopfRun,
    Refusal,
    Refused,
    RunRequest,
    RunType,
    current_kopf_run,
)
from pilothouse.kopf.watch_stream import HeldEvent, WatchEvent, WatchStream
from pilothouse.kopf.writes import posted_events, write_slots
from pilothouse.kube.diff import changed_paths
from pilothouse.kube.errors import ClientRevoked, error_from
from pilothouse.kube.kind import Key
from pilothouse.masking.masks import current_masks, mask
from pilothouse.masking.secrets import remember

Wrapped = Callable[..., Awaitable[Any]]

# kopf has no limit, so after a start or a resume it would open a connection for every object.
PATCHES_AT_ONCE = 64


@dataclass
class ObjectTask:
    """One of kopf's asyncio tasks at work on one object: a pass, a timer or a daemon."""

    stream: WatchStream
    request: RunRequest
    held: HeldEvent | None = None  # The held event that this pass replays.

    async def begin(
        self, request: RunRequest | None = None, stop: Callable[[], None] | None = None
    ) -> KopfRun | Refusal:
        controller = self.stream.controller
        begin = controller.begin(request or self.request, stop)
        run = await self.stream.manager.call(begin, controller.end)
        if isinstance(run, KopfRun):
            current_kopf_run.set(run)
            # The masks outlast the run, because kopf logs a pass's failure after its end.
            current_masks.set(run.context.masks)
            if entry := self.stream.latest(self.request.uid):
                run.context.note_read(entry.load())
        return run

    def end(self, error: BaseException | None = None) -> None:
        if run := current_kopf_run.get():
            current_kopf_run.set(None)
            run.error = _as_api_error(error) if isinstance(error, Exception) else None
            self.stream.manager.call_soon(self.stream.controller.end, run)


current_object_task: ContextVar[ObjectTask] = ContextVar("object_task")
_stream: ContextVar[WatchStream | None] = ContextVar("stream", default=None)


class EventWrappers:
    def __init__(self, manager: LoopBridge, controller_of: Callable[[Any], KopfController]) -> None:
        """`controller_of` takes one of kopf's resources, and runs on the manager's loop."""
        self._manager, self._controller_of = manager, controller_of
        # The keys are the group and kind, and then the version.
        self._controllers: dict[tuple[str, str], dict[str, KopfController]] = {}
        self._stopping: set[asyncio.Task[None]] = set()
        self._posting = asyncio.Lock()
        self._slots = asyncio.Semaphore(PATCHES_AT_ONCE)

    async def on_namespaces(self, observe: Wrapped, **given: Any) -> None:
        """Turn off kopf's scan of namespaces. Ours are exact names, so it needs no permission."""
        settings = given.pop("settings")
        await observe(
            settings=replace(settings, scanning=replace(settings.scanning, disabled=True)), **given
        )

    async def on_watcher(self, watcher: Wrapped, **given: Any) -> None:
        stream = None
        if given.get("operator_indexed") is not None:  # It is None for CRDs and namespaces.
            resource, limit = given["resource"], given["settings"].queueing.worker_limit
            controller = await self._manager.call(self._prepare(resource, limit))
            versions = self._controllers.setdefault((resource.group, resource.kind), {})
            versions[resource.version] = controller
            stream = WatchStream(controller, self._manager)
        _stream.set(stream)
        await watcher(**given)

    async def _prepare(self, resource: Any, worker_limit: int | None) -> KopfController:
        """Get the resource's controller, and raise its limit. This runs on the manager's loop."""
        controller = self._controller_of(resource)
        controller.slots.limit = max(controller.slots.limit, worker_limit or 0)
        return controller

    def on_watch(
        self, watch: Callable[..., AsyncIterator[Any]], **given: Any
    ) -> AsyncIterator[Any]:
        stream = _stream.get()
        events = outages.keep_watching(watch, **given)
        return stream.events(events) if stream else events

    async def on_event(self, process: Wrapped, **given: Any) -> Any:
        event: WatchEvent = given["raw_event"]
        stream, key, uid = event.stream, event.entry.key, event.entry.uid
        if event.is_replay and not stream.latest(uid):
            return None  # The object has been deleted since the replay was queued.
        remember(event["object"])  # Index handlers get it before there is a run.
        is_gone, memories = event["type"] == "DELETED", given["memories"]
        request = RunRequest(RunType.EVENT, key, uid, event.change, is_gone)
        current_object_task.set(task := ObjectTask(stream, request, stream.held.get(uid)))
        # kopf would forget a deleted object first, and with it the daemons that it has to stop.
        given["memories"] = SimpleNamespace(recall=memories.recall, forget=_do_nothing)
        version = None
        try:
            version = await process(**given)
        except Refused as refused:
            is_standby = refused.refusal is Refusal.STANDBY
            if not (is_gone and is_standby):
                stream.hold_event(key, uid, None if is_standby else event["type"])
                return None
        finally:
            task.end()
        stream.mark_handled(uid, task.held)
        if is_gone:
            await memories.forget(event["object"])
            stream.forget(uid)
        return version

    async def on_causes(self, process: Wrapped, **given: Any) -> Any:
        task, memory = current_object_task.get(), given["memory"]
        if isinstance(run := await task.begin(), Refusal):
            if run is Refusal.STANDBY:
                self._stand_by(memory, given["settings"])
            raise Refused(run)
        run.context.note_read(given["raw_event"].entry.load())
        try:
            delays, is_matched = await process(**given)
        except Exception as error:
            task.end(error)
            raise
        background = memory.daemons_memory
        if is_matched or run.calls or background.running_daemons or background.forever_stopped:
            is_settled = is_matched or not (given["consistency_time"] or given["patch"].fns)
            run.is_selected = True if is_settled else None
        elif not (
            given["consistency_time"] or given["patch"] or given["raw_event"].entry.terminating
        ):
            run.is_selected = False
        return delays, is_matched

    def on_detect(self, detect: Callable[..., Any], **given: Any) -> Any:
        """Check the failed work here, as kopf goes no further if no handler's filters match."""
        causes, run = detect(**given), current_kopf_run.get()
        assert run
        run.unwanted = {
            name
            for name, work in run.failed.items()
            if not internals.is_still_wanted(*work, causes.changing_cause)
        }
        return causes

    async def on_change(self, process: Wrapped, **given: Any) -> Any:
        task, run, cause = current_object_task.get(), current_kopf_run.get(), given["cause"]
        assert run
        task.stream.mark_handled(task.request.uid, task.held)  # The object's timers may now go on.
        reason, new = str(cause.reason), cause.new or {}
        paths = changed_paths(cause.old, new) if reason == "update" else []
        run.cycle = HandlingCycle(reason, paths)
        delays = await process(**given)
        interrupted.track_partial_handling(
            run, cause, given["settings"], given["registry"], is_over=not delays
        )
        return delays

    async def on_patch(self, send: Wrapped, **given: Any) -> Any:
        """End the run after kopf's patch. A patch outside a run only wakes a waiting handler."""
        task = current_object_task.get()
        if current_kopf_run.get() is None and given["patch"]:
            request = task.request._replace(run_type=RunType.BOOKKEEPING)
            if isinstance(await task.begin(request), Refusal):
                task.stream.hold_event(request.key, request.uid, "MODIFIED")
                return None, None
        token = write_slots.set(self._slots)
        try:
            return await send(**given)
        except ClientRevoked as error:  # If kopf got this error, it would end a timer for good.
            task.end(error)
            task.stream.hold_event(task.request.key, task.request.uid, None)
            return None, None
        except Exception as error:
            task.end(error)
            raise
        finally:
            write_slots.reset(token)
            task.end()

    async def on_poster(self, poster: Wrapped, **given: Any) -> None:
        async with asyncio.TaskGroup() as self._held_posts:
            await poster(**given)

    async def on_post_event(self, post: Wrapped, **given: Any) -> None:
        """Hold an Event during a pause. kopf posts them from a queue, after their run has ended."""
        ref = given["ref"]
        group, _, version = (ref.get("apiVersion") or "").rpartition("/")
        if not (versions := self._controllers.get((group, ref.get("kind")))):
            await post(**given)
            return
        controller = versions.get(version) or next(iter(versions.values()))
        key = ref.get("namespace") or "", ref.get("name") or ""

        async def try_to_post() -> bool:
            async with self._posting:
                begin = controller.begin(RunRequest(RunType.BOOKKEEPING, key, ""))
                if isinstance(run := await self._manager.call(begin, controller.end), Refusal):
                    return False
                token = posted_events.set(run.context.connection.events)
                try:
                    await post(**given)
                finally:
                    posted_events.reset(token)
                    self._manager.call_soon(controller.end, run)
                return True

        async def post_when_free() -> None:
            await until_free(self._manager, controller, key)
            while not await try_to_post():
                await until_free(self._manager, controller, key)

        if not await try_to_post():
            self._held_posts.create_task(post_when_free())  # Other objects' Events go on.

    def stop(self, settings: Any, daemon: Any) -> None:
        if not (daemon.task.done() or daemon.stopper.is_set()):
            task = asyncio.create_task(internals.stop_for_a_pause(settings, daemon))
            self._stopping.add(task)
            task.add_done_callback(self._stopping.discard)

    def _stand_by(self, memory: Any, settings: Any) -> None:
        """Reset kopf's memory of the object, so that a takeover treats it as a fresh start does."""
        memory.noticed_by_listing, memory.fully_handled_once = True, False
        for daemon in list(memory.daemons_memory.running_daemons.values()):
            self.stop(settings, daemon)


async def until_free(manager: LoopBridge, controller: KopfController, key: Key) -> None:
    free, here = asyncio.Event(), LoopBridge(asyncio.get_running_loop())
    manager.call_soon(controller.when_free, key, free, partial(here.call_soon, free.set))
    await free.wait()


async def _do_nothing(body: object) -> None:
    pass


def _as_api_error(error: Exception) -> Exception:
    """Convert kopf's API error, which prints the whole Status and so buries the message."""
    if not isinstance(error, internals.ApiRefusal):
        return error
    status = {"kind": "Status", "message": mask(error.message or ""), "details": error.details}
    return error_from(error.status, status)
