"""The `garden-care` controller, which reports a Garden's health in its conditions.

`set_condition` writes only if a condition has changed, so a routine run writes nothing.
"""

from dataclasses import dataclass

from pilothouse import Client, Object, Request, is_terminating

from .api import NAMESPACE, Deployment, Garden, deployment_name, kubeconfig_secret
from .clients import ClientPool, Unavailable

Health = tuple[bool | str, str, str]  # A condition's status, reason and message.


@dataclass(frozen=True)
class Care:
    pool: ClientPool

    async def reconcile(self, request: Request, client: Client) -> None:
        garden = await client.get(Garden, request.name)
        if is_terminating(garden):
            return
        health = await component_health(garden, client)
        await client.set_condition(garden, "ComponentsHealthy", *health)
        health = await self._cluster_health(garden, client)
        await client.set_condition(garden, "VirtualClusterAvailable", *health)

    async def _cluster_health(self, garden: Object, client: Client) -> Health:
        if not (secret_name := kubeconfig_secret(garden)):
            return "Unknown", "NotConfigured", "This Garden has no virtual cluster"
        try:
            async with self.pool.connect(client, secret_name) as remote:
                await remote.request("GET", "/readyz")
        except Unavailable as error:
            return False, error.reason, str(error)
        return True, "Answering", ""


async def component_health(garden: Object, client: Client) -> Health:
    available = {
        deployment["metadata"]["name"]: deployment["status"].get("availableReplicas", 0)
        for deployment in await client.list(Deployment, NAMESPACE, owner=garden)
    }
    lacking = [
        component["name"]
        for component in garden["spec"]["components"]
        if available.get(deployment_name(garden, component), 0) < component["replicas"]
    ]
    if lacking:
        return False, "ReplicasUnavailable", f"Too few replicas of {', '.join(lacking)}"
    return True, "ReplicasAvailable", ""
