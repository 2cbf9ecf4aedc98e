"""Records the children that an object's runs have made, and the fields that the runs set.

Only digests of the fields' values are kept.
"""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.store import version_number
from pilothouse.client.written import Written
from pilothouse.health.fields import (
    UNSET,
    Field,
    digest_of,
    field_at,
    fields_in,
    is_content,
    path_of,
)
from pilothouse.health.problems import Named
from pilothouse.kube import managed_fields
from pilothouse.kube.conditions import as_map
from pilothouse.kube.diff import Path
from pilothouse.kube.kind import Key, Object, group_kind
from pilothouse.kube.stored_differences import WriteStyle

_MAX_FIELDS = 200
# The control plane deletes these by itself, once they have done their work.
_SHORT_LIVED = (("batch", "Job"), ("certificates.k8s.io", "CertificateSigningRequest"))
# These writers change fields on the cluster's behalf. For example, an autoscaler sets replicas.
_CONTROL_PLANE = ("kube-controller-manager", "kube-scheduler", "kubelet", "keda", "k3s")


class ChangedFields(NamedTuple):
    paths: tuple[Field, ...]
    shown: list[Path]  # The same fields, with list items given by position.
    writers: list[str]
    since: float


@dataclass(slots=True)
class MadeChild:
    named: Named
    made_at: float  # When the run that created it started. It is 0 if the child existed already.
    # When the child was last known to exist. It is 0 if this leader has not seen it.
    seen_at: float
    read_at: float = 0  # When a lookup last read the child. Only unwatched children are looked up.
    version: str = ""  # The last resource version that was written or compared.
    paths: tuple[Field, ...] = ()
    digests: bytes = b""
    may_go: bool = False  # It is normal for someone else to delete the child.
    # Runs apply or read the child. A run that does neither shows that the child is not needed.
    is_maintained: bool = True
    # The child's name is generated or numbered, or its creation was not seen.
    is_in_series: bool = True
    # Any newer child of its kind replaces this one. That is so if its name is generated, or if a
    # scheduled run created it.
    is_replaceable: bool = False
    # The child's namespace still existed after the child was deleted.
    is_namespace_there: bool = False
    missing_since: float | None = None
    changed: ChangedFields | None = None

    def note_write(self, written: Written, now: float) -> None:
        """Add the fields that the write set to those that earlier writes set."""
        stored, changed = written.stored, written.changed or []
        if written.is_creation:
            self.paths, self.changed = (), None
        # A PUT also sends the fields that the run merely read, so only its changes count.
        is_replacement = written.style is WriteStyle.REPLACE and not written.is_creation
        sent = [] if is_replacement else list(fields_in(written.sent))
        sent += [field_at(stored, path) for path in changed if is_content(path)]
        kept = {}
        if self.changed:
            # Another writer's change is still reported, unless this write set that field again.
            left = tuple(path for path in self.changed.paths if path not in sent)
            kept = {path: old for path, old in self._fields() if path in left}
            self.changed = self._as_changed(stored, left, self.changed.since) if left else None
        self.paths = _shared(tuple(dict.fromkeys([*self.paths, *sent]))[:_MAX_FIELDS])
        digests = [kept.get(path) or digest_of(stored, path) for path in self.paths]
        self.digests = array("q", digests).tobytes()
        self.version = stored["metadata"]["resourceVersion"]
        self.seen_at, self.missing_since, self.is_namespace_there = now, None, False

    def forget_field(self, field: Field) -> None:
        kept = {path: digest for path, digest in self._fields() if path != field}
        self.paths, self.digests = _shared(tuple(kept)), array("q", kept.values()).tobytes()
        if self.changed and field in self.changed.paths:
            self.changed, self.version = None, ""  # The other fields are compared afresh.

    def is_namespace_in_doubt(self, owner: Key) -> bool:
        """Return whether the child is missing, and its namespace may have been deleted with it.

        This applies only to a child outside its owner's namespace.
        """
        is_elsewhere = self.named.key[0] not in ("", owner[0])
        return bool(self.missing_since) and is_elsewhere and not self.is_namespace_there

    def note_seen(
        self, entry: CachedObject, own_prefix: str, now: float, *, is_whole: bool = True
    ) -> None:
        """Record that the child exists, and compare its fields if the entry is whole and newer.

        The names of this operator's field managers start with `own_prefix`.
        """
        if self.seen_at or not entry.terminating:
            self.seen_at, self.missing_since = now, None
        if is_whole and version_number(entry.version) > version_number(self.version):
            self.version = entry.version
            self._compare(entry.load(), own_prefix, now)

    def _compare(self, obj: Object, own_prefix: str, now: float) -> None:
        """Find the fields that the runs set, and that someone else has changed."""
        changed = []
        for path, digest in self._fields():
            if digest not in (UNSET, digest_of(obj, path)):
                writer = managed_fields.owner(obj, path_of(obj, path)) or ""
                if writer not in _CONTROL_PLANE and not writer.startswith(own_prefix):
                    changed.append(path)
        since = self.changed.since if self.changed else now
        self.changed = self._as_changed(obj, tuple(changed), since) if changed else None

    def _as_changed(self, obj: Object, fields: tuple[Field, ...], since: float) -> ChangedFields:
        shown = list(dict.fromkeys(path_of(obj, each) for each in fields))
        writers = {managed_fields.owner(obj, path) for path in shown}
        return ChangedFields(fields, shown, sorted(filter(None, writers)), since)

    def _fields(self) -> Iterator[tuple[Field, int]]:
        return zip(self.paths, array("q", self.digests), strict=False)


def may_go(written: Written, owner_uid: str) -> bool:
    """Return whether the child runs to completion, or is deleted with a different owner."""
    kind, stored = group_kind(written.resource.kind), written.stored
    owners = [each["uid"] for each in stored["metadata"].get("ownerReferences") or ()]
    if kind == ("", "Pod") and as_map(stored.get("spec")).get("restartPolicy") != "Always":
        return True
    return kind in _SHORT_LIVED or (bool(owners) and owner_uid not in owners)


@lru_cache(maxsize=256)
def _shared(paths: tuple[Field, ...]) -> tuple[Field, ...]:
    """Return one shared copy of equal tuples of fields, to save memory."""
    return paths
