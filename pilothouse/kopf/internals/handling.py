"""Reads kopf's state for an object, from kopf's memory and from the object itself.

Nothing here calls the operator's code.
"""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any, NamedTuple, cast

import kopf
from kopf._cogs.structs import diffs
from kopf._core.intents import stoppers

from pilothouse.kopf.internals import type_of
from pilothouse.kube.kind import Object

_ABANDONED = stoppers.DaemonStoppingReason.DAEMON_ABANDONED
_diff = diffs.diff
# The attribute of a handler that holds each subject of a filter.
_FILTER_ATTRIBUTES = {"label": "labels", "annotation": "annotations", "field": "value"}


class ObjectChange(NamedTuple):
    """A change as kopf sees it. Its attributes are named as those of kopf's own cause."""

    reason: str  # create, update, delete or resume. Any other value calls no handler.
    old: Any
    new: Any
    initial: bool  # Whether resume handlers are due too.


class ProgressRecord(NamedTuple):
    """How far a handler has got with the change that is being handled."""

    reason: str
    attempts: int
    has_failed: bool
    finished_at: float | None
    retry_at: float | None
    sub_handlers: list[str]


class StoredState(NamedTuple):
    change: ObjectChange  # What kopf would find if it looked at the object now.
    records: dict[str, ProgressRecord]  # The keys are the ids of handlers and sub-handlers.


def differs(old: Any, new: Any) -> bool:
    return bool(_diff(old, new))


def wrap_filter(handler: Any, subject: str, key: str, wrap: Callable[[Any], Any]) -> None:
    """Replace one of a handler's filters in place, although the handler is a frozen dataclass."""
    name = _FILTER_ATTRIBUTES.get(subject, subject)
    value = getattr(handler, name)
    wrapped = {**value, key: wrap(value[key])} if name in ("labels", "annotations") else wrap(value)
    object.__setattr__(handler, name, wrapped)


def read_stored(
    obj: Object, settings: Any, handlers: Iterable[Any], memory: Any
) -> StoredState | None:
    """Return the pending change and the progress records that kopf has stored on the object.

    Return None if they are damaged, or if the operator stores them with a class of its own.
    """
    persistence = settings.persistence
    if not all(map(_is_kopfs_own, (persistence.diffbase_storage, persistence.progress_storage))):
        return None
    body = kopf.Body(cast(Any, obj))
    active = [each for each in handlers if type_of(each) != "index"]
    try:
        change = _change(body, persistence, {each.field for each in active if each.field}, memory)
        records = _records(body, persistence.progress_storage, [each.id for each in active])
        parents = records.values()
        sub_handlers = [name for each in parents for name in each.sub_handlers]
        records |= _records(body, persistence.progress_storage, sub_handlers)
    except (AttributeError, TypeError, ValueError):
        return None
    return StoredState(change, records)


def _is_kopfs_own(storage: Any) -> bool:
    parts = getattr(storage, "storages", ())
    return type(storage).__module__.startswith("kopf.") and all(map(_is_kopfs_own, parts))


def _change(body: Any, persistence: Any, fields: set[Any], memory: Any) -> ObjectChange:
    clear, diffbase = persistence.progress_storage.clear, persistence.diffbase_storage
    old = diffbase.fetch(body=body)
    old = None if old is None else clear(essence=old)
    new = clear(essence=diffbase.build(body=body, extra_fields=fields))
    initial = was_listed(memory) and not (memory and memory.fully_handled_once)
    if body.metadata.get("deletionTimestamp"):
        is_held = persistence.finalizer in body.metadata.get("finalizers", ())
        return ObjectChange("delete" if is_held else "free", old, new, initial)
    if old is None:
        return ObjectChange("create", old, new, initial=False)
    reason = "update" if differs(old, new) else "resume" if initial else "noop"
    return ObjectChange(reason, old, new, initial)


def _records(body: Any, storage: Any, names: Iterable[str]) -> dict[str, ProgressRecord]:
    """Read the named handlers' records. Their messages are left out, since those are not masked."""
    stored = {name: storage.fetch(key=name, body=body) for name in names}
    return {
        name: ProgressRecord(
            str(record.get("purpose") or ""),
            int(record.get("retries") or 0),
            bool(record.get("failure")),
            _time(record.get("stopped")),
            _time(record.get("delayed")),
            list(map(str, record.get("subrefs") or ())),
        )
        for name, record in stored.items()
        if record
    }


def _time(text: str | None) -> float | None:
    if not text:
        return None
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def was_listed(memory: Any) -> bool:
    """Return false only if kopf's watch saw the object being added."""
    return memory is None or bool(memory.noticed_by_listing)


def started_handler(memory: Any, name: str) -> Any:
    """Return the timer or daemon that kopf has started under this id, if it has not ended."""
    daemon = memory and memory.daemons_memory.running_daemons.get(name)
    return daemon.handler if daemon else None


def has_exited(memory: Any, name: str) -> bool:
    """Return whether a timer or daemon has ended by itself, so that kopf will not restart it."""
    return bool(memory) and name in memory.daemons_memory.forever_stopped


def still_stopping(memory: Any) -> dict[str, str]:
    """Map the id of each timer or daemon that kopf is waiting to stop to its type."""
    started = memory.daemons_memory.running_daemons.copy() if memory else {}
    return {
        name: type_of(daemon.handler)
        for name, daemon in started.items()
        if daemon.stopper.is_set() and not daemon.stopper.is_set(reason=_ABANDONED)
    }
