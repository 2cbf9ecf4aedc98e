"""Lists every webhook in the cluster, whoever owns it, and flags what is wrong with each."""

from collections.abc import Callable
from itertools import combinations

from pilothouse.client.client import Client
from pilothouse.diagnosis.clock import Clock
from pilothouse.diagnosis.thresholds import PATIENCE
from pilothouse.diagnosis.webhook_entries import WebhookEntry, endpoint_of
from pilothouse.kube.errors import ApiError, Forbidden, NotFound
from pilothouse.kube.kind import Kind
from pilothouse.reports.findings import (
    MAX_CLUSTER_WEBHOOKS,
    ClusterWebhook,
    ClusterWebhooks,
    WebhookFlag,
)
from pilothouse.reports.grouping import group_by
from pilothouse.reports.text import clip
from pilothouse.webhook.configurations import KINDS
from pilothouse.webhook.port import WebhookPort
from pilothouse.webhook.server import PROBE_PATH

_SERVICE = Kind("v1", "Service")
_SLICE = Kind("discovery.k8s.io/v1", "EndpointSlice")

UNKNOWN: ClusterWebhooks = {"state": "unknown", "detail": "", "entries": [], "omitted": 0}


class WebhookSurvey:
    """Lists the cluster's webhook configurations, and checks their endpoints.

    It uses no watch, because the configurations seldom change and reading them may be forbidden.
    """

    def __init__(self, client: Client, port: WebhookPort | None, clock: Clock) -> None:
        self._client, self._port, self._clock = client, port, clock
        self._services: dict[tuple[str, str], tuple[float, WebhookFlag | None]] = {}

    async def entries(self) -> list[WebhookEntry]:
        found = [
            WebhookEntry(
                webhook_type, owner["metadata"]["name"], spec, endpoint_of(spec["clientConfig"])
            )
            for webhook_type, kind in KINDS.items()
            for owner in await self._client.list(kind, live=True)
            for spec in owner.get("webhooks") or ()
        ]
        return [entry for entry in found if entry.endpoint.path != PROBE_PATH]

    async def report(
        self, entries: list[WebhookEntry], is_ours: Callable[[WebhookEntry], bool]
    ) -> ClusterWebhooks:
        shown = entries[:MAX_CLUSTER_WEBHOOKS]
        flags: list[list[WebhookFlag]] = [[] for _ in shown]
        for indexes in group_by(range(len(shown)), lambda index: shown[index].endpoint).values():
            for one, other in combinations(indexes[:20], 2):
                if shown[one].overlaps(shown[other]):
                    flags[one].append(_called_twice(shown[other]))
                    flags[other].append(_called_twice(shown[one]))
        await self._check_services({s for entry in shown if (s := entry.endpoint.service)})
        for entry, own in zip(shown, flags, strict=True):
            service = entry.endpoint.service
            if flag := self._services[service][1] if service else self._check_url(entry):
                effect = "" if flag["code"] == "unchecked" else f" {entry.consequence}"
                own.append({"code": flag["code"], "message": clip(flag["message"] + effect, 600)})
        return {
            "state": "listed",
            "detail": "",
            "entries": [_describe(e, is_ours(e), own) for e, own in zip(shown, flags, strict=True)],
            "omitted": len(entries) - len(shown),
        }

    def _check_url(self, entry: WebhookEntry) -> WebhookFlag | None:
        """Flag a URL as unchecked, unless it is this manager's own URL and has been called.

        Pilothouse never calls a webhook, so it cannot tell whether any other URL answers.
        """
        if self._port and entry.endpoint.is_at(self._port.url) and self._port.server.was_called:
            return None
        return {"code": "unchecked", "message": "Whether this URL answers is unknown."}

    async def _check_services(self, wanted: set[tuple[str, str]]) -> None:
        checked = self._services.items()
        self._services = {s: seen for s, seen in checked if self._clock.since(seen[0]) < PATIENCE}
        for service in wanted - self._services.keys():
            self._services[service] = self._clock.now(), await self._check_service(*service)

    async def _check_service(self, namespace: str, name: str) -> WebhookFlag | None:
        service = f"The Service {namespace}/{name}"
        try:
            found = await self._client.get(_SERVICE, name, namespace, live=True)
            if found["spec"].get("type") == "ExternalName":
                message = f"{service} leads outside the cluster. Whether that answers is unknown."
                return {"code": "unchecked", "message": message}
            labels = {"kubernetes.io/service-name": name}
            slices = await self._client.list(_SLICE, namespace, labels=labels, live=True)
        except NotFound:
            return {"code": "missing-service", "message": f"{service} does not exist."}
        except (ApiError, ValueError) as error:
            return {"code": "unchecked", "message": f"{service} could not be checked: {error}"}
        endpoints = (endpoint for each in slices for endpoint in each.get("endpoints") or ())
        if any(endpoint.get("conditions", {}).get("ready", True) for endpoint in endpoints):
            return None
        return {"code": "no-endpoints", "message": f"{service} has no ready endpoints."}


def unlisted(error: ApiError) -> ClusterWebhooks:
    refused, detail = isinstance(error, Forbidden), clip(str(error), 600)
    return {**UNKNOWN, "state": "forbidden" if refused else "failing", "detail": detail}


def _called_twice(other: WebhookEntry) -> WebhookFlag:
    message = (
        f"{other} calls the same endpoint for some of the same requests, which go there twice."
    )
    return {"code": "called-twice", "message": message}


def _describe(entry: WebhookEntry, ours: bool, flags: list[WebhookFlag]) -> ClusterWebhook:
    return {
        "type": entry.type,
        "configuration": entry.configuration,
        "name": entry.spec["name"],
        "endpoint": clip(str(entry.endpoint), 500),
        "rules": [clip(rule, 300) for rule in entry.describe_rules()[:20]],
        "failure_policy": "Fail" if entry.fails_closed else "Ignore",
        "timeout": entry.spec.get("timeoutSeconds", 10),
        "ours": ours,
        "flags": flags[:5],
    }
