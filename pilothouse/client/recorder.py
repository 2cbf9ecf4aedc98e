"""Records a write, whichever client sent it: `Client`, a playbook, kopf or a kopf handler.

From a request and its answer, the recorder produces:

- the entry in the run's journal, which history shows;
- the change stamp, by which a controller recognises the watch event of its own write;
- the `Written` that the detectors read;
- the update to the cache, so that later reads reflect the write.
"""

from collections.abc import Sequence

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.shared import SharedCache
from pilothouse.cache.store import version_number
from pilothouse.client import effects
from pilothouse.client.api_request import MERGE_PATCH, ApiRequest
from pilothouse.client.connection import Caller
from pilothouse.client.effects import UNKNOWN, Effect, metadata_of, version_of
from pilothouse.client.journal import identity
from pilothouse.client.written import Written
from pilothouse.kube import codec
from pilothouse.kube.diff import Path
from pilothouse.kube.kind import Kind, Object, is_terminating
from pilothouse.kube.stored_differences import WriteStyle
from pilothouse.kube.warnings import read_warnings
from pilothouse.masking.refusals import remember_refusal
from pilothouse.masking.secrets import remember_body

_SCALE = Kind("autoscaling/v1", "Scale")
_SECRET = Kind("v1", "Secret")


class WriteRecorder:
    """Records one write. `Session.recording` creates it just before the write is sent."""

    def __init__(
        self, cache: SharedCache, caller: Caller, request: ApiRequest, known: Object | None
    ) -> None:
        """`known` is the caller's own copy of the object, if it has one."""
        self.is_recorded = False
        self._cache, self._caller, self._request, self._known = cache, caller, request, known
        self._kind = request.resource.kind
        # The watch may deliver this write before its answer comes, so look the object up now.
        self._is_watched, self._cached = cache.lookup(self._kind, request.key)
        self._seen = self._seen_scale = None
        if seen := caller.seen:
            self._seen = seen.get(self._kind, request.key)
            if request.subresource == "scale":
                self._seen_scale = seen.get(_SCALE, request.key)

    def record(self, status: int, answer: object = None, warnings: Sequence[str] = ()) -> None:
        """Record the answer, with its Warning headers. The status is 0 if no answer came."""
        self.is_recorded = True
        request = self._request
        stored = answer if isinstance(answer, dict) else {}
        if warnings:
            before = self._before() or {}
            warnings = read_warnings(warnings, self._sent, stored, before)
        if not 200 <= status < 300:
            # A write that timed out, or that met a server error, may still have been stored.
            self._add_entry(status, False if 300 <= status < 500 else None, None, warnings)
        elif request.verb == "deletecollection":
            self._record_collection(status, stored, warnings)
        else:
            self._record_accepted(status, stored, list(warnings))

    def record_forwarded(self, status: int, body: bytes, warnings: Sequence[str]) -> None:
        """Record the answer to a write that another client sent, and mask the values in both.

        `Client` does not need this, because its transport masks them.
        """
        answer = codec.object_in(body)
        if self._kind == _SECRET:
            remember_body([self._request.body, answer])
        if status >= 400:
            remember_refusal(answer, [self._request.body])
        self.record(status, answer, warnings)

    def record_event(self, status: int) -> None:
        """Record an Event from `Client.event`. It does not count as a change to the cluster."""
        self.is_recorded = True
        if journal := self._caller.journal:
            changed = status < 300 if 200 <= status < 500 else None
            journal.add_write(
                "event", identity(self._kind, *self._request.key), [], status, changed
            )

    def _record_accepted(self, status: int, answer: Object, warnings: list[str]) -> None:
        request, caller = self._request, self._caller
        is_deletion, is_whole = request.method == "DELETE", is_object_of(self._kind, answer)
        gone_uid = _gone_uid(answer, is_deletion) if is_whole or is_deletion else ""
        if gone_uid:
            self._cache.note_delete(self._kind, request.namespace, gone_uid)
        elif is_whole:
            self._cache.note_write(self._kind, answer)
        if not caller.journal:
            return

        changed, paths = self._effect(status, answer, is_whole, is_gone=bool(gone_uid))
        name = metadata_of(answer).get("name") or request.name
        shown = paths
        if status == 201 and changed:
            shown = effects.sent_paths(answer if request.body is None else request.body)
        self._add_entry(status, changed, shown, warnings, name)
        if gone_uid:
            caller.journal.changes.add((gone_uid, ""))
        elif changed and (version := version_of(answer)):
            caller.journal.changes.add((answer["metadata"].get("uid", ""), version))
        if caller.seen and not (is_whole and self._is_watched):
            caller.seen.add(answer)
        if is_deletion or (is_whole and request.subresource in ("", "status")):
            self._report(name, answer, paths, warnings, is_creation=status == 201)

    def _record_collection(self, status: int, answer: Object, warnings: Sequence[str]) -> None:
        """Record a deletecollection. Its answer lists the objects as they were before it."""
        items = answer.get("items")
        deleted = [item for item in items or () if not is_terminating(item)]
        self._add_entry(status, bool(deleted) if "items" in answer else None, [], warnings)
        if journal := self._caller.journal:
            for item in deleted:
                if not item["metadata"].get("finalizers"):
                    journal.changes.add((item["metadata"].get("uid", ""), ""))
                self._report(item["metadata"]["name"], item, [], list(warnings))

    def _effect(self, status: int, answer: Object, is_whole: bool, *, is_gone: bool) -> Effect:
        request = self._request
        if status == 201:
            # An eviction or a token request is answered with 201 whatever it did.
            return Effect(True, None) if is_whole or not request.subresource else UNKNOWN
        if request.method == "DELETE" and (is_gone or not is_whole):
            return Effect(True, [])
        if not is_whole and not is_object_of(_SCALE, answer):
            return UNKNOWN
        if self._cached and self._cached.version == version_of(answer) and not is_gone:
            return Effect(False, [])  # This common case needs no decoding of the cached object.
        before = self._before()
        if before and before["metadata"].get("uid") != answer["metadata"]["uid"]:
            before = None
        if request.method == "DELETE":
            return effects.effect_of_held_deletion(before, answer)
        if is_gone:  # The write removed the last finalizer.
            return Effect(True, effects.own_paths(request, before, answer) if before else None)
        return effects.effect_of_update(request, before, answer)

    def _before(self) -> Object | None:
        """Return the newest version of the object that was known when the write was sent."""
        entry = self._seen if _version(self._seen) > _version(self._cached) else self._cached
        # The handler may have edited its own copy, so ours is better if it is as new.
        before = entry.load() if entry else None
        if version_number(version_of(self._known)) > _version(entry):
            before = self._known
        if self._request.subresource != "scale":
            return before
        if self._seen_scale and _version(self._seen_scale) >= version_number(version_of(before)):
            return self._seen_scale.load()
        return _scale_of(before) if before and self._kind.group in ("", "apps") else None

    @property
    def _sent(self) -> Object:
        body = self._request.body
        return body if isinstance(body, dict) else {}

    def _add_entry(
        self,
        status: int,
        changed: bool | None,
        paths: list[Path] | None,
        warnings: Sequence[str],
        name: str = "",
    ) -> None:
        request = self._request
        if not (journal := self._caller.journal):
            return
        if paths is None:
            # A write that is not known to have changed anything shows what it sent instead.
            paths = (
                [] if changed or request.method == "DELETE" else effects.sent_paths(request.body)
            )
        name = name or request.name or metadata_of(request.body).get("name") or ""
        target = identity(self._kind, request.namespace, name)
        journal.add_write(request.verb, target, paths, status, changed, warnings)

    def _report(
        self,
        name: str,
        stored: Object,
        paths: list[Path] | None,
        warnings: list[str],
        *,
        is_creation: bool = False,
    ) -> None:
        request, style = self._request, WriteStyle.REPLACE
        if request.method == "PATCH":
            style = (
                WriteStyle.MERGE
                if request.content_type.startswith(MERGE_PATCH)
                else WriteStyle.APPLY
            )
        self._caller.on_write(
            Written(
                request.resource,
                (metadata_of(stored).get("namespace", request.namespace), name),
                style,
                is_status=request.subresource == "status",
                sent=self._sent,
                stored=stored,
                changed=paths,
                warnings=warnings,
                is_creation=is_creation,
                is_deletion=request.method == "DELETE",
            )
        )


