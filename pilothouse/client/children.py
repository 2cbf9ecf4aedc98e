"""Implements `Client`'s `create`, `get_or_create` and `apply`, with their checks of the owner."""

from functools import partial

from pilothouse.client import patches
from pilothouse.client.api_request import APPLY_PATCH, ApiRequest
from pilothouse.client.session import Session, Target, replaced
from pilothouse.client.written import Written
from pilothouse.kube.applying import is_applied
from pilothouse.kube.errors import AlreadyExists, AlreadyOwned, NotFound, OwnerTerminating
from pilothouse.kube.kind import Object, is_terminating, label
from pilothouse.kube.ownership import controller_reference, refers_to, set_controller_reference
from pilothouse.masking.secrets import remember


async def create(session: Session, obj: Object, owner: Object | None) -> Object:
    target = await session.target_of(obj)
    body = _body(obj, target, owner)
    if owner and await _is_being_deleted(session, owner):
        raise OwnerTerminating(owner, str(target))
    return await session.write("POST", target, body)


async def get_or_create(session: Session, obj: Object, owner: Object | None) -> Object:
    target = await session.target_of(obj)
    if not target.name:
        raise ValueError("get_or_create needs a name: generateName would make an object each time")
    try:
        existing = await session.read(target)
    except NotFound:
        try:
            existing = await create(session, obj, owner)
        except AlreadyExists:  # The cache is out of date, or another manager was first.
            existing = await session.read(target, live=True)
    remember(existing)
    session.caller.kept_uids.add(existing["metadata"]["uid"])
    if owner is None or _reference_patch(owner, existing) is None:
        return existing
    await read_owner(session, owner)
    return await patches.edit(session, existing, partial(_reference_patch, owner))


def _reference_patch(owner: Object, child: Object) -> Object | None:
    """Return the patch that points a child at its recreated owner, or None if it needs none.

    Without the patch, the child would be garbage-collected. A child with no owner is left alone,
    and a child of another owner raises `AlreadyOwned`.
    """
    reference = controller_reference(child)
    if not reference or reference["uid"] == owner["metadata"].get("uid"):
        return None
    renewed = {**child, "metadata": dict(child["metadata"])}
    set_controller_reference(owner, renewed)
    return {"metadata": {"ownerReferences": renewed["metadata"]["ownerReferences"]}}


async def read_owner(session: Session, owner: Object) -> Object:
    """Read the owner from the API server. Raises `StaleObject` if another object has its name."""
    target = await session.target_of(owner)
    current = await session.read(target, live=True)
    if current["metadata"]["uid"] != owner["metadata"]["uid"]:
        raise replaced(target)
    return current


async def apply(
    session: Session, obj: Object, owner: Object | None, *, force: bool, adopt: bool
) -> Object:
    target = await session.target_of(obj)
    body = _body(obj, target, owner)
    existing = (
        await _check_ownership(session, target, body, owner, adopt)
        if owner
        else session.cached(target)
    )

    kind, caller = target.resource.kind, session.caller
    # An apply that would change nothing is skipped. The cache may be out of date, so that is safe
    # only if a change to the child is sure to trigger another run.
    if (
        existing
        and caller.follows(kind, target.key)
        and is_applied(body, existing, caller.field_manager)
    ):
        session.check_write()
        remember(existing)
        # The detectors still compare what the run wanted with what is stored.
        request = ApiRequest("PATCH", *target, body=body, content_type=APPLY_PATCH)
        caller.on_write(Written.of(request, existing, changed=[], warnings=[]))
        return existing
    params = {"force": "true" if force else "false"}
    return await session.write("PATCH", target, body, content_type=APPLY_PATCH, params=params)


def _body(obj: Object, target: Target, owner: Object | None) -> Object:
    """Return a copy of the object to send, so that the caller's object is not changed."""
    metadata = {k: v for k, v in obj["metadata"].items() if k not in ("managedFields", "namespace")}
    if target.namespace:
        metadata["namespace"] = target.namespace
    body = {**obj, "metadata": metadata}
    if owner:
        set_controller_reference(owner, body)
    return body


async def _check_ownership(
    session: Session, target: Target, body: Object, owner: Object, adopt: bool
) -> Object | None:
    """Check that `owner` may control the object, and return the object if it exists."""
    try:
        existing = await session.read(target)
    except NotFound:
        existing = None
    controller = controller_reference(existing) if existing else None
    is_own = controller is not None and refers_to(controller, owner)

    if await _is_being_deleted(session, owner):
        if not existing or not is_own:
            raise OwnerTerminating(owner, str(target))
        # With the uid, the apply cannot recreate a child that was just garbage-collected.
        body["metadata"]["uid"] = existing["metadata"]["uid"]
    if controller and is_own and controller["uid"] != owner["metadata"]["uid"]:
        # If the caller's owner is the deleted one, its uid would have the child garbage-collected.
        await read_owner(session, owner)
    if not existing or is_own:
        return existing
    if not adopt:
        whose = (
            f"belongs to {controller['kind']} {controller['name']}"
            if controller
            else "has no owner"
        )
        raise AlreadyOwned(
            f"{target} exists and {whose}. Pass adopt=True to hand it to {label(owner)}."
        )
    if controller:
        return await patches.edit(session, existing, _remove_controller_reference)
    return existing


def _remove_controller_reference(current: Object) -> Object:
    references = current["metadata"].get("ownerReferences") or []
    return {"metadata": {"ownerReferences": [r for r in references if not r.get("controller")]}}


async def _is_being_deleted(session: Session, owner: Object) -> bool:
    return is_terminating(session.freshest(await session.target_of(owner), owner))
