"""Implements the steps that every client call is made of: find, read and write one object."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, nullcontext
from typing import Any, NamedTuple, cast

from pilothouse.cache.store import version_number
from pilothouse.client.api_request import JSON, ApiRequest, field_manager_param
from pilothouse.client.connection import Caller, Connection, PendingWrite, current_caller
from pilothouse.client.kept_ready import KeptReady
from pilothouse.client.recorder import WriteRecorder
from pilothouse.kube.discovery import APIResource
from pilothouse.kube.errors import (
    ApiError,
    ClientRevoked,
    NotFound,
    StaleObject,
    UnknownKind,
)
from pilothouse.kube.kind import Key, Kind, Object, require_kind


class Target(NamedTuple):
    """The object that a call addresses."""

    resource: APIResource
    namespace: str
    name: str

    @property
    def key(self) -> Key:
        return self.namespace, self.name

    @property
    def path(self) -> str:
        return self.resource.path(self.namespace, self.name)

    def __str__(self) -> str:
        return f"{self.resource.kind.kind} {'/'.join(filter(None, self.key))}"


def not_found(target: Target) -> NotFound:
    kind = target.resource.kind
    details = {"group": kind.group, "kind": target.resource.plural, "name": target.name}
    error = NotFound(f"{target} was not found", details=details)
    error.missing = kind, *target.key
    return error


def replaced(target: Target) -> StaleObject:
    return StaleObject(f"{target} was deleted, and another object now has its name")


class Session:
    """Joins a cluster's shared connection with the caller that one client acts for."""

    def __init__(self, connection: Connection, caller: Caller) -> None:
        self.connection = connection
        self.caller = caller

    def check_write(self) -> None:
        self.caller.check()
        if self.caller.admission:
            raise RuntimeError("A webhook's client cannot write; leave that to a controller")
        if self.caller.standalone and (run := current_caller.get()):
            run.check()

    @asynccontextmanager
    async def writing(self, target: Key, *, may_wait: bool = True) -> AsyncIterator[None]:
        """Wait until no pause holds the write, in the client's own run or in the calling run.

        Without `may_wait`, a write that a pause holds raises `TimeoutError`.
        """
        self.check_write()
        run = current_caller.get()
        async with (
            nullcontext() if may_wait else asyncio.timeout(0.1) as waiting,
            self.caller.writing(target),
            run.writing(target) if run and run is not self.caller else nullcontext(),
        ):
            if waiting:
                waiting.reschedule(None)
            self.check_write()  # The wait may have been long.
            yield

    @asynccontextmanager
    async def recording(
        self, request: ApiRequest, known: Object | None = None, *, may_wait: bool = True
    ) -> AsyncIterator[WriteRecorder]:
        """Surround the sending of one write, whichever client sends it.

        The block sends the request and gives the answer to the recorder. If the block raises,
        the write is recorded as refused or unanswered. `known` is the caller's copy of the object.
        """
        self.check_write()
        # A lifespan's client, or one for another cluster, acts for the run that calls it.
        run = self.caller if self.caller.journal else current_caller.get()
        if run:
            await run.prepare_write(self.connection, PendingWrite(request, known, may_wait))
        async with self.writing(request.key, may_wait=may_wait):
            recorder = WriteRecorder(self.connection, self.caller, request, known)
            try:
                yield recorder
            except (ClientRevoked, TypeError, ValueError):
                raise  # The request was never sent.
            except BaseException as error:
                if not recorder.is_recorded:
                    recorder.record_error(error if isinstance(error, ApiError) else None)
                raise

    async def resolve(self, kind: Kind) -> APIResource:
        self.caller.check()
        return await self.connection.api.discovery.resolve(require_kind(kind, "kind"))

    async def target(self, kind: Kind, name: str, namespace: str | None) -> Target:
        resource = await self.resolve(kind)
        if not resource.namespaced:
            return Target(resource, "", name)
        if not namespace and not self.caller.standalone:
            raise ValueError(f"{kind.kind} is namespaced, and no namespace was given for {name!r}")
        return Target(resource, namespace or self.connection.api.config.namespace, name)

    async def target_of(self, obj: Object) -> Target:
        kind, metadata = Kind.of(obj), obj.get("metadata") or {}
        if not metadata.get("name") and not metadata.get("generateName"):
            raise ValueError(f"This {kind.kind} has no metadata.name")
        return await self.target(kind, metadata.get("name") or "", metadata.get("namespace"))

    def cached(self, target: Target) -> Object | None:
        _, entry = self.connection.cache.lookup(target.resource.kind, target.key)
        return entry.load() if entry else None

    def kept_ready(self, target: Target) -> KeptReady | None:
        """Return the run's `KeptReady`, if the manager keeps this object's Ready condition."""
        kept = self.caller.kept_ready
        return kept if kept and kept.covers(target.resource.kind, target.key) else None

    def freshest(self, target: Target, obj: Object) -> Object:
        """Return the newer of the caller's object and the cache's copy of the same uid."""
        cached = self.cached(target)
        if cached and cached["metadata"]["uid"] == obj["metadata"].get("uid"):
            return cached if _version(cached) >= _version(obj) else obj
        return obj

    async def read(self, target: Target, *, live: bool = False) -> Object:
        if not live and not self.caller.admission:
            known, entry = self.connection.cache.lookup(target.resource.kind, target.key)
            if entry:
                return entry.load()
            if known:
                raise not_found(target)
        try:
            _, obj = await self.connection.api.transport.request("GET", target.path)
        except ApiError as error:
            _raise_if_clearer(error, target)
            raise
        self.caller.note_seen(obj)
        return cast(Object, obj)

    async def write(
        self,
        method: str,
        target: Target,
        body: Object,
        *,
        subresource: str = "",
        content_type: str = JSON,
        params: Mapping[str, str] | None = None,
        known: Object | None = None,
    ) -> Object:
        """Write one object, and return the answer. `known` is the caller's copy of the object."""
        path = target.resource.path(target.namespace) if method == "POST" else target.path
        if subresource:
            path += f"/{subresource}"
        manager = self.caller.field_manager
        request = ApiRequest(
            method, *target, subresource, body, content_type, manager, params=params or {}
        )
        try:
            stored: Object = await self.send(request, path, params, known)
        except ApiError as error:
            _raise_if_clearer(error, target)
            raise
        return stored

    async def send(
        self,
        request: ApiRequest,
        url: str,
        params: Mapping[str, str] | None = None,
        known: Object | None = None,
    ) -> Any:
        """Send a write with the manager's own transport, record it, and return the answer."""
        warnings: list[str] = []
        async with self.recording(request, known) as recorder:
            status, answer = await self.connection.api.transport.request(
                request.method,
                url,
                request.body,
                params={**field_manager_param(request, url), **(params or {})},
                content_type=request.content_type,
                check=self.check_write,
                warnings=warnings,
            )
            recorder.record(status, answer, warnings)
        return answer


def _raise_if_clearer(error: ApiError, target: Target) -> None:
    """Raise a clearer error if the object is missing or replaced, or its kind is not served."""
    details = error.details
    about_target = (details.get("kind"), details.get("name"))
    if error.code == 404 and about_target == (target.resource.plural, target.name):
        raise not_found(target) from None
    if error.code == 404 and not isinstance(error, NotFound):
        raise UnknownKind(f"The cluster no longer serves {target.resource.kind}") from None
    if any(cause.get("field") == "metadata.uid" for cause in details.get("causes") or ()):
        raise replaced(target) from None


def _version(obj: Object) -> int:
    return version_number(obj["metadata"].get("resourceVersion"))
