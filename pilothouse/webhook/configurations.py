"""Builds the webhook configurations that make an API server call a manager."""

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

# The namespaces of the Pods that an operator needs in order to start: cert-manager and the
# cluster's network. They are matched by name, since a tenant may be able to label its namespace.
_NEEDED_TO_START = (
    "cert-manager",
    "kube-node-lease",
    "calico-system",
    "tigera-operator",
    "kube-flannel",
    "gke-managed-system",
    "gke-managed-cim",
    "gmp-system",
    "gke-gmp-system",
    "app-routing-system",
    "aks-istio-system",
    "gatekeeper-system",
)


@dataclass(frozen=True)
class Route:
    """One entry of a webhook configuration."""

    address: str
    served: WebhookPath
    routing: Routing
    handlers: tuple[WebhookRegistration, ...]


def routes_of(served: WebhookPath) -> list[Route]:
    """Return one route, or several if the handlers' selectors, timeouts or policies differ.

    The API server applies those options per entry. So each group of consecutive handlers with the
    same options gets its own address below the path. No registered path can equal that address.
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
    exempt: Sequence[str],
    plurals: Mapping[Kind, str] | None = None,
) -> list[Object]:
    """Return a configuration for each type of webhook that has handlers.

    `client_config` returns the `clientConfig` for an address. `exempt` lists the operator's own
    namespace, and any others that it needs in order to start.
    """
    found = []
    for webhook_type, kind in KINDS.items():
        entries = [
            _entry(operator, route, client_config(route.address), exempt, plurals or {})
            for served in paths
            if served.type == webhook_type
            for route in routes_of(served)
        ]
        if entries:
            found.append(kind.new(configuration_name(operator), webhooks=entries))
    return found


def configuration_name(operator: str) -> str:
    return f"{operator}.pilothouse"


def kopf_configuration_name(operator: str) -> str:
    return configuration_name(f"{operator}.kopf")


def _entry(
    operator: str,
    route: Route,
    client_config: Object,
    exempt: Sequence[str],
    plurals: Mapping[Kind, str],
) -> Object:
    routing = route.routing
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
        "namespaceSelector": _namespace_selector(route, exempt).as_object(),
        "objectSelector": routing.object_selector.as_object(),
        "sideEffects": "None",
        "admissionReviewVersions": ["v1", "v1beta1"],
    }


def _namespace_selector(route: Route, exempt: Sequence[str]) -> Selector:
    """Return an entry's namespace selector.

    By default it excludes the namespaces that the webhook's own Pods need in order to start again.
    """
    if route.routing.namespace_selector is not None:
        return route.routing.namespace_selector
    kinds = [handler.kind for handler in route.handlers]
    fails_closed = route.routing.failure_policy == "Fail"
    if any(map(is_built_in, kinds)):
        names = ["kube-system", *exempt, *(_NEEDED_TO_START if fails_closed else ())]
    elif fails_closed and exempt and any(kind.group == "cert-manager.io" for kind in kinds):
        names = list(exempt)  # The webhook's own Certificate is such an object.
    else:
        return Selector()
    return Selector.parse(f"kubernetes.io/metadata.name notin ({','.join(dict.fromkeys(names))})")


def _label(address: str) -> str:
    """Convert an address to a DNS label. If that changes it, a digest keeps it unique."""
    label = re.sub(r"[^a-z0-9]", "-", address[1:].lower())[:63].strip("-")
    if label and label == address[1:]:
        return label
    return f"{label[:54]}-{hashlib.sha256(address.encode()).hexdigest()[:8]}".lstrip("-")
