"""Tells which entries of the cluster's webhook configurations call this operator's handlers."""

from collections.abc import Collection

from pilothouse.diagnosis.webhook_entries import LOOPBACK, Endpoint, endpoint_of
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.kind import Object
from pilothouse.reports.findings import ClusterWebhook, ClusterWebhooks
from pilothouse.webhook.configurations import kopf_configuration_name


class WebhookCallers:
    def __init__(self, operator: str, cluster: ClusterConfig) -> None:
        self._configurations = {kopf_configuration_name(operator)}
        # Outside a cluster, a Service leads to some other copy of this operator.
        self._service_suffix = f".{cluster.namespace}.svc" if cluster.in_cluster else None
        self._server: Endpoint | None = None

    def expect(self, client_config: Object, configuration: str | None) -> None:
        """Note the address of kopf's server, and the name of its managed configurations."""
        self._server = endpoint_of(client_config)
        if configuration:
            self._configurations.add(configuration)

    def marked(self, report: ClusterWebhooks, paths: Collection[str]) -> ClusterWebhooks:
        """Return the report with `ours` and `path` set on the entries that call these paths."""
        if not paths:
            return report
        return report | {"entries": [self._marked(each, paths) for each in report["entries"]]}

    def _marked(self, entry: ClusterWebhook, paths: Collection[str]) -> ClusterWebhook:
        called = endpoint_of({"url": f"https://{entry['endpoint'].removeprefix('https://')}"})
        # A server may put a path of its own in front of each handler's.
        path = called.path.removeprefix(self._server.path.rstrip("/") if self._server else "")
        is_named = entry["configuration"] in self._configurations
        if path in paths and (is_named or self._leads_here(called)):
            return entry | {"ours": True, "path": path}
        return entry | {"ours": True} if is_named else entry

    def _leads_here(self, called: Endpoint) -> bool:
        if self._service_suffix and called.host.endswith(self._service_suffix):
            return True
        if self._server is None or called.port != self._server.port:
            return False
        return called.host == self._server.host or {called.host, self._server.host} <= LOOPBACK
