"""Each Site has a Deployment and a Service. An old Site has a second Service, for old clients."""

from pilothouse import Client, Kind, Manager, Object, Request

Site = Kind("sites.example.com/v1", "Site")
Deployment = Kind("apps/v1", "Deployment")
Service = Kind("v1", "Service")


async def reconcile(request: Request, client: Client) -> None:
    site = await client.get(Site, request.name, request.namespace)
    await client.apply(deployment(site, {"app": request.name}), owner=site)
    names = [request.name]
    if site["spec"].get("legacy"):
        names.append(f"legacy-{request.name}")
    await keep_services(client, site, names)


def deployment(site: Object, pod_labels: dict[str, str]) -> Object:
    name, namespace = site["metadata"]["name"], site["metadata"]["namespace"]
    pod = {"containers": [{"name": "web", "image": site["spec"]["image"]}]}
    template = {"metadata": {"labels": pod_labels}, "spec": pod}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return Deployment.new(name, namespace, spec=spec)


async def keep_services(client: Client, site: Object, names: list[str]) -> None:
    """Apply the named Services, and delete the Site's others."""
    spec = {"selector": {"app": site["metadata"]["name"]}, "ports": [{"port": 80}]}
    for name in names:
        await client.apply(Service.new(name, site["metadata"]["namespace"], spec=spec), owner=site)
    for service in await client.list(Service, owner=site):
        if service["metadata"]["name"] not in names:
            await client.delete(service)


def setup(manager: Manager) -> None:
    manager.add_controller("site", reconcile, kind=Site, owns=[Deployment, Service], plannable=True)
