"""Discovers the URL and scope of each kind. Only the API groups in use are queried."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import quote

from pilothouse.kube.errors import ApiError, UnknownKind
from pilothouse.kube.kind import Kind, Object, likely_plural
from pilothouse.kube.kind_pattern import KindPattern
from pilothouse.reports.snapshot import KindNames

if TYPE_CHECKING:
    from pilothouse.kube.transport import Transport


@dataclass(frozen=True, slots=True)
class APIResource:
    """What the API server's discovery says about one kind."""

    kind: Kind
    plural: str
    namespaced: bool
    has_status: bool
    watchable: bool = True
    aliases: tuple[str, ...] = ()  # the singular and the short names
    # Whether Kubernetes' own storage layer keeps it. An aggregated API may have its own instead.
    is_stored: bool = False

    def path(self, namespace: str = "", name: str | None = None) -> str:
        scope = f"/namespaces/{_segment(namespace)}" if namespace and self.namespaced else ""
        collection = f"{_root(self.kind.api_version)}{scope}/{self.plural}"
        return collection if name is None else f"{collection}/{_segment(name)}"


def _root(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


def _segment(name: str) -> str:
    # Names often come from an object's spec, and must not redirect the request to another path.
    if not isinstance(name, str) or name in ("", ".", "..") or "/" in name or "%" in name:
        raise ValueError(
            "A name or namespace must be text other than '', '.' and '..', without / or %"
        )
    return quote(name, safe="")


def _versions(group: Object) -> list[str]:
    """Return an API group's versions, with the preferred one first."""
    listed = filter(None, [group.get("preferredVersion"), *(group.get("versions") or ())])
    return list(dict.fromkeys(each["version"] for each in listed))


class Discovery:
    def __init__(self, transport: "Transport") -> None:
        self._transport = transport
        self.asked: set[Kind] = set()
        self._resources: dict[Kind, APIResource] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def resolve(self, kind: Kind, *, fresh: bool = False) -> APIResource:
        """Return a kind's resource, or raise `UnknownKind`. `fresh` bypasses the cached answer."""
        self.asked.add(kind)
        if fresh:
            self._resources.pop(kind, None)
        if resource := self._resources.get(kind):
            return resource
        async with self._locks[kind.api_version]:
            if kind not in self._resources:
                await self._discover(kind.api_version)
        if kind not in self._resources:
            raise UnknownKind(f"The cluster does not serve {kind}. {self._hint(kind)}")
        return self._resources[kind]

    def known(self, kind: Kind) -> APIResource | None:
        """Return the kind's resource if it has been discovered already. This sends no request."""
        return self._resources.get(kind)

    def _named(self, api_version: str, pattern: KindPattern) -> APIResource | None:
        """Return the discovered resource of this API version that has the pattern's name."""
        served = (r for r in self._resources.values() if r.kind.api_version == api_version)
        return next((r for r in served if pattern.matches(r.kind, r.plural, *r.aliases)), None)

    def _hint(self, unknown: Kind) -> str:
        if known := self._named(unknown.api_version, KindPattern(unknown.kind)):
            return f"The kind is spelled {known.kind.kind}."
        if "." not in unknown.group:  # a CRD's group must have a dot
            return "Check its apiVersion and kind."
        return "Is its CustomResourceDefinition installed?"

    async def plurals(self, kinds: Iterable[Kind]) -> dict[Kind, str]:
        """Return each kind's plural. A kind that is not served gets the conventional plural."""
        plurals = {kind: likely_plural(kind) for kind in kinds}
        for kind in plurals:
            with suppress(UnknownKind):
                plurals[kind] = (await self.resolve(kind)).plural
        return plurals

    def names(self) -> list[KindNames]:
        """Return the names of the kinds that were looked up and that the cluster serves."""
        found = filter(None, map(self._resources.get, sorted(self.asked, key=str)))
        return [
            {
                "api_version": each.kind.api_version,
                "kind": each.kind.kind,
                "plural": each.plural,
                "aliases": list(each.aliases),
                "namespaced": each.namespaced,
            }
            for each in found
        ]

    async def find(self, api_version: str, plural: str) -> APIResource | None:
        """Return the resource with this plural, or None if the cluster does not serve it."""

        def known() -> APIResource | None:
            named = (each for each in self._resources.values() if each.plural == plural)
            return next((each for each in named if each.kind.api_version == api_version), None)

        if (resource := known()) is None:
            await self._discover(api_version)
            resource = known()
        if resource:
            self.asked.add(resource.kind)
        return resource

    async def search(self, pattern: KindPattern) -> APIResource | None:
        """Find a kind by any of its names. As in kubectl, the first API group that has it wins."""
        _, listing = await self._transport.request("GET", "/apis")
        groups = [("", ["v1"])] + [(each["name"], _versions(each)) for each in listing["groups"]]
        for group, versions in groups:
            for version in versions if pattern.group in (None, group) else ():
                if pattern.version not in (None, version):
                    continue
                api_version = f"{group}/{version}".removeprefix("/")
                with suppress(ApiError if pattern.group is None and group else UnknownKind):
                    await self._discover(api_version)  # One broken API must not hide the others.
                if resource := self._named(api_version, pattern):
                    return resource
        return None

    async def kinds_in(self, group: str) -> list[APIResource]:
        """Ask for an API group's kinds. Each comes in the most preferred version that serves it."""
        by_name: dict[str, APIResource] = {}
        for version in _versions(await self._read(f"/apis/{group}")):
            for resource in await self._discover(f"{group}/{version}"):
                by_name.setdefault(resource.kind.kind, resource)
        return [resource for _, resource in sorted(by_name.items())]

    async def _discover(self, api_version: str) -> list[APIResource]:
        """Ask for the kinds of an API version, and forget those that it no longer serves."""
        answer = await self._read(_root(api_version))
        entries = {entry["name"]: entry for entry in answer.get("resources") or ()}
        for kind in [each for each in self._resources if each.api_version == api_version]:
            del self._resources[kind]
        served = []
        for plural, entry in entries.items():
            if "/" not in plural:
                kind = Kind(api_version, entry["kind"])
                has_status = f"{plural}/status" in entries
                watchable = {"get", "list", "watch"} <= set(entry.get("verbs") or ())
                aliases = filter(None, [entry.get("singularName"), *entry.get("shortNames", ())])
                self._resources[kind] = APIResource(
                    kind,
                    plural,
                    entry["namespaced"],
                    has_status,
                    watchable,
                    tuple(aliases),
                    is_stored="storageVersionHash" in entry,
                )
                served.append(self._resources[kind])
        return served

    async def _read(self, path: str) -> Object:
        """Return a discovery document, which is empty if the cluster does not serve the path."""
        try:
            _, answer = await self._transport.request("GET", path)
        except ApiError as error:
            if error.code != 404:
                raise
            return {}
        if not isinstance(answer, dict):
            raise ApiError(f"{path} is not JSON. Is the server a Kubernetes API server?")
        return answer
