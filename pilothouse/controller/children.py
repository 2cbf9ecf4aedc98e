"""Tracks which of a controller's objects owns each child of a watched kind."""

from collections.abc import Callable, Iterator

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change
from pilothouse.client.run_context import OwnerMapper
from pilothouse.handlers.watch import Filter
from pilothouse.kube.kind import Key, Kind, group_kind
from pilothouse.kube.ownership import controller_reference, referenced_kind


class ControllingOwner:
    """Maps a child to its controlling owner, if that owner is of the controller's kind."""

    def __init__(self, kind: Kind) -> None:
        self._kind = group_kind(kind)

    def owners(self, entry: CachedObject) -> Iterator[Key]:
        reference = controller_reference(entry.load()) if entry.owners else None
        if reference and referenced_kind(reference) == self._kind:
            yield entry.key[0], reference["name"]

    def matters(self, change: Change) -> bool:
        return True


class ChildWatch:
    """The watch of one kind of children, with the current owners of each child."""

    def __init__(self, children: OwnerMapper, informer: Informer, when: Filter | None) -> None:
        self.when = when
        self.children = children
        self.informer = informer
        self._owners: dict[Key, tuple[Key, ...]] = {}
        for entry in informer.entries():
            self.update(Change("created", entry))

    def update(self, change: Change) -> set[Key]:
        """Take in a change, and return the child's owners from both before and after it."""
        before = self._owners.pop(change.entry.key, ())
        after = tuple(self.children.owners(change.entry))
        if after and change.event != "deleted":
            self._owners[change.entry.key] = after
        return {*before, *after}

    def owners_of(self, child: Key) -> tuple[Key, ...]:
        return self._owners.get(child, ())

    def count(self, is_selected: Callable[[Key], bool] | None) -> int:
        if is_selected is None:
            return len(self._owners)
        return sum(any(map(is_selected, owners)) for owners in self._owners.values())
