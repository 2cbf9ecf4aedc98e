"""Builds the manager's reply to a question about an object, as `pilothouse why` asks.

It reads only metadata from the API server, and never an object's content.
"""

import asyncio
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Protocol

from pilothouse.cache.informer import Informer
from pilothouse.client.connection import Connection
from pilothouse.client.journal import identity
from pilothouse.controller.protocol import Controller, ObjectLookup
from pilothouse.explain.relations import is_current
from pilothouse.kube.errors import ApiError
from pilothouse.kube.kind import Key, Kind, Object, group_kind
from pilothouse.reports.explanations import MAX_LISTED, Question, Reply
from pilothouse.reports.health import HealthAnswer
from pilothouse.reports.records import Identity

_LOOKUP_TIMEOUT = 0.8  # In seconds. The dashboard waits two seconds for the whole reply.
# The seconds to wait for a watch to deliver the version that the API server returned.
_CATCH_UP = 0.3


class HealthJudge(Protocol):
    async def answers(self, lookup: ObjectLookup, *, is_mapped: bool) -> list[HealthAnswer]:
        """Judge the object's health. `is_mapped` means that its changes trigger another object."""


async def reply_to(
    question: Question,
    connection: Connection,
    controllers: Iterable[Controller],
    judge: HealthJudge,
) -> Reply:
    kinds = [_kind_in_use(connection, *each) for each in question["kinds"]]
    name, own_only = question["name"], question["own_only"]
    reply: Reply = {"exists": None, "answers": [], "objects": [], "observation": None, "health": []}
    if question["type"] == "locate":
        found = await asyncio.gather(
            *(_locate(connection, kind, name, own_only) for kind in kinds if kind)
        )
        objects = [each for some in found for each in some][:MAX_LISTED]
        return reply | {"exists": bool(objects) or None, "objects": objects}
    if kinds[0] is None:
        return reply

    lookup = await _look_up(connection, kinds[0], (question["namespace"], name))
    informers = connection.cache.of_any_version(group_kind(lookup.kind))
    if own_only:
        lookup = _restricted(lookup, informers)
    with suppress(TimeoutError):
        async with asyncio.timeout(_CATCH_UP):
            while lookup.obj and not all(is_current(each, lookup) for each in informers):  # noqa: ASYNC110
                await asyncio.sleep(0.02)
    parts = [controller.explain(lookup) for controller in controllers]
    if not own_only or any(part.is_own for part in parts):
        uid = lookup.obj["metadata"]["uid"] if lookup.obj else ""
        children = islice(connection.cache.children_of(uid, lookup.key[0]), MAX_LISTED)
        reply["objects"] = [identity(kind, *key) for kind, key in dict.fromkeys(children)]
    is_mapped = any(part.answer and part.answer["owner"] for part in parts)
    return reply | {
        "exists": lookup.exists,
        "health": await judge.answers(lookup, is_mapped=is_mapped),
        "answers": [part.answer for part in parts if part.answer],
        "observation": next((part.observation for part in parts if part.observation), None),
    }


def _restricted(lookup: ObjectLookup, informers: Collection[Informer]) -> ObjectLookup:
    """Mark the lookup as `own_only`. Outside the watched namespaces, hide whether it exists."""
    namespace = lookup.key[0]
    if informers and all(each.leaves_out(namespace) for each in informers):
        return ObjectLookup(lookup.kind, lookup.key, exists=None, own_only=True)
    return replace(lookup, own_only=True)


def _kind_in_use(connection: Connection, api_version: str, kind: str) -> Kind | None:
    """Return the version of the kind that this manager uses, or None if it uses none."""
    wanted = api_version.rpartition("/")[0], kind
    watched = [informer.kind for informer in connection.cache.of_any_version(wanted)]
    return next(
        (k for k in (*watched, *connection.api.discovery.asked) if group_kind(k) == wanted), None
    )


async def _look_up(connection: Connection, kind: Kind, key: Key) -> ObjectLookup:
    try:
        async with asyncio.timeout(_LOOKUP_TIMEOUT):
            if not (await connection.api.discovery.resolve(kind)).namespaced:
                key = "", key[1]
            found = [obj for obj in await connection.api.named(kind, *key) if _key(obj) == key]
            informers = connection.cache.of_any_version(group_kind(kind)) if found else []
            unmatched = frozenset[str]()
            for its_kind, fields in {(each.kind, each.scope.fields) for each in informers}:
                if fields and not await connection.api.named(its_kind, *key, fields):
                    unmatched |= {fields}
    except (ApiError, TimeoutError, ValueError) as error:
        return ObjectLookup(kind, key, None, error=str(error) or "no answer came in time.")
    return ObjectLookup(kind, key, bool(found), found[0] if found else None, "", unmatched)


async def _locate(connection: Connection, kind: Kind, name: str, own_only: bool) -> list[Identity]:
    """Find objects by name in the whole cluster if allowed, or else in the watched namespaces."""
    watched = connection.namespaces.names
    if not own_only and (found := await _named(connection, kind, "", name)) is not None:
        return found
    if (informers := connection.cache.of_kind(kind)) and connection.namespaces.patterns:
        # Patterns may match too many namespaces to query. Query only those in which the cache has
        # the name.
        places = ["", *watched]
        watched = [at for at in places if any(each.get((at, name)) for each in informers)]
    asked = (_named(connection, kind, each, name) for each in watched[:MAX_LISTED])
    return [each for some in await asyncio.gather(*asked) for each in some or ()]


async def _named(
    connection: Connection, kind: Kind, namespace: str, name: str
) -> list[Identity] | None:
    """Return the objects with this name, or None if the request fails or times out."""
    with suppress(ApiError, TimeoutError):
        async with asyncio.timeout(_LOOKUP_TIMEOUT / 2):
            found = await connection.api.named(kind, namespace, name)
        return [identity(kind, *_key(obj)) for obj in found]
    return None


def _key(obj: Object) -> Key:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]
