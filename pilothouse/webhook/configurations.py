"""The webhook configurations that make an API server call a manager."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pilothouse.kube.kind import Kind, Object, is_built_in, likely_plural
from pilothouse.kube.selectors import Selector
from pilothouse.registry.registrations import Routing, WebhookRegistration
from pilothouse.registry.webhooks import WebhookPath
from pilothouse.reports.snapshot import WebhookType

KINDS: dict[WebhookType, Kind] = {
    "mutating": Kind("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"),
    "validating": Kind("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
}


@dataclass(frozen=True)
class Route:
    """One entry of a webhook configuration."""

    address: str
    served: WebhookPath
    routing: Routing
    handlers: tuple[WebhookRegistration, ...]


def routes_of(served: WebhookPath) -> list[Route]:
    """One route, unless the path's handlers differ in selectors, timeout or failure policy.

    Only the API server can apply those, and it does so per entry. So each stretch of handlers
    that agree gets an address under the path, which no registered path can equal.
    """
    parts = served.parts()
    if len(parts) == 1:
        return [Route(served.path, served, parts[0][0].routing, parts[0])]
    return [
        Route(f"{served.path.rstrip('/')}/part.{number}", served, part[0].routing, part)
        for number, part in enumerate(parts, start=1)
    ]


def configurations(
    operator: str,
    paths: Sequence[WebhookPath],
    client_config: Callable[[str], Object],
    own_namespace: str | None,
    plurals: Mapping[Kind, str] | None = None,
) -> list[Object]:
    """One for each type that has handlers. `client_config` says how to reach an address."""
    found = []
    for webhook_type, kind in KINDS.items():
        entries = [
            _entry(operator, route, client_config(route.address), own_namespace, plurals or {})
            for served in paths
            if served.type == webhook_type
            for route in routes_of(served)
        ]
        if entries:
            found.append(kind.new(configuration_name(operator), webhooks=entries))
    return found


def configuration_name(operator: str) -> str:
    return f"{operator}.pilothouse"


def _entry(
    operator: str,
    route: Route,
    client_config: Object,
    own_namespace: str | None,
    plurals: Mapping[Kind, str],
) -> Object:
    routing = route.routing
    namespaces = routing.namespace_selector
    if namespaces is None and any(is_built_in(handler.kind) for handler in route.handlers):
        # Otherwise, while the operator is down, neither it nor the system could start a Pod.
        spared = ",".join(filter(None, ("kube-system", own_namespace)))
        namespaces = Selector.parse(f"kubernetes.io/metadata.name notin ({spared})")
    targets = dict.fromkeys(
        (
            each.kind,
            each.resource(plurals.get(each.kind) or likely_plural(each.kind)),
            each.operations,
        )
        for each in route.handlers
    )
    return {
        "name": f"{_label(route.address)}.{configuration_name(operator)}",
        "clientConfig": client_config,
        "rules": [
            {
                "apiGroups": [kind.group],
                "apiVersions": [kind.version],
                "resources": [resource],
                "operations": list(operations),
            }
            for kind, resource, operations in targets
        ],
        "failurePolicy": routing.failure_policy,
        "timeoutSeconds": routing.timeout,
        "namespaceSelector": (namespaces or Selector()).as_object(),
        "objectSelector": routing.object_selector.as_object(),
        "sideEffects": "None",
        "admissionReviewVersions": ["v1", "v1beta1"],
    }


def _label(address: str) -> str:
    """The address as a DNS label. Where that loses something, a digest keeps it unique."""
    label = re.sub(r"[^a-z0-9]", "-", address[1:].lower())[:63].strip("-")
    if label and label == address[1:]:
        return label
    return f"{label[:54]}-{hashlib.sha256(address.encode()).hexdigest()[:8]}".lstrip("-")
