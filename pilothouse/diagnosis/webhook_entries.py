"""One entry of a webhook configuration: the endpoint that it calls, and its rules."""

import base64
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple
from urllib.parse import urlsplit

from pilothouse.kube.kind import Kind, Object
from pilothouse.kube.selectors import Selector
from pilothouse.reports.snapshot import WebhookType

LOOPBACK = {"127.0.0.1", "localhost", "::1"}

_FIELDS = ("apiGroups", "apiVersions", "operations")


class Endpoint(NamedTuple):
    host: str
    port: int
    path: str
    service: tuple[str, str] | None  # The Service's namespace and name.

    def is_at(self, url: str) -> bool:
        other = endpoint_of({"url": url})
        return (self.host, self.port) == (other.host, other.port)

    def __str__(self) -> str:
        return f"{'' if self.service else 'https://'}{self.host}:{self.port}{self.path}"


def endpoint_of(client_config: Object) -> Endpoint:
    if service := client_config.get("service"):
        namespace, name = service["namespace"], service["name"]
        host, path = f"{name}.{namespace}.svc", service.get("path") or "/"
        return Endpoint(host, service.get("port", 443), path, (namespace, name))
    try:
        url = urlsplit(client_config.get("url", ""))
        return Endpoint(url.hostname or "", url.port or 443, url.path or "/", None)
    except ValueError:  # Go accepts some ports that Python does not.
        return Endpoint(client_config["url"], 0, "", None)


def ca_bundle_of(client_config: Object) -> bytes:
    return base64.b64decode(client_config.get("caBundle") or "")


@dataclass(frozen=True)
class WebhookEntry:
    type: WebhookType
    configuration: str
    spec: Object
    endpoint: Endpoint

    @property
    def rules(self) -> list[Object]:
        return self.spec.get("rules") or []

    @property
    def _conditions(self) -> set[str]:
        return {condition["expression"] for condition in self.spec.get("matchConditions") or ()}

    @property
    def fails_closed(self) -> bool:
        return self.spec.get("failurePolicy") != "Ignore"

    @property
    def consequence(self) -> str:
        """A sentence that says what happens to users' requests when a call fails."""
        requests = "; ".join(self.describe_rules()[:3]) or "(it has no rules)"
        if self.fails_closed:
            return (
                f"Its failure policy is Fail, so these requests are refused meanwhile: {requests}."
            )
        return f"Its failure policy is Ignore, so these requests go in unchecked: {requests}."

    def describe_rules(self) -> list[str]:
        return [
            f"{', '.join(rule['operations'])} "
            + ", ".join(
                f"{resource}{'.' if group else ''}{group}/{version}"
                for resource, group, version in product(
                    rule["resources"][:10], rule["apiGroups"][:5], rule["apiVersions"][:5]
                )
            )
            for rule in self.rules
        ]

    def matches(self, kind: Kind, plural: str, operation: str) -> bool:
        wanted = {
            "apiGroups": [kind.group],
            "apiVersions": [kind.version],
            "operations": [operation],
            "resources": [plural],
        }
        return any(_overlap(rule, wanted) for rule in self.rules)

    def overlaps(self, other: "WebhookEntry") -> bool:
        """Return whether one request can match both entries.

        Entries are assumed not to overlap if each has a match condition that the other lacks.
        """
        mine, theirs = self._conditions, other._conditions
        if not (mine <= theirs or theirs <= mine):
            return False
        for name in ("namespaceSelector", "objectSelector"):
            if Selector.parse(self.spec.get(name)).excludes(Selector.parse(other.spec.get(name))):
                return False
        return any(_overlap(one, another) for one, another in product(self.rules, other.rules))

    def __str__(self) -> str:
        return f"{self.spec['name']} in the {self.type} configuration {self.configuration}"


def _overlap(one: Object, other: Object) -> bool:
    return (
        {one.get("scope", "*"), other.get("scope", "*")} != {"Cluster", "Namespaced"}
        and all(any(_same(a, b) for a, b in product(one[name], other[name])) for name in _FIELDS)
        and any(_same_resource(a, b) for a, b in product(one["resources"], other["resources"]))
    )


def _same(one: str, other: str) -> bool:
    return one == other or "*" in (one, other)


def _same_resource(one: str, other: str) -> bool:
    """Return whether two resource patterns overlap.

    `*` matches every resource but no subresource. `*/*` matches all resources and subresources.
    """
    return all(map(_same, one.partition("/")[::2], other.partition("/")[::2]))
