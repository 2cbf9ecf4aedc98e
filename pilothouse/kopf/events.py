"""Wraps kopf's event processing, so that each pass over an object is a run that can be paused."""

import asyncio
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

from pilothouse.controller.origins import is_spec_written_by
from pilothouse.kopf import background, filters, internals, interrupted
from pilothouse.kopf.internals.wrapping import Wrapped
from pilothouse.kopf.object_task import ObjectTask, current_object_task
from pilothouse.kopf.run import HandlingCycle, KopfRun, Refusal, Refused, RunRequest, RunType
from pilothouse.kopf.watch_stream import WatchEvent
from pilothouse.kopf.writes import write_slots
from pilothouse.kube.diff import Path, changed_paths, has_spec_path
from pilothouse.kube.errors import ClientRevoked
from pilothouse.masking.secrets import remember

# kopf does not limit its patches. After a start or a resume, it would open a connection for every
# object.
PATCHES_AT_ONCE = 64


class EventWrappers:
    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(PATCHES_AT_ONCE)

    async def on_event(self, process: Wrapped, **given: Any) -> Any:
        """Process one watch event. If its run is refused, hold the event to replay it later."""
        event: WatchEvent = given["raw_event"]
        # Handlers get a plain dict, as they may copy or serialize it.
        given["raw_event"] = dict(event)
        stream, watched, entry = event.stream, event.watched, event.entry
        if event.is_replay and entry.uid not in stream.objects:
            return None  # The object has been deleted since the replay was queued.
        # Mask a Secret's values early, since index handlers get the object before there is a run.
        remember(event["object"])
        is_gone, memories = event["type"] == "DELETED", given["memories"]
        is_repeat = event.is_replay and not is_gone and watched.delivered == entry.version
        request = RunRequest(RunType.EVENT, entry.key, entry.uid, (), is_gone, is_repeat)
        current_object_task.set(task := ObjectTask(stream, watched, request, event, watched.held))
        # kopf would forget a deleted object at once, and with it the daemons that we must stop. So
        # the object is forgotten below instead.
        given["memories"] = SimpleNamespace(recall=memories.recall, forget=_do_nothing)
        version = None
        try:
            version = await process(**given)
        except Refused as refused:
            is_standby = refused.refusal is Refusal.STANDBY
            if not (is_gone and is_standby):
                task.hold_event(None if is_standby else event["type"])
                return None
        finally:
            task.end()
        task.mark_handled()
        if is_gone:
            # kopf starts timers even for a deleted object, if it never saw the deletion begin.
            background.stop_all(task.memory, given["settings"], internals.DELETED)
            await memories.forget(event["object"])
            if watched.is_gone:
                stream.forget(watched)
        return version

    async def on_causes(self, process: Wrapped, **given: Any) -> Any:
        """Start the run of a pass, and note whether any handler matches the object."""
        task = current_object_task.get()
        event = task.event
        assert event
        task.memory = given["memory"]
        changes = task.watched.take_changes(event.change)
        request = task.request._replace(changes=changes, version=event.entry.version)
        event.change = None  # Free the change, as kopf keeps the event for seconds after a pass.
        if isinstance(run := await task.begin(request), Refusal):
            if run is Refusal.STANDBY:
                _stand_by(task, given["settings"])
            raise Refused(run)
        run.context.note_read(event["object"], event.entry)
        run.memory = task.memory
        try:
            delays, is_matched = await process(**given)
        except asyncio.CancelledError:
            if run.has_begun:
                task.end(ClientRevoked("The run was cut short: kopf has cancelled it"))
            raise
        except Exception as error:
            task.end(error)
            raise
        task.watched.delivered = event.entry.version
        daemons, patch = task.memory.daemons_memory, given["patch"]
        # Since version 1.42, kopf calls no change handler until it has seen its own last patch.
        is_behind = given.get("consistency_time") is not None
        if is_matched or run.calls or daemons.running_daemons or daemons.forever_stopped:
            is_settled = is_matched or not (is_behind or internals.edits_finalizers(patch))
            run.is_selected = True if is_settled else None
        elif not (is_behind or patch or event.entry.terminating or request.is_repeat):
            run.is_selected = False
        return delays, is_matched

    def on_detect(self, detect: Callable[..., Any], **given: Any) -> Any:
        """Evaluate the filters for kopf's cause. kopf skips `on_change` if no handler matches."""
        cause, task = detect(**given), current_object_task.get()
        assert task.run
        handlers = task.stream.controller.planned.handlers
        task.run.verdicts = filters.judge_change(handlers, cause)
        task.run.unwanted = filters.unwanted_work(handlers, task.run.failed, cause)
        return cause

    async def on_change(self, process: Wrapped, **given: Any) -> Any:
        """Call the change handlers, and note which change they are handling."""
        task, cause = current_object_task.get(), given["cause"]
        run = task.run
        assert run
        task.mark_handled()  # The object's timers may now go on.
        reason, new = str(cause.reason), cause.new or {}
        paths = changed_paths(cause.old, new) if reason == "update" else []
        run.cycle = HandlingCycle(reason, paths)
        if run.work.causes[0].type == "startup" and _is_spec_edit(run, paths, cause.body):
            run.context.origin = "edit"  # The object was edited while no manager was running.
        if interrupted.drop_earlier_resume(run, cause, given["settings"], given["registry"]):
            return []
        delays = await process(**given)
        run.has_ended_cycle = not delays
        interrupted.track_partial_handling(
            run, cause, given["settings"], given["registry"], is_over=not delays
        )
        return delays

    async def on_patch(self, send: Wrapped, **given: Any) -> Any:
        """Send kopf's patch, and then end the run.

        kopf also patches outside a run, but only to wake a handler that is waiting for its retry.
        """
        task = current_object_task.get()
        if task.run is None and given["patch"]:
            request = task.request._replace(run_type=RunType.BOOKKEEPING)
            if isinstance(await task.begin(request), Refusal):
                task.hold_event("MODIFIED")
                return await _skip(send, given)
        token = write_slots.set(self._slots)
        try:
            return await send(**given)
        except ClientRevoked as error:  # If kopf got this error, it would end a timer for good.
            task.end(error)
            task.watched.delivered = ""
            task.hold_event(None)
            return await _skip(send, given)
        except Exception as error:
            task.end(error)
            raise
        finally:
            write_slots.reset(token)
            task.end()


def _is_spec_edit(run: KopfRun, paths: Sequence[Path], body: Any) -> bool:
    """Return whether someone other than the operator has changed the spec.

    New code can make kopf see an update with no edit, for example by handling a status field.
    """
    operator = run.context.field_manager.partition("/")[0]
    return has_spec_path(paths) and not is_spec_written_by(operator, dict(body))


async def _skip(send: Wrapped, given: dict[str, Any]) -> Any:
    """Return what this version of kopf returns when it has nothing to patch."""
    return await send(**given | {"patch": type(given["patch"])()})


def _stand_by(task: ObjectTask, settings: Any) -> None:
    """Reset kopf's memory of the object, so that a takeover behaves like a fresh start."""
    task.memory.noticed_by_listing, task.memory.fully_handled_once = True, False
    task.watched.delivered = ""
    background.stop_all(task.memory, settings, internals.PAUSING)


async def _do_nothing(body: object) -> None:
    pass
