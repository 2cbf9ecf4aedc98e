"""Marks the objects that a playbook creates with their owner, and maps them back to it."""

from collections.abc import Iterator

from pilothouse.ansible.watches_file import WatchesEntry
from pilothouse.cache.entry import CachedObject
from pilothouse.cache.store import Change
from pilothouse.kube.discovery import APIResource
from pilothouse.kube.kind import Key, Kind, Object, group_kind
from pilothouse.kube.ownership import referenced_kind

# An owner reference cannot cross namespaces, so a dependent in another namespace gets these
# annotations instead.
PRIMARY = "operator-sdk/primary-resource"
PRIMARY_TYPE = "operator-sdk/primary-resource-type"


class Owner:
    """The object that a playbook runs for, which owns what the playbook creates."""

    def __init__(self, entry: WatchesEntry, obj: Object) -> None:
        self.namespace: str = obj["metadata"].get("namespace", "")
        self._entry = entry
        self._name: str = obj["metadata"]["name"]
        self._uid: str = obj["metadata"]["uid"]
        self._dependents = Dependents(entry.kind, namespaced=bool(self.namespace))

    def owner_metadata(self, metadata: Object, namespace: str) -> Object:
        """Return the metadata fields that mark a new object in `namespace` as this owner's."""
        kind = self._entry.kind
        if self.namespace not in ("", namespace):
            own = {PRIMARY: f"{self.namespace}/{self._name}", PRIMARY_TYPE: _type_of(kind)}
            return {"annotations": {**(metadata.get("annotations") or {}), **own}}
        references = metadata.get("ownerReferences") or []
        if any(reference.get("uid") == self._uid for reference in references):
            return {}
        # The reference does not set `controller`, because the role may name another object as the
        # controller.
        own = {"apiVersion": kind.api_version, "kind": kind.kind, "name": self._name}
        return {"ownerReferences": [*references, own | {"uid": self._uid}]}

    def watch_for(self, resource: APIResource, obj: Object) -> "Dependents | None":
        """Return the mapper for a watch on the object's kind, or None if no watch is wanted."""
        entry = self._entry
        wanted = (
            entry.watch_dependent_resources
            and (resource.namespaced or entry.watch_cluster_scoped_resources)
            and resource.watchable
            and resource.kind not in entry.blacklist
        )
        return self._dependents if wanted and any(self._dependents.owners_of(obj)) else None


class Dependents:
    """Maps a dependent object to its owners of one kind."""

    def __init__(self, kind: Kind, *, namespaced: bool) -> None:
        self._kind = kind
        self._namespaced = namespaced

    def matters(self, change: Change) -> bool:
        # A creation is ignored, because the playbook made it. A change to the status is ignored,
        # because it is another controller's work.
        return change.event == "deleted" or any(path[0] != "status" for path in change.paths)

    def owners(self, entry: CachedObject) -> Iterator[Key]:
        return self.owners_of(entry.load())

    def owners_of(self, obj: Object) -> Iterator[Key]:
        metadata = obj["metadata"]
        namespace = metadata.get("namespace", "") if self._namespaced else ""
        for reference in metadata.get("ownerReferences") or ():
            if referenced_kind(reference) == group_kind(self._kind):
                yield namespace, reference["name"]
        annotations = metadata.get("annotations") or {}
        if annotations.get(PRIMARY_TYPE) == _type_of(self._kind):
            namespace, _, name = annotations.get(PRIMARY, "").rpartition("/")
            yield namespace, name


def _type_of(kind: Kind) -> str:
    return f"{kind.kind}.{kind.group}" if kind.group else kind.kind
