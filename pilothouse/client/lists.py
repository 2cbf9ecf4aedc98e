"""Implements `Client.list`, from the cache or the API server. It never returns a partial list."""

import logging
from collections.abc import AsyncIterator
from typing import Any

from pilothouse.cache.entry import CachedObject
from pilothouse.cache.indexes import UNKNOWN_KEY
from pilothouse.client.session import Session
from pilothouse.kube.discovery import APIResource
from pilothouse.kube.errors import DoesNotFit, Forbidden
from pilothouse.kube.kind import Kind, Object, label
from pilothouse.kube.selectors import Selector

log = logging.getLogger("pilothouse.client")


async def find(
    session: Session,
    kind: Kind,
    namespace: str | None,
    selector: Selector,
    owner: Object | None,
    index: tuple[str, str] | None,
    *,
    live: bool,
    skip_invalid: bool,
) -> list[Any]:
    resource, cache = await session.resolve(kind), session.connection.cache
    keys_of = cache.index_for(kind, index) if index else None
    if journal := session.caller.journal:
        journal.add_read(kind)
    uid = owner["metadata"]["uid"] if owner else None
    namespace = namespace or (owner["metadata"].get("namespace") if owner else None)
    namespace = namespace if namespace and resource.namespaced else ""

    objects: list[Object] = []
    unindexed: list[Object] = []  # The index's function raises on these.
    store = cache.covering(kind, namespace, selector)
    if store and not live and not session.caller.admission:
        objects += (each.load() for each in store.select(namespace, selector, uid, index))
        if index:
            entries = store.select(namespace, selector, uid, (index[0], UNKNOWN_KEY))
            unindexed += (each.load() for each in entries)
    else:
        async for obj in _from_server(session, resource, namespace, selector):
            if uid is not None and not _has_owner(obj, uid):
                continue
            keys = keys_of(CachedObject(obj)) if keys_of else ()
            if UNKNOWN_KEY in keys:
                unindexed.append(obj)
            elif not index or index[1] in keys:
                objects.append(obj)
    return _present(kind, objects, unindexed, index[0] if index else "", skip_invalid)


async def _from_server(
    session: Session, resource: APIResource, namespace: str, selector: Selector
) -> AsyncIterator[Object]:
    try:
        async for page, _ in session.connection.api.pages(resource, namespace, selector):
            for obj in page:
                yield obj
    except Forbidden as error:
        if resource.namespaced and not namespace:
            error.add_note("A list with no namespace covers the whole cluster. Name a namespace.")
        raise


def _has_owner(obj: Object, uid: str) -> bool:
    return any(each["uid"] == uid for each in obj["metadata"].get("ownerReferences") or ())


def _present(
    kind: Kind, objects: list[Object], unindexed: list[Object], index: str, skip_invalid: bool
) -> list[Any]:
    """Return the objects in the form that the caller asked for, or raise if any is left out."""
    errors: list[Exception] = [
        ValueError(f"The index {index} raises on {label(obj)}, so its keys are not known")
        for obj in unindexed
    ]
    found = []
    for obj in objects:
        try:
            found.append(kind.present(obj, checked=True))
        except DoesNotFit as error:
            errors.append(error)
    if errors and not skip_invalid:
        errors[0].add_note("To list the other objects without it, pass skip_invalid=True.")
        raise errors[0]
    if errors:
        log.warning("A list leaves out %d of its objects. %s", len(errors), errors[0])
    return found
