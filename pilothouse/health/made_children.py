"""The record of children: what each object's runs made, and which fields of it they set.

Only digests of the fields' values are kept.
"""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.store import version_number
from pilothouse.client.written import Written
from pilothouse.health.problems import Named
from pilothouse.kube import managed_fields
from pilothouse.kube.conditions import as_map
from pilothouse.kube.diff import Path
from pilothouse.kube.kind import Object, group_kind
from pilothouse.kube.stored_differences import WriteStyle

_MAX_FIELDS = 200
_UNSET = 0  # The digest of a field that is absent or empty.
_NOT_CONTENT = ("apiVersion", "kind", "metadata", "status")
# The control plane deletes these by itself, once they have done their work.
_SHORT_LIVED = (("batch", "Job"), ("certificates.k8s.io", "CertificateSigningRequest"))
# These writers change fields on the cluster's behalf, as an autoscaler changes the replicas.
_CONTROL_PLANE = ("kube-controller-manager", "kube-scheduler", "kubelet", "keda", "k3s")


class ChangedFields(NamedTuple):
    paths: tuple[Path, ...]
    writers: list[str]
    since: float


@dataclass(slots=True)
class MadeChild:
    named: Named
    made_at: float  # When a run created it. It is 0 if the child existed already.
    seen_at: float  # When it was last known to exist. It is 0 if that was before this leader.
    read_at: float = 0  # When it was last read from the API server, if no watch delivers it.
    version: str = ""  # The last resource version that was written or compared.
    paths: tuple[Path, ...] = ()
    digests: bytes = b""
    may_go: bool = False  # It is normal for it to be deleted by someone else.
    # The runs apply it or look for it, so a run that does neither no longer wants it.
    is_maintained: bool = True
    missing_since: float | None = None
    changed: ChangedFields | None = None

    def note_write(self, written: Written, now: float) -> None:
        """Remember the fields that the write set, beside those that earlier writes did."""
        stored, changed = written.stored, written.changed or []
        if written.is_creation:
            self.paths, self.changed = (), None
        # A PUT also sends every field that it has only read.
        is_replacement = written.style is WriteStyle.REPLACE and not written.is_creation
        sent = [] if is_replacement else list(_leaves_of(written.sent))
        sent += [path for path in changed if _is_content(path)]
        kept = {}
        if self.changed:
            # Someone else's change stands, unless this write has set that field again.
            left = tuple(path for path in self.changed.paths if path not in sent)
            kept = {path: old for path, old in self._fields() if path in left}
            self.changed = self.changed._replace(paths=left) if left else None
        self.paths = _shared(tuple(dict.fromkeys([*self.paths, *sent]))[:_MAX_FIELDS])
        digests = [kept.get(path) or _digest(stored, path) for path in self.paths]
        self.digests = array("q", digests).tobytes()
        self.version = stored["metadata"]["resourceVersion"]
        self.seen_at, self.missing_since = now, None

    def note_seen(
        self, entry: CachedObject, own_prefix: str, now: float, *, is_whole: bool = True
    ) -> None:
        """Note that the child exists. The names of the operator's writers start with the prefix."""
        if self.seen_at or not entry.terminating:
            self.seen_at, self.missing_since = now, None
        if is_whole and version_number(entry.version) > version_number(self.version):
            self.version = entry.version
            self._compare(entry.load(), own_prefix, now)

    def _compare(self, obj: Object, own_prefix: str, now: float) -> None:
        """Find the fields that the runs set, and that someone else has changed."""
        writers = {
            path: managed_fields.owner(obj, path)
            for path, digest in self._fields()
            if digest != _UNSET and digest != _digest(obj, path)
        }
        others = {
            path: writer
            for path, writer in writers.items()
            if writer not in _CONTROL_PLANE and not (writer or "").startswith(own_prefix)
        }
        since = self.changed.since if self.changed else now
        known = sorted({writer for writer in others.values() if writer})
        self.changed = ChangedFields(tuple(others), known, since) if others else None

    def _fields(self) -> Iterator[tuple[Path, int]]:
        return zip(self.paths, array("q", self.digests), strict=False)


def may_go(written: Written, owner_uid: str) -> bool:
    """Return whether the child runs to completion, or goes with some other owner."""
    kind, stored = group_kind(written.resource.kind), written.stored
    owners = [each["uid"] for each in stored["metadata"].get("ownerReferences") or ()]
    if kind == ("", "Pod") and as_map(stored.get("spec")).get("restartPolicy") != "Always":
        return True
    return kind in _SHORT_LIVED or (bool(owners) and owner_uid not in owners)


@lru_cache(maxsize=256)
def _shared(paths: tuple[Path, ...]) -> tuple[Path, ...]:
    """Let the children of one shape share one copy of their paths."""
    return paths


def _is_content(path: Path) -> bool:
    if path[0] == "metadata":
        return len(path) > 2 and path[1] in ("labels", "annotations")
    return path[0] not in _NOT_CONTENT


def _leaves_of(sent: Object) -> Iterator[Path]:
    metadata, is_secret = as_map(sent.get("metadata")), sent.get("kind", "Secret") == "Secret"
    for name in ("labels", "annotations"):
        for key in as_map(metadata.get(name)):
            yield "metadata", name, key
    for name, value in sent.items():
        if name not in _NOT_CONTENT:
            yield from _leaves(value, ("data" if name == "stringData" and is_secret else name,))


def _leaves(value: Any, path: Path) -> Iterator[Path]:
    if isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(child, (*path, key))
    else:
        yield path


def _digest(obj: Object, path: Path) -> int:
    value: Any = obj
    try:
        for part in path:
            value = value[part]
    except (LookupError, TypeError):
        return _UNSET
    # An empty value is often a place for another controller to fill in.
    return _UNSET if value in (None, "") or isinstance(value, dict | list) else hash(repr(value))
