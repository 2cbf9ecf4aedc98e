"""`Cache`, the read-only view of the shared cache that mapper functions receive."""

from pilothouse.cache.informer import Informer
from pilothouse.cache.shared import SharedCache
from pilothouse.kube.kind import Kind, ObjectT, require_kind
from pilothouse.kube.selectors import Labels, Selector


class NotSynced(Exception):
    """The kind's watch has not finished its first list, so the cache is incomplete."""


class Cache:
    """Read-only access to the objects that the manager's controllers watch.

    A read never waits and never calls the API server. Reading a kind that no controller watches
    raises `LookupError`. Objects that do not match their `Resource` class are returned too, so that
    their changes still trigger runs.
    """

    def __init__(self, shared: SharedCache) -> None:
        self._shared = shared

    def _informers(self, kind: Kind) -> list[Informer]:
        """Return the kind's informers, with the metadata-only ones last."""
        if not (informers := self._shared.of_kind(kind)):
            raise LookupError(f"No controller watches {kind}, so it is not in the cache")
        if not all(each.has_listed for each in informers):
            raise NotSynced(f"A watch of {kind} has not listed its objects yet")
        return sorted(informers, key=lambda each: each.scope.metadata_only)

    def get(
        self, kind: Kind | type[ObjectT], name: str, namespace: str | None = None
    ) -> ObjectT | None:
        """Return a copy of the cached object, or None if it is not in the cache."""
        kind = require_kind(kind, "kind")
        for informer in self._informers(kind):
            if informer.namespaced and not namespace:
                raise ValueError(
                    f"{kind.kind} is namespaced, and no namespace was given for {name!r}"
                )
            if entry := informer.get((namespace or "" if informer.namespaced else "", name)):
                found: ObjectT = kind.present(entry.load())
                return found
        return None

    def list(
        self,
        kind: Kind | type[ObjectT],
        namespace: str | None = None,
        *,
        labels: Labels | None = None,
        index: tuple[str, str] | None = None,
    ) -> list[ObjectT]:
        """Return copies of the cached objects, sorted by namespace and name.

        `labels` is a label selector. `index` is the name of an index from `Manager.add_index`, and
        the key to look up in it.
        """
        kind, selector = require_kind(kind, "kind"), Selector.parse(labels)
        informers = self._informers(kind)
        if index:
            self._shared.index_for(kind, index)
            if not (informers := [each for each in informers if index[0] in each.indexes]):
                raise LookupError(f"Only the metadata of {kind} is watched, and that has no index")
        found = {
            entry.key: entry
            for informer in reversed(informers)
            for reflector in informer.reflectors.values()
            for entry in reflector.store.select(
                namespace or "" if informer.namespaced else "", selector, None, index
            )
        }
        return [kind.present(found[key].load()) for key in sorted(found)]
