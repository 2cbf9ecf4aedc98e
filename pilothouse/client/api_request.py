"""Describes one request to the API server: its verb, and the object that it addresses."""

import re
from collections.abc import Mapping
from contextlib import suppress
from types import MappingProxyType
from typing import NamedTuple
from urllib.parse import parse_qs, unquote

from pilothouse.kube import codec
from pilothouse.kube.conditions import as_map
from pilothouse.kube.discovery import APIResource, Discovery
from pilothouse.kube.errors import ApiError
from pilothouse.kube.kind import Key, Kind, Object

JSON = "application/json"
JSON_PATCH = "application/json-patch+json"
MERGE_PATCH = "application/merge-patch+json"
APPLY_PATCH = "application/apply-patch+yaml"

RESOURCE_PATH = re.compile(
    r"(?:/api/(?P<core>[^/]+)|/apis/(?P<grouped>[^/]+/[^/]+))"
    # The subresources of a Namespace look like resources inside it.
    r"(?:/namespaces/(?P<namespace>[^/]+)(?!/(?:status|finalize)/?$))?"
    r"/(?P<plural>[^/]+)(?:/(?P<name>[^/]+)(?:/(?P<subresource>[^/]+).*)?)?/?"
)
WRITE_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}
# A GET of one of these subresources returns an object that a write can be compared with.
OBJECT_VIEWS = ("", "status", "scale")
# These subresources connect the client to a Pod, a Service or a Node, and store nothing.
_CONNECTIONS = ("proxy", "exec", "attach", "portforward")


class ApiRequest(NamedTuple):
    method: str
    resource: APIResource
    namespace: str
    name: str  # Empty if the name is not known, or if the request addresses a collection.
    subresource: str = ""
    body: object = None  # None if there is no body, or if it is not JSON.
    content_type: str = JSON
    field_manager: str = ""  # Empty if it is not known.
    is_dry_run: bool = False
    params: Mapping[str, str] = MappingProxyType({})  # The query's parameters.

    @property
    def key(self) -> Key:
        return self.namespace, self.name

    @property
    def target(self) -> Key:
        """Like `key`, but a creation has the name that its body gives."""
        name = self.name or as_map(self.sent.get("metadata")).get("name") or ""
        return self.namespace, str(name)

    @property
    def path(self) -> str:
        path = self.resource.path(self.namespace, self.name or None)
        return f"{path}/{self.subresource}" if self.subresource else path

    @property
    def sent(self) -> Object:
        """The body if it is a map. It is empty for a JSON Patch, and for any other encoding."""
        return self.body if isinstance(self.body, dict) else {}

    @property
    def is_apply(self) -> bool:
        return self.content_type.startswith("application/apply-patch")

    @property
    def is_review(self) -> bool:
        """Whether the request only asks a question, as a TokenReview does, and stores nothing."""
        return not self.resource.watchable and self.resource.plural.endswith("reviews")

    @property
    def is_create(self) -> bool:
        """Whether the request creates a stored object. A review or an eviction does not."""
        return self.method == "POST" and not self.subresource and self.resource.watchable

    @property
    def is_write(self) -> bool:
        """Whether the request can change what the cluster stores."""
        stores_nothing = self.is_dry_run or self.is_review or self.subresource in _CONNECTIONS
        return self.method in WRITE_VERBS and not stores_nothing

    @property
    def verb(self) -> str:
        """The verb that a write's record shows, such as `apply` or `patch_status`."""
        if self.method == "DELETE" and not self.name:
            return "deletecollection"
        verb = "apply" if self.is_apply else WRITE_VERBS[self.method]
        return f"{verb}_{self.subresource}" if self.subresource else verb


async def parse_request(
    discovery: Discovery,
    method: str,
    url: str,
    body: object,
    content_type: str,
    default_field_manager: str,
) -> ApiRequest | None:
    """Describe a request from its path and query. Returns None if it addresses no resource."""
    path, _, query_string = url.partition("?")
    if not (match := RESOURCE_PATH.fullmatch(unquote(path))):
        return None
    parts, query = match.groupdict(""), parse_qs(query_string)
    api_version, plural = parts["core"] or parts["grouped"], parts["plural"]
    resource = None
    with suppress(ApiError):  # The request itself will fail, with a better error.
        resource = await discovery.find(api_version, plural)
    try:
        resource = resource or _unserved(api_version, plural, bool(parts["namespace"]))
    except ValueError:
        return None
    # The API server ignores the query of a DELETE that has options in its body.
    options = body if method == "DELETE" and isinstance(body, dict) else query
    return ApiRequest(
        method,
        resource,
        parts["namespace"],
        parts["name"],
        parts["subresource"],
        body,
        content_type,
        field_manager=query.get("fieldManager", [default_field_manager])[0],
        is_dry_run=bool(options.get("dryRun")),
        params={name: values[0] for name, values in query.items()},
    )


def json_or_none(body: bytes) -> object:
    """Decode a request's body. Returns None if it is empty, or is protobuf or YAML."""
    try:
        return codec.decode(body)
    except ValueError:
        return None


def field_manager_param(request: ApiRequest, url: str) -> dict[str, str]:
    """Return the query parameter that names the request's field manager, if the URL needs it."""
    is_named = "?" in url and "fieldManager" in parse_qs(url.partition("?")[2])
    return {} if is_named or request.method == "DELETE" else {"fieldManager": request.field_manager}


def _unserved(api_version: str, plural: str, is_namespaced: bool) -> APIResource:
    """Describe a resource that discovery does not list. Its plural stands in for its kind."""
    kind, is_review = Kind(api_version, plural), plural.endswith("reviews")
    return APIResource(kind, plural, is_namespaced, has_status=False, watchable=not is_review)
