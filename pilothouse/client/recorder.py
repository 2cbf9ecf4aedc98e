"""Records a write, whichever client sent it: `Client`, a playbook, kopf or a kopf handler.

From a request and its answer, the recorder produces:

- the entry in the run's journal, which history shows;
- the change stamp, by which a controller recognises the watch event of its own write;
- the `Written` that the detectors read;
- the update to the cache, so that later reads reflect the write.
"""

from collections.abc import Sequence
from contextlib import suppress

from pilothouse.cache.store import version_number
from pilothouse.client.api_request import OBJECT_VIEWS, ApiRequest
from pilothouse.client.connection import Caller, Connection
from pilothouse.client.effects import Effect, effect_of_update, metadata_of, sent_paths, version_of
from pilothouse.client.journal import Journal, RefusedWrite, identity
from pilothouse.client.written import Written
from pilothouse.kube.conditions import maps_in
from pilothouse.kube.diff import Path
from pilothouse.kube.errors import ApiError, answered_status
from pilothouse.kube.kind import Kind, Object, is_terminating
from pilothouse.kube.warnings import read_warnings
from pilothouse.kube.workloads import restarts_pods
from pilothouse.masking.refusals import without_values
from pilothouse.reports.records import MAX_WRITES

_SCALE = Kind("autoscaling/v1", "Scale")


class WriteRecorder:
    """Records one write. `Session.recording` creates it just before the write is sent."""

    def __init__(
        self, connection: Connection, caller: Caller, request: ApiRequest, known: Object | None
    ) -> None:
        """`known` is the caller's own copy of the object, if it has one."""
        self.is_recorded = False
        self._cache, self._events = connection.cache, connection.events
        self._caller, self._request, self._known = caller, request, known
        self._kind = request.resource.kind
        # The watch may deliver this write before its answer comes, so look the object up now.
        self._is_watched, cached = self._cache.lookup(self._kind, request.key)
        scale = caller.seen.get(_SCALE, request.key) if request.subresource == "scale" else None
        copies = filter(None, [scale, caller.seen.get(self._kind, request.key), cached])
        self._copy = max(copies, key=lambda each: version_number(each.version), default=None)

    def record_error(self, error: ApiError | None) -> None:
        """Record a write that raised. `error` is None if the API server gave no answer."""
        # An error has no reason if the answer was not a Status, as for a kind that is not served.
        has_status = error and (error.reason or error.code != 404)
        answer = (
            {"reason": error.reason, "message": error.message} if error and has_status else None
        )
        self.record(answered_status(error) if error else 0, answer)

    def record(self, status: int, answer: object = None, headers: Sequence[str] = ()) -> None:
        """Record the answer, with its Warning headers. The status is 0 if no answer came."""
        self.is_recorded = True
        request, stored = self._request, answer if isinstance(answer, dict) else {}
        warnings = read_warnings(headers, request.sent, stored, self._before()) if headers else []
        if status == 403 and self._kind.kind == "Event" and request.method != "DELETE":
            self._events.note_refusal(request.namespace, str(stored.get("message")))
        if not 200 <= status < 300:
            # A write that timed out, or that met a server error, may still have been stored.
            effect = Effect(False if 300 <= status < 500 else None)
        elif request.verb == "deletecollection":
            effect = self._note_collection(stored, warnings)
        else:
            effect = self._note_object(status, stored, warnings)

        if journal := self._caller.journal:
            name = metadata_of(stored).get("name") or metadata_of(request.body).get("name") or ""
            target = identity(self._kind, request.namespace, request.name or name)
            paths = self._shown_paths(status, stored, effect)
            journal.add_write(
                request.verb,
                target,
                paths,
                status,
                effect.changed,
                warnings,
                restarts_pods=restarts_pods(stored, effect.paths or ()),
            )
            if journal.refused or not 200 <= status < 300:
                self._update_refused(journal, status, stored)

    def _update_refused(self, journal: Journal, status: int, answer: Object) -> None:
        """Update the run's refused writes. A later write to an object replaces its refusal."""
        request = self._request
        slot = self._kind, request.target, request.subresource
        journal.refused = [each for each in journal.refused if each[:3] != slot][-MAX_WRITES:]
        if status == 422 and _has_precondition(request.body):
            status = 409  # A failed `test` of a JSON Patch is a conflict too.
        is_gone = request.method == "DELETE" and status in (404, 409)
        if not (200 <= status < 300 or is_gone or answer.get("reason") == "AlreadyExists"):
            message = without_values(str(answer.get("message") or ""), [request.body])
            journal.refused.append(RefusedWrite(*slot, request.verb, status, message))

    def _note_object(self, status: int, answer: Object, warnings: list[str]) -> Effect:
        """Pass an accepted write on to the cache, the stamps and the detectors."""
        request, caller = self._request, self._caller
        is_deletion, is_whole = request.method == "DELETE", is_object_of(self._kind, answer)
        gone_uid = _gone_uid(answer, is_deletion) if is_whole or is_deletion else ""
        if gone_uid:
            self._cache.note_delete(self._kind, request.namespace, gone_uid)
        elif is_whole:
            self._cache.note_write(self._kind, answer)
        if not caller.journal:
            return Effect(None)

        effect = self._effect(status, answer, is_whole, is_gone=bool(gone_uid))
        if gone_uid:
            caller.journal.changes.add((gone_uid, ""))
        elif effect.changed and (version := version_of(answer)):
            caller.journal.changes.add((answer["metadata"].get("uid", ""), version))
        if not (is_whole and self._is_watched):
            caller.seen.add(answer)
        if is_deletion or (is_whole and request.subresource in ("", "status")):
            caller.on_write(Written.of(request, answer, effect.paths, warnings, status))
        return effect

    def _note_collection(self, answer: Object, warnings: list[str]) -> Effect:
        """Record a deletecollection, whose answer lists the objects as they were before it."""
        deleted = [item for item in answer.get("items") or () if not is_terminating(item)]
        for item in deleted:
            if self._caller.journal and not item["metadata"].get("finalizers"):
                self._caller.journal.changes.add((item["metadata"].get("uid", ""), ""))
            self._caller.on_write(Written.of(self._request, item, [], warnings))
        return Effect(bool(deleted) if "items" in answer else None)

    def _effect(self, status: int, answer: Object, is_whole: bool, *, is_gone: bool) -> Effect:
        request = self._request
        if status == 201:
            # An eviction or a token request is answered with 201 whatever it did.
            return Effect(True if is_whole or not request.subresource else None)
        if request.method == "DELETE" and (is_gone or not is_whole):
            return Effect(True, [])
        if not is_whole and not is_object_of(_SCALE, answer):
            return Effect(None)
        versions = self._copy and self._copy.version, *map(version_of, (self._known, request.body))
        if version_of(answer) in versions and not is_gone:
            return Effect(False, [])
        before = self._before()
        if metadata_of(before).get("uid") != answer["metadata"]["uid"]:
            before = {}
        if request.method == "DELETE":  # A finalizer or a grace period holds the object.
            return Effect(True if before and not is_terminating(before) else None, [])
        return effect_of_update(request, before, answer, is_gone)

    def _before(self) -> Object:
        """Return the newest version of the object that was known when the write was sent."""
        before = self._copy.load() if self._copy else {}
        # The handler may have edited its own copy, so ours is better if it is as new.
        if version_number(version_of(self._known)) > version_number(version_of(before)):
            before = self._known or {}
        if self._request.subresource != "scale" or not before or is_object_of(_SCALE, before):
            return before
        return _scale_of(before) if self._kind.group in ("", "apps") else {}

    def _shown_paths(self, status: int, answer: Object, effect: Effect) -> list[Path]:
        """Return the changed fields, or the sent fields for a creation or an unknown effect."""
        body = self._request.body
        if self._request.method == "DELETE":
            return []
        if status == 201 and effect.changed:
            return sent_paths(answer if body is None else body)
        if effect.paths is None and not effect.changed:
            return sent_paths(body)
        return effect.paths or []


