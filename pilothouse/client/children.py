"""Creating and applying objects, with or without an owner."""

from pilothouse.client import patches
from pilothouse.client.api_request import APPLY_PATCH
from pilothouse.client.session import Session, Target
from pilothouse.client.written import Written
from pilothouse.kube.applying import is_applied
from pilothouse.kube.errors import AlreadyOwned, NotFound, OwnerTerminating
from pilothouse.kube.kind import Object, is_terminating, label
from pilothouse.kube.ownership import controller_reference, refers_to, set_controller_reference
from pilothouse.kube.unstored import Style


async def create(session: Session, obj: Object, owner: Object | None) -> Object:
    target = await session.target_of(obj)
    body = _body(obj, target, owner)
    if owner and await _is_being_deleted(session, owner):
        raise OwnerTerminating(owner, str(target))
    return await session.write("POST", target, body)


async def apply(
    session: Session, obj: Object, owner: Object | None, *, force: bool, adopt: bool
) -> Object:
    target = await session.target_of(obj)
    body = _body(obj, target, owner)
    existing = (
        await _claim(session, target, body, owner, adopt) if owner else session.cached(target)
    )

    kind, caller = target.resource.kind, session.caller
    # The cache may lag, which is harmless only if the change that it lacks will cause a run.
    if (
        existing
        and caller.follows(kind, target.key)
        and is_applied(body, existing, caller.field_manager)
    ):
        session.check_write()
        # The detectors still compare what the run wanted with what is stored.
        caller.on_write(
            Written(
                target.resource,
                target.key,
                Style.APPLY,
                is_status=False,
                sent=body,
                stored=existing,
                changed=[],
                warnings=[],
                is_creation=False,
                is_deletion=False,
            )
        )
        return existing
    params = {"force": "true" if force else "false"}
    return await session.write("PATCH", target, body, content_type=APPLY_PATCH, params=params)


def _body(obj: Object, target: Target, owner: Object | None) -> Object:
    """A copy to send, so that the caller's object stays as it was."""
    metadata = {k: v for k, v in obj["metadata"].items() if k not in ("managedFields", "namespace")}
    if target.namespace:
        metadata["namespace"] = target.namespace
    body = {**obj, "metadata": metadata}
    if owner:
        set_controller_reference(owner, body)
    return body


async def _claim(
    session: Session, target: Target, body: Object, owner: Object, adopt: bool
) -> Object | None:
    """The existing object, if any, after checking that `owner` may control it."""
    try:
        existing = await session.read(target)
    except NotFound:
        existing = None
    controller = controller_reference(existing) if existing else None
    is_own = controller is not None and refers_to(controller, owner)

    if await _is_being_deleted(session, owner):
        if not existing or not is_own:
            raise OwnerTerminating(owner, str(target))
        body["metadata"]["uid"] = existing["metadata"]["uid"]  # if collected meanwhile, stay gone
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
    return await patches.edit(session, existing, _release) if controller else existing


def _release(current: Object) -> Object:
    references = current["metadata"].get("ownerReferences") or []
    return {"metadata": {"ownerReferences": [r for r in references if not r.get("controller")]}}


async def _is_being_deleted(session: Session, owner: Object) -> bool:
    return is_terminating(session.freshest(await session.target_of(owner), owner))
