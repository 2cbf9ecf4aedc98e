"""The `garden` controller: a Deployment for each component, and `status.lastOperation`."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from pilothouse import AlreadyOwned, ApiError, Client, Object, Request, Requeue, is_terminating

from .api import NAMESPACE, ConfigMap, Deployment, Garden, deployment_name, kubeconfig_secret
from .clients import ClientPool, Unavailable


@dataclass(frozen=True)
class Components:
    pool: ClientPool
    images: Mapping[str, str]

    async def reconcile(self, request: Request, client: Client) -> Requeue | None:
        garden = await client.get(Garden, request.name)
        if is_terminating(garden):
            return None  # the garbage collector deletes its Deployments
        try:
            await self._deploy(garden, client)
            await self._publish_images(garden, client)
        except Unavailable as error:
            # This is normal at first, because the components just deployed serve that cluster.
            await report(garden, client, "Processing", f"Waiting for the virtual cluster: {error}")
            return Requeue(after=30)
        except (ApiError, AlreadyOwned) as error:
            await report(garden, client, "Error", str(error))
            raise
        await report(garden, client, "Succeeded", "All components are applied")
        return None

    async def _deploy(self, garden: Object, client: Client) -> None:
        wanted = {deployment_name(garden, each): each for each in garden["spec"]["components"]}
        for name, component in wanted.items():
            await client.apply(self._deployment(name, component), owner=garden)
        for deployment in await client.list(Deployment, NAMESPACE, owner=garden):
            if deployment["metadata"]["name"] not in wanted:
                await client.delete(deployment)

    def _deployment(self, name: str, component: Object) -> Object:
        container = {"name": component["name"], "image": self.images[component["name"]]}
        sources = {"secretRef": "secretName", "configMapRef": "configMapName"}
        container["envFrom"] = [
            {source: {"name": component[key]}}
            for source, key in sources.items()
            if key in component
        ]
        labels = {"app.kubernetes.io/name": name}
        spec = {
            "replicas": component["replicas"],
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        }
        return Deployment.new(name, NAMESPACE, spec=spec)

    async def _publish_images(self, garden: Object, client: Client) -> None:
        """Publish the components' images in the virtual cluster."""
        if secret_name := kubeconfig_secret(garden):
            name = f"{garden['metadata']['name']}-images"
            data = {
                each["name"]: self.images[each["name"]] for each in garden["spec"]["components"]
            }
            async with self.pool.connect(client, secret_name) as remote:
                await remote.apply(ConfigMap.new(name, "kube-public", data=data))


async def report(garden: Object, client: Client, state: str, description: str) -> None:
    """Write the state if it is news. A new time alone would make every run a change."""
    status, generation = garden.get("status", {}), garden["metadata"]["generation"]
    operation = {"state": state, "description": description}
    is_same = operation.items() <= status.get("lastOperation", {}).items()
    if not (is_same and status.get("observedGeneration") == generation):
        operation["lastUpdateTime"] = datetime.now(UTC).isoformat(timespec="seconds")
        await client.patch_status(
            garden, {"observedGeneration": generation, "lastOperation": operation}
        )
