"""Implements the updates, patches and deletions of `Client`.

They never change a newer object of the same name. Edits of a list, such as the finalizers, never
undo another writer's entry.
"""

import asyncio
import random
import re
from collections.abc import Callable, Mapping
from typing import Any

from pilothouse.client.api_request import MERGE_PATCH
from pilothouse.client.kept_ready import with_ready
from pilothouse.client.session import Session, Target, replaced
from pilothouse.inputs.clock import now
from pilothouse.kube.conditions import READY, conditions_by_type
from pilothouse.kube.errors import NoStatusSubresource, NotFound, StaleObject, backoff
from pilothouse.kube.kind import Object, is_terminating, label
from pilothouse.reports.text import clip

_TRIES = 12
_CONDITION_MESSAGE_CHARS = 32768  # This is the limit of metav1.Condition.


async def replace(session: Session, obj: Object) -> Object:
    target = await session.target_of(obj)
    if not obj["metadata"].get("resourceVersion"):
        raise ValueError(f"{label(obj)} was not read from the cluster; use create or apply")
    return await session.write("PUT", target, obj)


async def patch(session: Session, obj: Object, merge_patch: Mapping[str, Any]) -> Object:
    if not isinstance(merge_patch, Mapping):
        raise TypeError("patch takes a merge patch, which is a dict")
    target = await session.target_of(obj)
    if "status" in merge_patch and target.resource.has_status:
        raise ValueError(f"patch would ignore the status of {target}; use patch_status")
    body = dict(merge_patch)
    if uid := obj["metadata"].get("uid"):
        body["metadata"] = {**(body.get("metadata") or {}), "uid": uid}
    return await session.write("PATCH", target, body, content_type=MERGE_PATCH, known=obj)


async def patch_status(session: Session, obj: Object, status: Mapping[str, Any]) -> Object:
    kept = session.kept_ready(await session.target_of(obj)) if "conditions" in status else None
    if kept is None:
        return await edit(session, obj, lambda _: {"status": dict(status)}, status=True)
    sent = conditions_by_type({"status": dict(status)}).get(READY)
    own = sent if sent and kept.is_built_by_run(sent) else None

    def make_patch(current: Object) -> Object:
        # The stored Ready is kept. Otherwise each run would remove it, and the manager add it.
        ready = conditions_by_type(current).get(READY)
        if own:
            ready = _stamped(own, ready or {}, obj["metadata"].get("generation"))
        elif sent:
            kept.require_unchanged(sent, current)
        return {"status": {**status, "conditions": with_ready(status["conditions"] or [], ready)}}

    stored = await edit(session, obj, make_patch, status=True)
    kept.is_set_by_run |= own is not None
    return stored


async def delete(
    session: Session, obj: Object, propagation: str, *, if_unchanged: bool = False
) -> None:
    """With `if_unchanged`, an object that changed after it was read raises `StaleObject`."""
    target, metadata = await session.target_of(obj), obj["metadata"]
    options: Object = {"propagationPolicy": propagation}
    if uid := metadata.get("uid"):
        options["preconditions"] = {"uid": uid}
    if if_unchanged:
        options["preconditions"]["resourceVersion"] = metadata["resourceVersion"]
    try:
        await session.write("DELETE", target, options, known=obj)
    except NotFound as error:
        if error.missing is None:  # The 404 is about something else, such as a webhook.
            raise
    except StaleObject as error:
        # The message for a Namespace has "the", and that for other kinds does not.
        if not re.search("UID in (the )?precondition", error.message):
            raise
    else:
        return
    if uid:
        session.connection.cache.note_delete(target.resource.kind, target.namespace, uid)


async def edit(
    session: Session,
    obj: Object,
    make_patch: Callable[[Object], Object | None],
    *,
    status: bool = False,
) -> Object:
    """Send the patch that `make_patch` makes from the object, and retry if the object changed.

    Every status write uses this, because the status subresource ignores a uid in a patch.
    """
    target = await session.target_of(obj)
    if status:
        await _require_status(session, target)
    current = session.freshest(target, obj)
    if not current["metadata"].get("resourceVersion"):
        current = await session.read(target, live=True)
    uid = obj["metadata"].get("uid")
    tries = 0
    while True:
        if uid and current["metadata"]["uid"] != uid:
            raise replaced(target)
        if (body := make_patch(current)) is None:
            return current
        body.setdefault("metadata", {})["resourceVersion"] = current["metadata"]["resourceVersion"]
        try:
            return await session.write(
                "PATCH",
                target,
                body,
                subresource="status" if status else "",
                content_type=MERGE_PATCH,
                known=current,
            )
        except StaleObject:
            if (tries := tries + 1) == _TRIES:
                raise
        if tries > 1:
            await asyncio.sleep(random.uniform(0, backoff(tries, 0.005, 0.5)))
        current = await session.read(target, live=True)


