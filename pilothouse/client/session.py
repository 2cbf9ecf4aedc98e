"""The steps that every client call is made of: find the object, read it, send one write."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, nullcontext
from typing import Any, NamedTuple

from pilothouse.cache.store import version_number
from pilothouse.client.connection import Caller, Connection, current_caller
from pilothouse.client.journal import Journal, identity
from pilothouse.client.written import Written, style_of
from pilothouse.kube.diff import Path, changed_paths
from pilothouse.kube.discovery import Resource
from pilothouse.kube.errors import (
    ApiError,
    NotFound,
    StaleObject,
    UnknownKind,
    answered_status,
)
from pilothouse.kube.kind import Key, Kind, Object, is_terminating, require_kind
from pilothouse.kube.warnings import read_warnings

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"


class Target(NamedTuple):
    resource: Resource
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
    def __init__(self, connection: Connection, caller: Caller) -> None:
        self.connection = connection
        self.caller = caller

    def check(self) -> None:
        self.caller.check()

    def check_write(self) -> None:
        self.check()
        if self.caller.admission:
            raise RuntimeError("A webhook's client cannot write; leave that to a controller")
        if self.caller.standalone and (run := current_caller.get()):
            run.check()

    @asynccontextmanager
    async def writing(self, target: Key) -> AsyncIterator[None]:
        """Surrounds every write, so that both the client's run and the calling one can hold it."""
        self.check_write()
        run = current_caller.get()
        other = run.writing(target) if run and run is not self.caller else nullcontext()
        async with self.caller.writing(target), other:
            yield

    async def resolve(self, kind: Kind) -> Resource:
        self.check()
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

    def freshest(self, target: Target, obj: Object) -> Object:
        """The cache's copy of this very object, unless the caller's is newer."""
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
        _, obj = await self._request(target, "GET", target.path)
        return obj

    async def write(
        self,
        verb: str,
        target: Target,
        method: str,
        path: str,
        body: Object,
        *,
        content_type: str = JSON,
        params: Mapping[str, str] | None = None,
        changed: Callable[[Object], list[Path] | None] = lambda stored: None,
    ) -> Object:
        """Send a write, and tell the cache and the journal.

        `changed` gives the paths that changed, from the stored object, or None if it cannot tell.
        """
        if method != "DELETE":
            params = {"fieldManager": self.caller.field_manager, **(params or {})}
        journal, kind = self.caller.journal, target.resource.kind
        _, before = self.connection.cache.lookup(kind, target.key)
        deleting, headers = method == "DELETE", list[str]()
        try:
            async with self.writing(target.key):
                status, stored = await self._request(
                    target,
                    method,
                    path,
                    body,
                    params=params,
                    content_type=content_type,
                    check=self.check_write,
                    warnings=headers,
                )
        except ApiError as error:
            if journal:
                attempted = [] if deleting else changed_paths({}, body)
                subject = identity(kind, *target.key)
                journal.add_write(verb, subject, attempted, answered_status(error), None)
            raise

        gone = self.note(kind, target.namespace, stored, deleting)
        if journal:
            written = Written(
                target.resource,
                (target.namespace, (stored.get("metadata") or {}).get("name") or target.name),
                style_of(method, content_type),
                is_status=verb == "patch_status",
                sent=body,
                stored=stored,
                changed=[] if deleting else changed(stored),
                warnings=read_warnings(headers, body, stored, before.load() if before else {})
                if headers
                else [],
                is_creation=status == 201,
                is_deletion=deleting,
            )
            _record(journal, verb, written, status, gone)
            self.caller.on_write(written)
        return stored

    def note(self, kind: Kind, namespace: str, answer: Object, deleting: bool) -> str:
        """Make later reads reflect a write's answer. Returns the uid, if the object is gone."""
        if answer.get("kind") == "Status":
            gone = (answer.get("details") or {}).get("uid", "") if deleting else ""
        elif _is_gone(answer, deleting):
            gone = answer["metadata"]["uid"]
        else:
            self.connection.cache.note_write(kind, answer)
            return ""
        if gone:
            self.connection.cache.note_delete(kind, namespace, gone)
        return str(gone)

    async def _request(
        self, target: Target, method: str, path: str, body: object = None, **options: Any
    ) -> tuple[int, Object]:
        try:
            return await self.connection.api.transport.request(method, path, body, **options)
        except ApiError as error:
            details = error.details
            about_target = (details.get("kind"), details.get("name"))
            if error.code == 404 and about_target == (target.resource.plural, target.name):
                raise not_found(target) from None
            if error.code == 404 and not isinstance(error, NotFound):
                raise UnknownKind(f"The cluster no longer serves {target.resource.kind}") from None
            if any(cause.get("field") == "metadata.uid" for cause in details.get("causes") or ()):
                raise replaced(target) from None
            raise


def _record(journal: Journal, verb: str, written: Written, status: int, gone: str) -> None:
    paths = written.changed
    is_change = None if paths is None else bool(paths)
    if gone or written.is_creation or written.is_deletion:
        is_change = True
    shown = changed_paths({}, written.sent) if paths is None else paths
    subject = identity(written.resource.kind, *written.key)
    journal.add_write(verb, subject, shown, status, is_change, written.warnings)
    if gone:
        journal.changes.add((gone, ""))
    elif is_change:
        metadata = written.stored.get("metadata") or {}
        journal.changes.add((metadata.get("uid", ""), metadata.get("resourceVersion", "")))


def _version(obj: Object) -> int:
    return version_number(obj["metadata"].get("resourceVersion"))


def _is_gone(obj: Object, deleting: bool) -> bool:
    """Whether this write deleted the object, judged by the last state that the server returns."""
    if not is_terminating(obj):
        return deleting
    metadata = obj["metadata"]
    return not metadata.get("finalizers") and metadata.get("deletionGracePeriodSeconds") == 0