async def read_if_unseen(caller: Caller, connection: Connection, request: ApiRequest) -> None:
    """Read the object of an update, unless the recorder already has a copy to compare with."""
    if request.method not in ("PUT", "PATCH") or request.subresource not in OBJECT_VIEWS:
        return
    kind, key = request.resource.kind, request.key
    is_cached, _ = connection.cache.lookup(kind, key)
    if not (is_cached or caller.seen.get(kind, key)):
        with suppress(ApiError, ValueError):  # The write's effect is then recorded as unknown.
            _, found = await connection.api.transport.request("GET", request.path)
            caller.seen.add(found)


def is_object_of(kind: Kind, answer: Object) -> bool:
    """Whether the answer is one stored object of this kind, and not a Status or a list."""
    is_same_kind = answer.get("kind") == kind.kind and answer.get("apiVersion") == kind.api_version
    return is_same_kind and {"uid", "resourceVersion"} <= metadata_of(answer).keys()


def _has_precondition(body: object) -> bool:
    return any(each.get("op") == "test" for each in maps_in(body))


def _gone_uid(answer: Object, is_deletion: bool) -> str:
    """Return the object's uid if the answer shows that the write removed the object, or else ""."""
    if answer.get("kind") == "Status":
        return str((answer.get("details") or {}).get("uid", ""))
    metadata = metadata_of(answer)
    is_gone = is_deletion
    if metadata.get("deletionTimestamp"):
        is_gone = not metadata.get("finalizers") and metadata.get("deletionGracePeriodSeconds") == 0
    return str(metadata.get("uid", "")) if is_gone else ""


def _scale_of(workload: Object) -> Object:
    """Return the Scale of a built-in workload. A CRD may keep its replicas in any field."""
    replicas = (workload.get("spec") or {}).get("replicas")
    metadata = {key: workload["metadata"].get(key) for key in ("uid", "resourceVersion")}
    return {"metadata": metadata, "spec": {"replicas": replicas} if replicas else {}}
