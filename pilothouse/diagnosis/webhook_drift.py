"""`webhook-drift`: what the cluster is configured to call differs from what is served."""

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from pilothouse.diagnosis.cluster_webhooks import UNKNOWN, WebhookSurvey, unlisted
from pilothouse.diagnosis.detector import DiagnosisContext, PollingDetector
from pilothouse.diagnosis.webhook_entries import LOOPBACK, WebhookEntry, ca_bundle_of, endpoint_of
from pilothouse.kube.errors import ApiError, Forbidden
from pilothouse.kube.kind import Kind
from pilothouse.registry.webhooks import WebhookPath
from pilothouse.reports.findings import Finding, finding
from pilothouse.reports.wording import listed, span
from pilothouse.webhook.configurations import configuration_name, routes_of

_WARN_BEFORE_EXPIRY = 7 * 86400
_REGENERATE = "`pilothouse manifests` prints configurations that match the code"

_drift = partial(finding, "webhook-drift", since=0)  # `PollingDetector` sets `since`.


class WebhookDrift(PollingDetector):
    code = "webhook-drift"
    on_standby = True  # A standby has a certificate of its own.

    def __init__(self, context: DiagnosisContext, paths: Sequence[WebhookPath]) -> None:
        super().__init__(context)
        self.paths, self.port = paths, context.webhook_port
        self.cluster_webhooks = UNKNOWN
        self._survey = WebhookSurvey(self.client, self.port, self.clock)
        self._addresses = {
            route.address: served for served in self.paths for route in routes_of(served)
        }
        self._addresses |= {served.path: served for served in self.paths}

    def findings(self) -> list[Finding]:
        return [*self._expiry(), *self.found]

    async def check(self) -> list[Finding]:
        entries = await self._survey.entries()
        ours = self._ours(entries)
        kinds = {handler.kind for served in self.paths for handler in served.handlers}
        plurals = await self.context.connection.api.discovery.plurals(kinds)
        self.cluster_webhooks = await self._survey.report(entries, lambda entry: entry in ours)
        return list(self._compare(ours, plurals))

    def check_failed(self, error: ApiError | None) -> None:
        # An operator that is never allowed to list configurations cannot detect drift. The detector
        # does not then count as unchecked, so that a finding about the certificate can resolve.
        if error is None or self.cluster_webhooks["state"] != "forbidden":
            self.is_unchecked = bool(self.found) or not isinstance(error, Forbidden)
        self.found, self.cluster_webhooks = (), UNKNOWN if error is None else unlisted(error)

    def _ours(self, entries: list[WebhookEntry]) -> list[WebhookEntry]:
        """Return the entries that call this manager, and any others with the same host and port."""
        servers = {entry.endpoint[:2] for entry in entries if self._points_here(entry)}
        return [entry for entry in entries if entry.endpoint[:2] in servers]

    def _points_here(self, entry: WebhookEntry) -> bool:
        endpoint, port, config = entry.endpoint, self.port, self.context.connection.api.config
        is_named = entry.configuration == configuration_name(self.context.operator)
        if endpoint.service:
            # Outside a cluster, a Service leads to some other copy of this operator.
            is_near = config.in_cluster and endpoint.service[0] == config.namespace
            is_near |= port is not None and port.certificates.names(endpoint.host)
            return is_near and (is_named or endpoint.path in self._addresses)
        if is_named or port is None:
            return is_named
        own = endpoint_of({"url": port.url})
        same_host = endpoint.host == own.host or {endpoint.host, own.host} <= LOOPBACK
        return endpoint.port == own.port and (same_host or endpoint.path in self._addresses)

    def _compare(self, ours: list[WebhookEntry], plurals: Mapping[Kind, str]) -> Iterator[Finding]:
        for entry in ours:
            if entry.endpoint.path not in self._addresses:
                yield self._not_served(entry)
        yield from self._wrong_bundles(ours)
        for served in self.paths:
            callers = [
                entry
                for entry in ours
                if self._addresses.get(entry.endpoint.path) is served and entry.type == served.type
            ]
            if callers:
                yield from _missed_rules(served, callers, plurals)
                yield from _other_policies(served, callers)
            else:
                yield _not_configured(served)

    def _not_served(self, entry: WebhookEntry) -> Finding:
        paths = listed((served.path for served in self.paths if served.type == entry.type), 5)
        return _drift(
            "error",
            ["not-served", entry],
            message=f"{entry} calls {entry.endpoint.path}, which is not served; the {entry.type} "
            f"paths served are: {paths or 'none'}. {entry.consequence}",
            fix=f"Correct the path on either side, or remove the entry. {_REGENERATE}.",
        )

    def _wrong_bundles(self, ours: list[WebhookEntry]) -> Iterator[Finding]:
        if self.port is None:
            return
        groups: dict[tuple[str, str], list[WebhookEntry]] = {}
        for entry in ours:
            bundle = ca_bundle_of(entry.spec["clientConfig"])
            if problem := self.port.certificates.verify_error(bundle, entry.endpoint.host):
                groups.setdefault((entry.configuration, problem), []).append(entry)
        for (configuration, problem), entries in groups.items():
            entry = next((each for each in entries if each.fails_closed), entries[0])
            served = self._addresses.get(entry.endpoint.path)
            others = f" and {len(entries) - 1} more" if len(entries) > 1 else ""
            yield _drift(
                "error",
                ["ca-bundle", configuration, problem],
                message=f"With the caBundle of {entry}{others}, the API server cannot verify the "
                f"certificate served for {entry.endpoint.host}: {problem}. {entry.consequence}",
                fix="Set caBundle to the CA that signed the served certificate, which must name "
                "that host. With cert-manager, check its inject-ca-from annotation.",
                webhook=served.path if served else "",
            )

    def _expiry(self) -> Iterator[Finding]:
        """Yield a finding if the certificate expires soon. This needs no permission."""
        if self.port is None:
            return
        certificates = self.port.certificates
        margin = float(_WARN_BEFORE_EXPIRY)
        if certificates.renewed_lifetime:
            # A certificate that is renewed automatically may be meant to last for only a day.
            margin = min(margin, certificates.renewed_lifetime / 5)
        not_after = certificates.status()["not_after"]
        if (left := not_after - self.clock.now()) > margin:
            return
        policies = {h.routing.failure_policy for served in self.paths for h in served.handlers}
        fails_closed = "Fail" in policies or self.port.server.conversions
        effect = "are refused" if fails_closed else "go in unchecked"
        when = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(not_after))
        expiry = f"expires in {span(left)}," if left > 0 else "expired"
        yield _drift(
            "warning" if left > 0 else "error",
            ["certificate"],
            message=f"The webhook certificate {expiry} "
            f"on {when}. From then on the API server cannot call the webhooks, and by their "
            f"failure policy the requests that they cover {effect}.",
            fix="Put a new tls.crt and tls.key in the --cert-dir. No restart is needed.",
            since=min(self.clock.now(), not_after - margin),
        )


