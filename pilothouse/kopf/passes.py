"""Wrappers that make each of kopf's passes over an object a turn."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any

from pilothouse.kopf import internals, interrupted, outages
from pilothouse.kopf.controller import KopfController
from pilothouse.kopf.crossing import Crossing
from pilothouse.kopf.stream import Delivery, Missed, Stream
from pilothouse.kopf.turn import Cycle, Errand, Occasion, Refusal, Refused, Turn, current_turn
from pilothouse.kopf.writes import write_slots
from pilothouse.kube.diff import changed_paths, digest
from pilothouse.kube.errors import ClientRevoked, error_from
from pilothouse.kube.kind import Key
from pilothouse.masking.masks import current_masks, mask
from pilothouse.masking.secrets import remember

Wrapped = Callable[..., Awaitable[Any]]

# kopf has no limit, so each object that a start or a resume frees would open a connection.
PATCHES_AT_ONCE = 64


@dataclass
class Visit:
    """What one of kopf's tasks is doing with one object: a pass, a timer or a daemon."""

    stream: Stream
    errand: Errand
    missed: Missed | None = None  # what this pass catches up with

    async def begin(
        self, errand: Errand | None = None, stop: Callable[[], None] | None = None
    ) -> Turn | Refusal:
        controller = self.stream.controller
        ask = controller.begin(errand or self.errand, stop)
        turn = await self.stream.manager.ask(ask, controller.end)
        if isinstance(turn, Turn):
            current_turn.set(turn)
            # They outlast the turn, because kopf logs a pass's failure after that.
            current_masks.set(turn.context.masks)
            if entry := self.stream.latest(self.errand.uid):
                turn.context.note_read(entry.load())
        return turn

    def end(self, error: BaseException | None = None) -> None:
        if turn := current_turn.get():
            current_turn.set(None)
            turn.error = _as_api_error(error) if isinstance(error, Exception) else None
            self.stream.manager.tell(self.stream.controller.end, turn)


current_visit: ContextVar[Visit] = ContextVar("visit")
_stream: ContextVar[Stream | None] = ContextVar("stream", default=None)


