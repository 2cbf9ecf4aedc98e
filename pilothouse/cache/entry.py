"""The form in which the cache stores one object."""

import orjson

from pilothouse.kube import codec
from pilothouse.kube.kind import Key, Object, is_terminating


class CachedObject:
    """An object stored as JSON, which is much smaller than a dict and gives each reader a copy."""

    __slots__ = ("key", "labels", "owners", "raw", "terminating", "uid", "version")

    def __init__(self, obj: Object) -> None:
        metadata = obj["metadata"]
        self.key: Key = metadata.get("namespace", ""), metadata["name"]
        self.uid: str = metadata.get("uid", "")
        self.version: str = metadata.get("resourceVersion", "")
        self.labels: dict[str, str] | None = metadata.get("labels")
        self.owners = tuple(owner["uid"] for owner in metadata.get("ownerReferences") or ())
        self.terminating = is_terminating(obj)
        self.raw = codec.encode_for_cache(obj)

    def load(self) -> Object:
        obj: Object = orjson.loads(self.raw)
        return obj
