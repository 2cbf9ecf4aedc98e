"""One object as the cache keeps it."""

import orjson

from pilothouse.kube import codec
from pilothouse.kube.kind import Key, Object, is_terminating


class CachedObject:
    """An object kept as JSON: a fraction of a dict's size, and every reader gets its own copy."""

    __slots__ = ("key", "labels", "owners", "raw", "terminating", "uid", "version")

    def __init__(self, obj: Object) -> None:
        metadata = obj["metadata"]
        self.key: Key = metadata.get("namespace", ""), metadata["name"]
        self.uid: str = metadata.get("uid", "")
        self.version: str = metadata.get("resourceVersion", "")
        self.labels: dict[str, str] | None = metadata.get("labels")
        self.owners = tuple(owner["uid"] for owner in metadata.get("ownerReferences") or ())
        self.terminating = is_terminating(obj)
        self.raw = codec.freeze(obj)

    def load(self) -> Object:
        obj: Object = orjson.loads(self.raw)
        return obj