def is_object_of(kind: Kind, answer: Object) -> bool:
    """Whether the answer is one stored object of this kind, and not a Status or a list."""
    is_same_kind = answer.get("kind") == kind.kind and answer.get("apiVersion") == kind.api_version
    return is_same_kind and {"uid", "resourceVersion"} <= metadata_of(answer).keys()


def _gone_uid(answer: Object, is_deletion: bool) -> str:
    """Return the object's uid if the answer shows that the write removed the object, or else ""."""
    if answer.get("kind") == "Status":
        return str((answer.get("details") or {}).get("uid", ""))
    metadata = metadata_of(answer)
    is_gone = is_deletion
    if metadata.get("deletionTimestamp"):
        is_gone = not metadata.get("finalizers") and metadata.get("deletionGracePeriodSeconds") == 0
    return str(metadata.get("uid", "")) if is_gone else ""


def _version(entry: CachedObject | None) -> int:
    return version_number(entry.version) if entry else 0


def _scale_of(workload: Object) -> Object:
    """Return the Scale of a built-in workload. A CRD may keep its replicas in any field."""
    replicas = (workload.get("spec") or {}).get("replicas")
    metadata = {key: workload["metadata"].get(key) for key in ("uid", "resourceVersion")}
    return {"metadata": metadata, "spec": {"replicas": replicas} if replicas else {}}
