"""Why a key is in the queue."""

from dataclasses import dataclass

from pilothouse.cache.store import Change
from pilothouse.client.journal import bounded_paths, identity
from pilothouse.kube.diff import steady_digest
from pilothouse.kube.kind import Key, Kind
from pilothouse.reports.records import MAX_PATHS, Trigger, TriggerType
from pilothouse.reports.text import clip


@dataclass(slots=True)
class Cause:
    type: TriggerType
    # The object that changed. A timer or a person has none, and is about the key itself.
    kind: Kind | None = None
    source: Key = ("", "")
    paths: tuple[str, ...] = ()
    paths_omitted: int = 0
    writer: str | None = None
    own_write: bool = False
    # The uid and resource version that the change left, as a journal notes its own changes.
    stamp: tuple[str, str] | None = None
    ends_deletion: bool = False
    # For telling a hot loop: digests of what this operator may have written, and whether
    # another writer's change only answers ours.
    marks: tuple[int, ...] = ()
    echo: bool = False

    def as_trigger(self, kind: Kind, key: Key) -> Trigger:
        return {
            **(identity(self.kind, *self.source) if self.kind else identity(kind, *key)),
            "type": self.type,
            "paths": list(self.paths),
            "paths_omitted": self.paths_omitted,
            "writer": self.writer,
            "own_write": self.own_write,
        }


def cause_of(change: Change, kind: Kind, field_manager: str) -> Cause:
    entry, writer = change.entry, change.writer
    paths, omitted = bounded_paths(change.paths)
    may_be_ours = writer is None or writer.partition("/")[0] == field_manager.partition("/")[0]
    return Cause(
        change.event,
        kind,
        entry.key,
        tuple(paths),
        omitted,
        writer and clip(writer, 200),
        own_write=writer == field_manager,
        stamp=change.stamp,
        ends_deletion=change.event == "deleted" and entry.terminating and _had_finalizers(change),
        marks=_marks(change) if may_be_ours else (),
    )


def _had_finalizers(change: Change) -> bool:
    return bool(change.new["metadata"].get("finalizers"))


def _marks(change: Change) -> tuple[int, ...]:
    key, paths = change.entry.key, change.paths[:MAX_PATHS]
    marks = tuple(hash((key, path, steady_digest(change.new, path))) for path in paths)
    return marks or (hash((key, change.event)),)
