"""Works out what one write would do, given the earlier dry-run writes of its run.

The first write to an object is simply sent as a dry run. The API server does not store that write.
So a later write is first combined with it, and the combination is then sent as a dry run.
"""

import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass

from pilothouse.client.api_request import JSON, MERGE_PATCH, ApiRequest
from pilothouse.client.effects import version_of
from pilothouse.client.patches import timestamp
from pilothouse.client.previews import Answer
from pilothouse.kube.built_in import NAMESPACE
from pilothouse.kube.errors import AlreadyExists, ApiError, NotFound
from pilothouse.kube.kind import Object, is_terminating
from pilothouse.kube.merge_patch import merged, patch_between, without_fields
from pilothouse.plan.overlay import ObjectId, Overlay, PlannedObject

# The API server gives no resource version to an object that it has not stored.
_UNSTORED_VERSION = "1"
_ASSIGNED = dict.fromkeys(("uid", "resourceVersion", "creationTimestamp", "managedFields"))


def missing(request: ApiRequest) -> NotFound:
    details = {"kind": request.resource.plural, "name": request.name}
    return NotFound(f'{request.resource.plural} "{request.name}" not found', details=details)


@dataclass
class DryWrite:
    request: ApiRequest
    server: str
    overlay: Overlay
    send: Callable[[ApiRequest], Awaitable[Answer]]  # Sends a request as a dry run.
    # Returns the stored object that a request is for, at the given resource version if possible.
    stored: Callable[[ApiRequest, str | None], Awaitable[Object]]

    async def perform(self) -> Answer:
        """Put the write's result in the overlay, and return what the server would answer."""
        request = self.request
        if request.verb == "deletecollection":
            return await self._delete_collection()
        pending = self.overlay.objects.get(self._id_of(request.target[1]))
        if request.method == "DELETE" or request.subresource == "eviction":
            return await self._delete(pending)
        may_create = request.method == "POST" or (request.is_apply and not request.subresource)
        if pending is None:
            if may_create and self._is_in_new_namespace():
                return self._keep_created(await self._as_created(request.sent), None)
            return await self._write_first()
        if pending.after is None:
            if not may_create:
                raise missing(request)
            return self._keep_created(await self._as_created(request.sent), pending)
        if request.method == "POST":
            raise AlreadyExists(f'{request.resource.plural} "{request.target[1]}" already exists')
        if pending.is_new:
            return await self._update_new(pending)
        after = await self._update_again(pending)
        is_only_applied = pending.is_only_applied and self._keeps_applied
        self._keep(after, pending._replace(after=after, is_only_applied=is_only_applied))
        return 200, after

    @property
    def _keeps_applied(self) -> bool:
        return self.request.is_apply or self.request.subresource == "status"

    def _id_of(self, name: str, namespace: str | None = None) -> ObjectId:
        request = self.request
        key = request.namespace if namespace is None else namespace, name
        return ObjectId(self.server, request.resource.kind, key, request.subresource == "scale")

    def _keep(self, obj: Object, pending: PlannedObject) -> None:
        metadata = obj["metadata"]
        self.overlay.objects[self._id_of(metadata["name"], metadata.get("namespace", ""))] = pending

    def _is_in_new_namespace(self) -> bool:
        object_id = ObjectId(self.server, NAMESPACE, ("", self.request.namespace))
        return object_id in self.overlay.objects and self.overlay.objects[object_id].is_new

    async def _write_first(self) -> Answer:
        """Perform the run's first write to the object."""
        request = self.request
        status, after = await self.send(request)
        if status == 201:
            after["metadata"]["resourceVersion"] = _UNSTORED_VERSION
            return self._keep_created(after, None)
        before = await self.stored(request, version_of(after))
        self._check_same_version(before, after)
        self._keep(after, PlannedObject(before, after, is_only_applied=self._keeps_applied))
        return status, after

    def _check_same_version(self, before: Object, answer: Object) -> None:
        """Mark the overlay as outdated if the dry run did not start from `before`.

        A dry run's response has the resource version of the object that it started from.
        """
        self.overlay.is_outdated |= version_of(before) != version_of(answer)

    def _keep_created(self, after: Object, deleted: PlannedObject | None) -> Answer:
        pending = PlannedObject(
            deleted.before if deleted else None,
            after,
            is_deleted=bool(deleted and deleted.is_deleted),
            has_generated_name=not self.request.target[1],
            sent=deepcopy(self.request.sent),
        )
        self._keep(after, pending)
        return 201, after

    async def _as_created(self, obj: Object) -> Object:
        """Return the object as the server would create it, as far as a dry run can show that."""
        obj, uid = merged(obj, {"metadata": _ASSIGNED}), str(uuid.uuid4())
        name = obj["metadata"].get("name") or f"{obj['metadata']['generateName']}{uid[:5]}"
        creation = self.request._replace(method="POST", name="", subresource="", content_type=JSON)
        try:
            if not self._is_in_new_namespace():
                _, obj = await self.send(creation._replace(body=obj))
        except AlreadyExists:
            # The run has deleted an object of this name, but only in the plan. The server checks
            # the name last, so the new object is valid. A dry run under another name shows which
            # fields the server would add.
            renamed = merged(obj, {"metadata": {"name": f"plan-{uid[:8]}"}})
            with suppress(ApiError):
                _, obj = await self.send(creation._replace(body=renamed))
        assigned = {
            "name": name,
            "namespace": self.request.namespace or None,
            "uid": uid,
            "resourceVersion": _UNSTORED_VERSION,
            "creationTimestamp": timestamp(),
        }
        return deepcopy(merged(obj, {"metadata": assigned}))

    def _wanted(self, current: Object) -> Object | None:
        """Return the object that a PUT or a merge patch asks for, or None for any other write."""
        request = self.request
        if request.subresource not in ("", "status", "scale"):
            return None
        if request.method == "PUT":
            return request.sent
        return merged(current, request.sent) if request.content_type == MERGE_PATCH else None

    def _with_written_part(self, current: Object, written: Object) -> Object:
        """Return `current` with the part that this write sets taken from `written`.

        A write sets either the status subresource, or everything else.
        """
        if self.request.subresource == "status":
            return _with_status(current, written)
        return _with_status(written, current) if self.request.resource.has_status else written

    async def _update_new(self, pending: PlannedObject) -> Answer:
        """Perform an update of an object that exists only in the plan."""
        request, current, sent = self.request, pending.after, pending.sent
        assert current
        assert sent
        wanted = merged(current, request.sent) if request.is_apply else self._wanted(current)
        if wanted is None:
            raise self.overlay.refuse(
                f"A plan cannot send this kind of patch to {request.path}, which the run has only "
                "just created."
            )
        if request.subresource != "status":
            # The server would refuse some of what it added itself, such as a Service's address.
            sent = deepcopy(merged(sent, patch_between(current, wanted)))
            identity = {name: current["metadata"].get(name) for name in ("name", *_ASSIGNED)}
            wanted = merged(await self._as_created(sent), {"metadata": identity})
        after = deepcopy(self._with_written_part(current, wanted))
        self._keep(after, pending._replace(after=after, sent=sent))
        return 200, after

    async def _update_again(self, pending: PlannedObject) -> Object:
        """Return a stored object as this write and the run's earlier writes would leave it."""
        request, before, current = self.request, pending.before, pending.after
        assert before
        assert current
        if (wanted := self._wanted(current)) is not None:
            if pending.is_deleted:  # The server would refuse a deletionTimestamp in a patch.
                return self._with_written_part(current, wanted)
            body = wanted if request.method == "PUT" else patch_between(before, wanted)
            _, answer = await self.send(request._replace(body=_without_managed_fields(body)))
            self._check_same_version(before, answer)
            return self._with_written_part(current, answer)
        # Only the server can evaluate this write, so the earlier changes are added to its answer.
        _, answer = await self.send(request)
        self._check_same_version(before, answer)
        if request.is_apply and not request.subresource and pending.is_only_applied:
            return self._with_written_part(current, answer)  # An apply replaces an earlier one.
        earlier = without_fields(patch_between(before, current), patch_between(before, answer))
        return merged(answer, without_fields(earlier, request.sent))

    async def _delete(self, pending: PlannedObject | None) -> Answer:
        request = self.request
        if pending and pending.after is None:
            raise missing(request)
        if pending and pending.is_new:
            self.overlay.objects[self._id_of(request.name)] = pending._replace(after=None)
            return 200, {"kind": "Status", "apiVersion": "v1", "status": "Success"}
        before = pending.before if pending else await self.stored(request, None)
        assert before
        status, answer = await self.send(request)
        is_kept = answer.get("kind") == request.resource.kind.kind and _has_finalizers(answer)
        if not is_terminating(before):
            self._keep(before, PlannedObject(before, answer if is_kept else None, is_deleted=True))
        return status, answer

    async def _delete_collection(self) -> Answer:
        status, answer = await self.send(self.request)
        for before in answer.get("items") or ():
            if not is_terminating(before):
                self._keep(before, PlannedObject(before, None, is_deleted=True))
        return status, answer


def _has_finalizers(obj: Object) -> bool:
    """Return whether a deleted object stays until a controller removes its finalizer."""
    finalizers = set(obj["metadata"].get("finalizers") or ()) - {"orphan", "foregroundDeletion"}
    return is_terminating(obj) and bool(finalizers)


def _with_status(obj: Object, source: Object) -> Object:
    rest = {name: value for name, value in obj.items() if name != "status"}
    return {**rest, "status": source["status"]} if "status" in source else rest


def _without_managed_fields(body: Object) -> Object:
    """Remove `managedFields`, or those from an earlier dry run would replace the real ones."""
    return without_fields(body, {"metadata": {"managedFields": None}})
