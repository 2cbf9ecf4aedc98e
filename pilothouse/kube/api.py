"""Bundles the transport and the discovery of one API server, and lists objects in pages."""

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, ClassVar

from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.discovery import APIResource, Discovery
from pilothouse.kube.kind import Kind, Object
from pilothouse.kube.selectors import Selector, field_selector

if TYPE_CHECKING:
    from pilothouse.kube.transport import Transport

PAGE_SIZE = 500
METADATA_OF_EACH = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"


class Api:
    # `pilothouse plan` sets this for its whole process, so that no client can write.
    transport_class: "ClassVar[type[Transport] | None]" = None

    def __init__(self, config: ClusterConfig) -> None:
        # Imported here, so that a process that never calls a cluster does not load aiohttp.
        from pilothouse.kube.transport import Transport

        self.config = config
        self.transport = (self.transport_class or Transport)(config)
        self.discovery = Discovery(self.transport)

    async def pages(
        self,
        resource: APIResource,
        namespace: str,
        selector: Selector,
        *,
        fields: str = "",
        shard: str = "",
        paged: bool = True,
        metadata_only: bool = False,
    ) -> AsyncIterator[tuple[list[Object], str]]:
        """Yield each page of one consistent list: its objects and the list's resource version."""
        params = {"labelSelector": str(selector)} if selector else {}
        if fields:
            params["fieldSelector"] = fields
        if shard:
            params["shardSelector"] = shard
        if paged:
            params["limit"] = str(PAGE_SIZE)
        while True:
            _, page = await self.transport.request(
                "GET",
                resource.path(namespace),
                params=params,
                accept=_METADATA_ONLY * metadata_only,
            )
            items = page.get("items") or []
            for item in items:  # Lists of built-in kinds omit these two fields.
                item["apiVersion"], item["kind"] = resource.kind.api_version, resource.kind.kind
            yield items, page["metadata"].get("resourceVersion", "")
            if not page["metadata"].get("continue"):
                return
            params["continue"] = page["metadata"]["continue"]

    async def named(
        self, kind: Kind, namespace: str, name: str, fields: str = "", *, at_version: str = ""
    ) -> list[Object]:
        """Return the metadata of the objects with this name, using only the `list` permission.

        With `at_version`, return them as they were at that resource version.
        """
        resource = await self.discovery.resolve(kind)
        terms = field_selector({"metadata.name": name}), fields
        params = {"fieldSelector": ",".join(filter(None, terms))}
        if at_version:
            params |= {"resourceVersion": at_version, "resourceVersionMatch": "Exact"}
        _, page = await self.transport.request(
            "GET", resource.path(namespace), params=params, accept=_METADATA_ONLY
        )
        head = {"apiVersion": kind.api_version, "kind": kind.kind}
        return [{**head, "metadata": item["metadata"]} for item in page.get("items") or ()]