async def _require_status(session: Session, target: Target) -> None:
    kind, discovery = target.resource.kind, session.connection.api.discovery
    # Ask discovery again before refusing, since the user may just have fixed the CRD.
    if (
        not target.resource.has_status
        and not (await discovery.resolve(kind, fresh=True)).has_status
    ):
        raise NoStatusSubresource(
            f"{kind} has no status subresource. For a custom kind, add "
            "`subresources: {status: {}}` to this version in its CustomResourceDefinition."
        )


async def set_condition(
    session: Session,
    obj: Object,
    condition_type: str,
    status: bool | str,
    reason: str,
    message: str,
) -> Object:
    if str(status) not in ("True", "False", "Unknown"):
        raise ValueError(f"A condition's status is True, False or 'Unknown', not {status!r}")
    message = clip(str(message), _CONDITION_MESSAGE_CHARS)
    wanted = {"type": condition_type, "status": str(status), "reason": reason, "message": message}
    generation = obj["metadata"].get("generation")

    def make_patch(current: Object) -> Object | None:
        conditions = changed_conditions(current, wanted, generation)
        return {"status": {"conditions": conditions}} if conditions else None

    stored = await edit(session, obj, make_patch, status=True)
    if condition_type == READY and (kept := session.kept_ready(await session.target_of(obj))):
        kept.is_set_by_run = True
    return stored


def changed_conditions(obj: Object, wanted: Object, generation: int | None) -> list[Object] | None:
    """Return the object's conditions with `wanted` among them, or None if it is there already."""
    conditions = (obj.get("status") or {}).get("conditions") or []
    old: Object = next((c for c in conditions if c.get("type") == wanted["type"]), {})
    # A schema may drop observedGeneration, which must not look like a change each time.
    same_generation = old.get("observedGeneration", generation) == generation
    if same_generation and all(old.get(key, "") == value for key, value in wanted.items()):
        return None
    new = _stamped({**old, **wanted}, old, generation)
    return [new if c is old else c for c in conditions] if old else [*conditions, new]


def _stamped(condition: Object, old: Object, generation: int | None) -> Object:
    """Return the condition with its generation, and the time at which its status last changed."""
    observed = {"observedGeneration": generation} if generation else {}
    return {**condition, **observed, "lastTransitionTime": transition_time(old, condition)}


def transition_time(old: Object, new: Object) -> str:
    """Return a condition's `lastTransitionTime`, which moves only when its status changes."""
    is_same = old.get("status") == new.get("status")
    return (old.get("lastTransitionTime") if is_same else None) or timestamp()


async def add_finalizer(session: Session, obj: Object, name: str) -> Object:
    def make_patch(current: Object) -> Object | None:
        finalizers = current["metadata"].get("finalizers") or []
        if name in finalizers or is_terminating(obj):
            return None
        if is_terminating(current):
            # Without the finalizer, nothing would clean up what the caller is about to create.
            raise StaleObject(
                f"The deletion of {current['metadata']['name']} began after it was read"
            )
        return {"metadata": {"finalizers": [*finalizers, name]}}

    return await edit(session, obj, make_patch)


async def remove_finalizer(session: Session, obj: Object, name: str) -> Object:
    def make_patch(current: Object) -> Object | None:
        finalizers = current["metadata"].get("finalizers") or []
        kept = [finalizer for finalizer in finalizers if finalizer != name]
        return None if kept == finalizers else {"metadata": {"finalizers": kept or None}}

    try:
        return await edit(session, obj, make_patch)
    except NotFound as error:
        if error.missing is None:  # The 404 is about something else, such as a webhook.
            raise
        return obj


def timestamp() -> str:
    return now().strftime("%Y-%m-%dT%H:%M:%SZ")
