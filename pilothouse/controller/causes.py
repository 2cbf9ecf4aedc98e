"""Describes why an object needs a run. A record shows each cause as a trigger."""

from dataclasses import dataclass
from functools import lru_cache

from pilothouse.cache.store import Change
from pilothouse.client.journal import bounded_paths, identity
from pilothouse.kube.kind import Key, Kind
from pilothouse.kube.managed_fields import is_status_change
from pilothouse.reports.changes import is_status_path
from pilothouse.reports.records import Trigger, TriggerType
from pilothouse.reports.text import clip


@dataclass(slots=True)
class Cause:
    type: TriggerType
    # The object that changed. A timer or Reconcile now has none, and is about the key itself.
    kind: Kind | None = None
    source: Key = ("", "")
    paths: tuple[str, ...] = ()
    paths_omitted: int = 0
    writer: str | None = None
    own_write: bool = False
    # The uid and resource version after the change. A run's journal notes its writes the same way.
    stamp: tuple[str, str] | None = None
    ends_deletion: bool = False
    is_metadata: bool = False  # Only the metadata is watched, so `paths` may be incomplete.
    is_unseen_status: bool = False  # The metadata shows that the status changed, and no more.
    is_immediate: bool = False  # The cause is a timer that was set with almost no delay.

    @property
    def is_status(self) -> bool:
        """Whether the change was to the status alone."""
        return bool(self.paths) and all(path.startswith("status") for path in self.paths)

    @property
    def is_edit(self) -> bool:
        """Whether an object changed in more than its status, finalizers or bookkeeping."""
        is_report = are_reports(self.paths) if self.paths else self.is_unseen_status
        return self.kind is not None and not is_report

    @property
    def is_request(self) -> bool:
        """Whether someone else's edit asked for the run."""
        return self.is_edit and not self.own_write

    def as_trigger(self, kind: Kind, key: Key) -> Trigger:
        subject = identity(self.kind, *self.source) if self.kind else identity(kind, *key)
        trigger: Trigger = {
            "api_version": subject["api_version"],
            "kind": subject["kind"],
            "namespace": subject["namespace"],
            "name": subject["name"],
            "type": self.type,
            "paths": list(self.paths),
            "paths_omitted": self.paths_omitted,
            "writer": self.writer,
            "own_write": self.own_write,
        }
        if self.is_metadata:
            trigger["metadata_only"] = True
        return trigger


@lru_cache(maxsize=256)
def are_reports(paths: tuple[str, ...]) -> bool:
    """Return whether every field is in the status, a finalizer or a bookkeeping annotation."""
    return all(is_status_path(path) or path.startswith("metadata.finalizers") for path in paths)


def cause_of(change: Change, kind: Kind, field_manager: str) -> Cause:
    entry, writer = change.entry, change.writer
    paths, omitted = bounded_paths(change.paths)
    was_terminating = change.event == "deleted" and entry.terminating
    is_unseen_update = change.is_metadata and change.event == "updated" and not paths
    return Cause(
        change.event,
        kind,
        entry.key,
        tuple(paths),
        omitted,
        writer and clip(writer, 200),
        own_write=writer == field_manager,
        stamp=change.stamp,
        ends_deletion=was_terminating and bool(change.new["metadata"].get("finalizers")),
        is_metadata=change.is_metadata and change.event in ("updated", "deselected"),
        is_unseen_status=is_unseen_update and is_status_change(change.old, change.new),
    )
