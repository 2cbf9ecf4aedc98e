"""The `garden` controller, which keeps a Deployment for each of a Garden's components."""

from collections.abc import Mapping
from dataclasses import dataclass

from pilothouse import Client, Object, Request, Requeue, is_terminating

from .api import NAMESPACE, ConfigMap, Deployment, Garden, deployment_name, kubeconfig_secret
from .clients import ClientPool, Unavailable


@dataclass(frozen=True)
class Components:
    pool: ClientPool
    images: Mapping[str, str]

    async def reconcile(self, request: Request, client: Client) -> Requeue | None:
        garden = await client.get(Garden, request.name)
        if is_terminating(garden):
            return None  # The garbage collector deletes the Garden's Deployments.
        deployments = [
            self._deployment(deployment_name(garden, each), each)
            for each in garden["spec"]["components"]
        ]
        await client.apply_all(deployments, owner=garden, prune=[Deployment])
        try:
            await self._publish_images(garden, client)
        except Unavailable as error:
            # This is normal at first, because the virtual cluster is served by the components that
            # were just deployed.
            return Requeue(after=30, reason=f"The virtual cluster is not available: {error}")
        return None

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
