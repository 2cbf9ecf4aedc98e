"""One change to one object. What costs time is worked out once, and only if someone asks."""

from functools import cached_property
from typing import Literal

from pilothouse.cache.store import CachedObject
from pilothouse.kube import managed_fields
from pilothouse.kube.diff import Path, changed_paths
from pilothouse.kube.kind import Object


class Change:
    def __init__(
        self,
        event: Literal["created", "updated", "deleted"],
        entry: CachedObject,
        previous: CachedObject | None = None,
    ) -> None:
        self.event = event
        self.entry = entry  # for a deletion, the last state known
        self.previous = previous  # for an update

    @property
    def entries(self) -> tuple[CachedObject, ...]:
        return (self.previous, self.entry) if self.previous else (self.entry,)

    @cached_property
    def paths(self) -> list[Path]:
        return changed_paths(self.old, self.new) if self.previous else []

    @cached_property
    def writer(self) -> str | None:
        if self.event == "updated":
            return managed_fields.writer(self.old, self.new, self.paths)
        return managed_fields.creator(self.new) if self.event == "created" else None

    # Shared by all who look at this change, so never handed to a user's function.

    @cached_property
    def old(self) -> Object:
        return self.previous.load() if self.previous else {}

    @cached_property
    def new(self) -> Object:
        return self.entry.load()


def changes_between(old: CachedObject | None, new: CachedObject | None) -> list[Change]:
    """A name that has passed to another object is a deletion and a creation, not an update."""
    if old and new and old.uid == new.uid:
        return [] if old.raw == new.raw else [Change("updated", new, old)]
    return [*([Change("deleted", old)] if old else []), *([Change("created", new)] if new else [])]
