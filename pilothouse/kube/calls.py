"""What a request to the API server is about, as its URL tells."""

import re
from dataclasses import dataclass

from pilothouse.kube.discovery import Discovery, Resource
from pilothouse.kube.kind import Key

RESOURCE_PATH = re.compile(
    r"(?:/api/(?P<core>[^/]+)|/apis/(?P<grouped>[^/]+/[^/]+))"
    # The subresources of a Namespace look like resources inside it.
    r"(?:/namespaces/(?P<namespace>[^/]+)(?!/(?:status|finalize)/?$))?"
    r"/(?P<plural>[^/]+)(?:/(?P<name>[^/]+)(?:/(?P<subresource>[^/]+).*)?)?/?"
)
_VERBS = {"POST": "create", "PUT": "update", "PATCH": "patch", "DELETE": "delete"}


@dataclass(frozen=True)
class Call:
    method: str
    resource: Resource
    namespace: str
    name: str
    subresource: str
    applies: bool  # server-side
    dry_run: bool

    @property
    def key(self) -> Key:
        return self.namespace, self.name

    @property
    def creates(self) -> bool:
        """Whether it makes an object that can be owned, unlike a review or an eviction."""
        return self.method == "POST" and not self.name and self.resource.watchable

    @property
    def writes(self) -> bool:
        is_question = not self.name and not self.resource.watchable
        passes_through = self.subresource in ("proxy", "exec", "attach", "portforward")
        return self.method in _VERBS and not (self.dry_run or is_question or passes_through)

    @property
    def verb(self) -> str:
        verb = "apply" if self.applies else _VERBS[self.method]
        return f"{verb}_{self.subresource}" if self.subresource else verb


async def identify(
    discovery: Discovery, method: str, path: str, content_type: str, dry_run: bool
) -> Call | None:
    """None for what is not about a resource that the cluster serves."""
    if not (match := RESOURCE_PATH.fullmatch(path)):
        return None
    parts = match.groupdict("")
    if not (resource := await discovery.find(parts["core"] or parts["grouped"], parts["plural"])):
        return None
    applies = content_type.startswith("application/apply-patch")
    namespace, name, subresource = parts["namespace"], parts["name"], parts["subresource"]
    return Call(method, resource, namespace, name, subresource, applies, dry_run)
