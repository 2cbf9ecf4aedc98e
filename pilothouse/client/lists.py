"""Listing objects, from the cache or the server, in one namespace or in all that can be read."""

import math
import time

from pilothouse.client.session import Session
from pilothouse.kube.discovery import Resource
from pilothouse.kube.errors import Forbidden
from pilothouse.kube.kind import Kind, Object
from pilothouse.kube.selectors import Selector

_ASK_AGAIN_AFTER = 300  # seconds; each refusal is a line in the cluster's audit log


async def find(
    session: Session,
    kind: Kind,
    namespace: str | None,
    selector: Selector,
    owner: Object | None,
    live: bool,
) -> list[Object]:
    resource = await session.resolve(kind)
    if journal := session.caller.journal:
        journal.add_read(kind)
    uid = owner["metadata"]["uid"] if owner else None
    namespace = namespace or (owner["metadata"].get("namespace") if owner else None)

    async def within(*namespaces: str) -> list[Object]:
        return [
            obj
            for each in namespaces
            for obj in await _list(session, resource, each, selector, uid, live)
        ]

    if not resource.namespaced:
        return await within("")
    if namespace or not (watched := _watched_namespaces(session, kind)):
        return await within(namespace or "")
    forbidden = session.connection.forbidden_lists
    if time.monotonic() - forbidden.get(kind, -math.inf) > _ASK_AGAIN_AFTER:
        try:
            return await within("")
        except Forbidden:
            forbidden[kind] = time.monotonic()
    return await within(*watched)


def _watched_namespaces(session: Session, kind: Kind) -> list[str]:
    """Where the kind is watched, or else the manager's namespaces. Empty if that is everywhere."""
    connection = session.connection
    named = [informer.namespace for informer in connection.cache.of_kind(kind)] or [""]
    watched = {
        each for name in named for each in ([name] if name else connection.namespaces or [""])
    }
    return [] if "" in watched else sorted(watched)


async def _list(
    session: Session,
    resource: Resource,
    namespace: str,
    selector: Selector,
    owner_uid: str | None,
    live: bool,
) -> list[Object]:
    store = session.connection.cache.covering(resource.kind, namespace, selector)
    if store and not live and not session.caller.admission:
        return [entry.load() for entry in store.select(namespace, selector, owner_uid)]
    return [
        obj
        async for page, _ in session.connection.api.pages(resource, namespace, selector)
        for obj in page
        if owner_uid is None
        or any(ref["uid"] == owner_uid for ref in obj["metadata"].get("ownerReferences") or ())
    ]