class Passes:
    def __init__(self, manager: Crossing, controller_of: Callable[[Any], KopfController]) -> None:
        """`controller_of` takes one of kopf's resources, and runs on the manager's loop."""
        self._manager, self._controller_of = manager, controller_of
        # By group and kind, and then by version.
        self._controllers: dict[tuple[str, str], dict[str, KopfController]] = {}
        self._stopping: set[asyncio.Task[None]] = set()
        self._posting = asyncio.Lock()
        self._slots = asyncio.Semaphore(PATCHES_AT_ONCE)

    async def on_namespaces(self, observe: Wrapped, **given: Any) -> None:
        """Ours are exact names, so kopf needs no permission to look for those that match."""
        settings = given.pop("settings")
        await observe(
            settings=replace(settings, scanning=replace(settings.scanning, disabled=True)), **given
        )

    async def on_watcher(self, watcher: Wrapped, **given: Any) -> None:
        stream = None
        if given.get("operator_indexed") is not None:  # unlike its watches of CRDs and namespaces
            resource, limit = given["resource"], given["settings"].queueing.worker_limit
            controller = await self._manager.ask(self._prepare(resource, limit))
            versions = self._controllers.setdefault((resource.group, resource.kind), {})
            versions[resource.version] = controller
            stream = Stream(controller, self._manager)
        _stream.set(stream)
        await watcher(**given)

    async def _prepare(self, resource: Any, worker_limit: int | None) -> KopfController:
        """Runs on the manager's loop."""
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
        event: Delivery = given["raw_event"]
        stream, key, uid = event.stream, event.entry.key, event.entry.uid
        if event.is_replay and not stream.latest(uid):
            return None  # its deletion has overtaken it
        remember(event["object"])  # Index handlers get it before there is a turn.
        is_gone, memories = event["type"] == "DELETED", given["memories"]
        errand = Errand(Occasion.EVENT, key, uid, event.change, is_gone)
        current_visit.set(visit := Visit(stream, errand, stream.missed.get(uid)))
        # kopf would forget a deleted object first, and with it the daemons that it has to stop.
        given["memories"] = SimpleNamespace(recall=memories.recall, forget=_do_nothing)
        version = None
        try:
            version = await process(**given)
        except Refused as refused:
            is_standby = refused.refusal is Refusal.STANDBY
            if not (is_gone and is_standby):
                stream.miss(key, uid, None if is_standby else event["type"])
                return None
        finally:
            visit.end()
        stream.catch_up(uid, visit.missed)
        if is_gone:
            await memories.forget(event["object"])
            stream.forget(uid)
        return version

    async def on_causes(self, process: Wrapped, **given: Any) -> Any:
        visit, memory = current_visit.get(), given["memory"]
        if isinstance(turn := await visit.begin(), Refusal):
            if turn is Refusal.STANDBY:
                self._stand_by(memory, given["settings"])
            raise Refused(turn)
        turn.context.note_read(given["raw_event"].entry.load())
        try:
            delays, is_matched = await process(**given)
        except Exception as error:
            visit.end(error)
            raise
        background = memory.daemons_memory
        if is_matched or turn.calls or background.running_daemons or background.forever_stopped:
            is_settled = is_matched or not (given["consistency_time"] or given["patch"].fns)
            turn.is_selected = True if is_settled else None
        elif not (
            given["consistency_time"] or given["patch"] or given["raw_event"].entry.terminating
        ):
            turn.is_selected = False
        return delays, is_matched

    async def on_change(self, process: Wrapped, **given: Any) -> Any:
        visit, turn, cause = current_visit.get(), current_turn.get(), given["cause"]
        assert turn
        visit.stream.catch_up(visit.errand.uid, visit.missed)  # its timers need wait no longer
        reason, new = str(cause.reason), cause.new or {}
        paths = changed_paths(cause.old, new) if reason == "update" else []
        turn.cycle = Cycle(reason, paths, digest(new, ()))
        delays = await process(**given)
        interrupted.keep_track(
            turn, cause, given["settings"], given["registry"], is_over=not delays
        )
        return delays

    async def on_patch(self, send: Wrapped, **given: Any) -> Any:
        """kopf's own patch ends a turn. One outside a turn only wakes a handler that is waiting."""
        visit = current_visit.get()
        if current_turn.get() is None and given["patch"]:
            errand = visit.errand._replace(occasion=Occasion.BOOKKEEPING)
            if isinstance(await visit.begin(errand), Refusal):
                visit.stream.miss(errand.key, errand.uid, "MODIFIED")
                return None, None
        token = write_slots.set(self._slots)
        try:
            return await send(**given)
        except ClientRevoked as error:  # raised on, it would end a timer for good
            visit.end(error)
            visit.stream.miss(visit.errand.key, visit.errand.uid, None)
            return None, None
        except Exception as error:
            visit.end(error)
            raise
        finally:
            write_slots.reset(token)
            visit.end()

    async def on_poster(self, poster: Wrapped, **given: Any) -> None:
        async with asyncio.TaskGroup() as self._held_posts:
            await poster(**given)

    async def on_post_event(self, post: Wrapped, **given: Any) -> None:
        """kopf posts Events from a queue, after the turn that made them."""
        ref = given["ref"]
        group, _, version = (ref.get("apiVersion") or "").rpartition("/")
        if not (versions := self._controllers.get((group, ref.get("kind")))):
            await post(**given)
            return
        controller = versions.get(version) or next(iter(versions.values()))
        key = ref.get("namespace") or "", ref.get("name") or ""

        async def try_to_post() -> bool:
            async with self._posting:
                ask = controller.begin(Errand(Occasion.BOOKKEEPING, key, ""))
                if isinstance(turn := await self._manager.ask(ask, controller.end), Refusal):
                    return False
                try:
                    await post(**given)
                finally:
                    self._manager.tell(controller.end, turn)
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
        """Should this manager take over, it meets the object as a kopf that has just started."""
        memory.noticed_by_listing, memory.fully_handled_once = True, False
        for daemon in list(memory.daemons_memory.running_daemons.values()):
            self.stop(settings, daemon)


async def until_free(manager: Crossing, controller: KopfController, key: Key) -> None:
    free, here = asyncio.Event(), Crossing(asyncio.get_running_loop())
    manager.tell(controller.when_free, key, free, partial(here.tell, free.set))
    await free.wait()


async def _do_nothing(body: object) -> None:
    pass


def _as_api_error(error: Exception) -> Exception:
    """kopf's own error prints the whole Status, in which the message is hard to find."""
    if not isinstance(error, internals.ApiRefusal):
        return error
    status = {"kind": "Status", "message": mask(error.message or ""), "details": error.details}
    return error_from(error.status, status)
