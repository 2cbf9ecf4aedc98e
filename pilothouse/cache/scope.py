"""Says which objects of a kind a watch asks for, and whether it needs only their metadata."""

from dataclasses import dataclass, field

from pilothouse.kube.kind import Object
from pilothouse.kube.selectors import Selector

# `kubectl apply` keeps a copy of the whole object here.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@dataclass(frozen=True, slots=True)
class Scope:
    selector: Selector = field(default_factory=Selector)
    fields: str = ""  # a field selector
    metadata_only: bool = False
    shard: str = ""  # a shard selector, which a kopf operator may set

    @property
    def hides_objects(self) -> bool:
        return bool(self.selector or self.fields or self.shard)

    def trim(self, obj: Object) -> Object:
        """Return the part of an object that the cache keeps."""
        if not self.metadata_only:
            return obj
        metadata = obj["metadata"]
        if _LAST_APPLIED in (annotations := metadata.get("annotations") or {}):
            kept = {key: value for key, value in annotations.items() if key != _LAST_APPLIED}
            metadata = {**metadata, "annotations": kept}
        return {"apiVersion": obj["apiVersion"], "kind": obj["kind"], "metadata": metadata}