def _not_configured(served: WebhookPath) -> Finding:
    kinds = listed(dict.fromkeys(handler.kind.kind for handler in served.handlers))
    return _drift(
        "warning",
        ["not-configured", served.path],
        message=f"{served.path} is served, but no {served.type} configuration calls this manager "
        f"there. No failure policy applies: {kinds} objects {_unhandled(served)}.",
        fix=f"Install one. {_REGENERATE}, and `run --webhook-url` installs them while it runs.",
        webhook=served.path,
    )


def _missed_rules(
    served: WebhookPath, callers: list[WebhookEntry], plurals: Mapping[Kind, str]
) -> Iterator[Finding]:
    missed = {
        f"{operation} {handler.kind} {handler.subresource}".strip(): None
        for route in routes_of(served)
        for handler in route.handlers
        for operation in handler.operations
        if not any(
            entry.endpoint.path in (served.path, route.address)
            and entry.matches(handler.kind, handler.resource(plurals[handler.kind]), operation)
            for entry in callers
        )
    }
    if missed:
        rules = "; ".join(rule for entry in callers for rule in entry.describe_rules()) or "nothing"
        yield _drift(
            "warning",
            ["rules", served.path],
            message=f"{served.path} handles {listed(missed)}, but is not called: those "
            f"objects {_unhandled(served)}.\n"  # Lists show only the first line.
            f"The rules of {callers[0]} cover only: {rules}. No failure policy applies.",
            fix=f"Add them to the entry's rules. {_REGENERATE}.",
            webhook=served.path,
        )


def _other_policies(served: WebhookPath, callers: list[WebhookEntry]) -> Iterator[Finding]:
    policies = {route.address: route.routing.failure_policy for route in routes_of(served)}
    for entry in callers:
        configured = "Fail" if entry.fails_closed else "Ignore"
        if (registered := policies.get(entry.endpoint.path, configured)) != configured:
            yield _drift(
                "warning",
                ["policy", entry],
                message=f"{entry} has the failure policy {configured}, but the code registers "
                f"{registered}. The first applies when the webhook cannot be called, and the "
                "second when its handler is too slow.",
                fix=f"Make them the same. {_REGENERATE}.",
                webhook=served.path,
            )


def _unhandled(served: WebhookPath) -> str:
    return f"are stored without being {'defaulted' if served.type == 'mutating' else 'validated'}"
