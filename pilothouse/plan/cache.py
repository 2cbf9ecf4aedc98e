"""Gives one run a view of the shared cache that includes its own dry-run writes, and no others."""

from collections.abc import Iterator, Mapping

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.indexes import IndexKey, KeysOf
from pilothouse.cache.scope import Scope
from pilothouse.cache.shared import SharedCache
from pilothouse.cache.store import Store
from pilothouse.kube.kind import Key, Kind, Object
from pilothouse.kube.selectors import Selector
from pilothouse.plan.overlay import ObjectId, Overlay


class OverlaidCache(SharedCache):
    def __init__(self, shared: SharedCache, overlay: Overlay, server: str) -> None:
        vars(self).update(vars(shared))  # This shares the informers of the real cache.
        self._overlay, self._server = overlay, server

    def lookup(
        self, kind: Kind, key: Key, *, metadata_only: bool = False
    ) -> tuple[bool, CachedObject | None]:
        if pending := self._overlay.objects.get(ObjectId(self._server, kind, key)):
            return True, CachedObject(pending.after) if pending.after else None
        return super().lookup(kind, key, metadata_only=metadata_only)

    def covering(self, kind: Kind, namespace: str, selector: Selector) -> Store | None:
        store = super().covering(kind, namespace, selector)
        if store and (changed := self._overlay.of_kind(self._server, kind)):
            return _OverlaidStore(store, changed, self.indexes.get(kind, {}))
        return store

    def note_write(self, kind: Kind, obj: Object) -> None:
        """Do nothing, because the transport has put the write in the overlay."""

    def note_delete(self, kind: Kind, namespace: str, uid: str) -> None:
        """Do nothing, because the transport has put the deletion in the overlay."""


class _OverlaidStore(Store):
    """Holds the changed objects, and lists them in place of those in the real store."""

    def __init__(
        self, real: Store, changed: Mapping[Key, Object | None], indexes: Mapping[str, KeysOf]
    ) -> None:
        super().__init__(Scope(), dict(indexes.items()))
        self._real, self._changed = real, changed
        for obj in filter(None, changed.values()):
            self.put(CachedObject(obj))

    def select(
        self, namespace: str, selector: Selector, owner: str | None, index: IndexKey | None = None
    ) -> Iterator[CachedObject]:
        real = self._real.select(namespace, selector, owner, index)
        found = [each for each in real if each.key not in self._changed]
        found += super().select(namespace, selector, owner, index)
        yield from sorted(found, key=lambda each: each.key)
