"""From a question to its reply. The API server is asked for metadata only, never for content."""

import asyncio
from collections.abc import Collection, Container, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from pilothouse.cache.informer import Informer
from pilothouse.client.connection import Connection
from pilothouse.client.journal import identity
from pilothouse.controller.activity import Activity
from pilothouse.explain.observation import observation_of
from pilothouse.explain.relations import Sighting, answer_of, is_current
from pilothouse.kube.errors import ApiError
from pilothouse.kube.kind import Key, Kind, Object, group_kind
from pilothouse.reports.explanations import MAX_LISTED, Question, Reply
from pilothouse.reports.records import Identity

_ASK_FOR = 0.8  # seconds; the dashboard waits for two in all
_CATCH_UP = 0.3  # seconds that a watch gets to deliver what the API server has shown


async def reply_to(
    question: Question,
    connection: Connection,
    controllers: Iterable[Activity],
    observed: Container[Informer],
) -> Reply:
    kinds, name = [_in_use(connection, *each) for each in question["kinds"]], question["name"]
    own_only, controllers = question["own_only"], list(controllers)
    if question["type"] == "locate":
        found = await asyncio.gather(
            *(_locate(connection, kind, name, own_only) for kind in kinds if kind)
        )
        objects = [each for some in found for each in some][:MAX_LISTED]
        return {
            "exists": bool(objects) or None,
            "answers": [],
            "objects": objects,
            "observation": None,
        }
    if kinds[0] is None:
        return {"exists": None, "answers": [], "objects": [], "observation": None}

    seen = await _look(connection, kinds[0], (question["namespace"], name))
    informers = connection.cache.of_any_version(group_kind(seen.kind))
    if own_only:
        seen = _restricted(seen, informers)
    with suppress(TimeoutError):
        async with asyncio.timeout(_CATCH_UP):
            while seen.obj and not all(is_current(each, seen) for each in informers):  # noqa: ASYNC110
                await asyncio.sleep(0.02)
    observer = next((each for each in informers if each in observed), None)
    uid = seen.obj["metadata"]["uid"] if seen.obj else ""
    children = list(islice(connection.cache.children_of(uid, seen.key[0]), MAX_LISTED))
    if own_only and not (observer or any(_reconciles(each, seen) for each in controllers)):
        children = []
    return {
        "exists": seen.exists,
        "answers": list(filter(None, (answer_of(activity, seen) for activity in controllers))),
        "objects": [identity(kind, *key) for kind, key in dict.fromkeys(children)],
        "observation": observation_of(observer, seen, connection.cache) if observer else None,
    }


def _restricted(seen: Sighting, informers: Collection[Informer]) -> Sighting:
    """Outside the watched namespaces, it does not even say whether the object exists."""
    if informers and all(each.reflectors and not each.reflector(seen.key[0]) for each in informers):
        return Sighting(seen.kind, seen.key, exists=None, own_only=True)
    return replace(seen, own_only=True)


def _reconciles(activity: Activity, seen: Sighting) -> bool:
    is_its_kind = group_kind(activity.sources.primary.kind) == group_kind(seen.kind)
    return is_its_kind and activity.sources.own(seen.key) is not None


def _in_use(connection: Connection, api_version: str, kind: str) -> Kind | None:
    """The version of the kind that this manager uses. It asks the cluster about no other kind."""
    wanted = api_version.rpartition("/")[0], kind
    watched = [informer.kind for informer in connection.cache.of_any_version(wanted)]
    return next(
        (k for k in (*watched, *connection.api.discovery.asked) if group_kind(k) == wanted), None
    )


async def _look(connection: Connection, kind: Kind, key: Key) -> Sighting:
    try:
        async with asyncio.timeout(_ASK_FOR):
            if not (await connection.api.discovery.resolve(kind)).namespaced:
                key = "", key[1]
            found = [obj for obj in await connection.api.named(kind, *key) if _key(obj) == key]
            informers = connection.cache.of_any_version(group_kind(kind)) if found else []
            unmatched = [
                fields
                for its_kind, fields in {(each.kind, each.scope.fields) for each in informers}
                if fields and not await connection.api.named(its_kind, *key, fields)
            ]
    except (ApiError, TimeoutError, ValueError) as error:
        return Sighting(kind, key, None, error=str(error) or "no answer came in time.")
    return Sighting(kind, key, bool(found), found[0] if found else None, "", frozenset(unmatched))


async def _locate(connection: Connection, kind: Kind, name: str, own_only: bool) -> list[Identity]:
    """In the whole cluster if that is allowed, and else in the namespaces that are watched."""
    watched = connection.namespaces or [""]
    for namespaces in [watched] if own_only else [[""], watched]:
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(_ASK_FOR / 2):
                lists = [await connection.api.named(kind, each, name) for each in namespaces]
            return [identity(kind, *_key(obj)) for some in lists for obj in some]
    return []


def _key(obj: Object) -> Key:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]
