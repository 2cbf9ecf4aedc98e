"""Implements `Client.apply_all`: it applies an owner's children, and deletes those left out."""

import logging
from collections.abc import Sequence

from pilothouse.client import children, lists, patches
from pilothouse.client.connection import Caller
from pilothouse.client.session import Session, Target
from pilothouse.kube import managed_fields
from pilothouse.kube.errors import NotFound, StaleObject
from pilothouse.kube.kind import Key, Kind, Object, group_kind, is_terminating, label
from pilothouse.kube.ownership import controller_reference
from pilothouse.kube.selectors import Selector

log = logging.getLogger("pilothouse.client")

_TRIES = 5

_Address = tuple[tuple[str, str], Key]  # An address is the same in every version of a kind.


async def apply_all(
    session: Session, objects: Sequence[Object], owner: Object, prune: Sequence[Kind]
) -> list[Object]:
    wanted: set[_Address] = set()
    for obj in objects:
        target = await session.target_of(obj)
        if _address(target) in wanted:
            raise ValueError(f"{target} is listed twice, and one apply would undo the other")
        wanted.add(_address(target))
    stored = [await children.apply(session, obj, owner, force=True, adopt=False) for obj in objects]

    unwanted = [
        child
        for kind in prune
        for child in await _children_of(session, owner, kind)
        if _address(await session.target_of(child)) not in wanted
        and _is_prunable(child, owner, session.caller)
    ]
    if unwanted:
        await _require_current(session, owner)
    for child in unwanted:
        await _delete(session, child, owner)
    return stored


def _address(target: Target) -> _Address:
    return group_kind(target.resource.kind), target.key


async def _children_of(session: Session, owner: Object, kind: Kind) -> list[Object]:
    """Return the owner's children of a kind, from the controller's `owns` watch if it has one."""
    is_namespaced = (await session.resolve(kind)).namespaced
    namespaces = [""]
    if is_namespaced:
        namespace = owner["metadata"].get("namespace")
        namespaces = [namespace] if namespace else session.connection.namespaces.names
    informer, uid = session.caller.child_informer(kind), owner["metadata"]["uid"]
    found: list[Object] = []
    for namespace in namespaces:
        if store := informer and informer.reliable_store(namespace):
            found += (each.load() for each in store.select(namespace, Selector(), uid))
        else:
            selector = informer.scope.selector if informer else Selector()
            as_dicts = Kind(kind.api_version, kind.kind)
            found += await lists.find(
                session, as_dicts, namespace, selector, owner, None, live=False, skip_invalid=False
            )
    return found


def _is_prunable(child: Object, owner: Object, caller: Caller) -> bool:
    """Return whether only this controller set the child's owner, and with server-side apply."""
    reference, metadata = controller_reference(child), child["metadata"]
    if not reference or reference["uid"] != owner["metadata"]["uid"] or is_terminating(child):
        return False
    path = "metadata", "ownerReferences", metadata["ownerReferences"].index(reference)
    is_applied = managed_fields.has_applied(child, caller.field_manager, path)
    if not is_applied or metadata["uid"] in caller.kept_uids:
        return False
    if managed_fields.owner(child, path) == caller.field_manager:
        return True
    log.info("%s is not pruned, because another writer has also set its owner.", label(child))
    return False


async def _require_current(session: Session, owner: Object) -> None:
    """Raise `StaleObject` if the owner has changed, as its new spec may want the children."""
    current = await children.read_owner(session, owner)
    # A kind with no generation, such as ConfigMap, shows a change only in its resource version.
    field = "generation" if "generation" in current["metadata"] else "resourceVersion"
    if current["metadata"][field] != owner["metadata"].get(field):
        raise StaleObject(f"Nothing was pruned, because {label(owner)} changed after it was read")


async def _delete(session: Session, child: Object, owner: Object) -> None:
    """Delete only the version that was checked, so that a child with a new owner is kept."""
    target = await session.target_of(child)
    for tries_left in reversed(range(_TRIES)):
        try:
            return await patches.delete(session, child, "Background", if_unchanged=True)
        except StaleObject:
            if not tries_left:
                raise
        try:
            child = await session.read(target, live=True)
        except NotFound:
            break
        if not _is_prunable(child, owner, session.caller):
            break
    return None
