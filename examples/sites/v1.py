"""Each Site has a Deployment and a Service. An old Site has a second Service, for old clients."""

from pilothouse import Client, Kind, Manager, Object, Request

Site = Kind("sites.example.com/v1", "Site")
Deployment = Kind("apps/v1", "Deployment")
Service = Kind("v1", "Service")


async def reconcile(request: Request, client: Client) -> None:
    site = await client.get(Site, request.name, request.namespace)
    children = [deployment(site, {"app": request.name}), service(site, request.name)]
    if site["spec"].get("legacy"):
        children.append(service(site, f"legacy-{request.name}"))
    await client.apply_all(children, owner=site, prune=[Service])


def deployment(site: Object, pod_labels: dict[str, str]) -> Object:
    name, namespace = site["metadata"]["name"], site["metadata"]["namespace"]
    pod = {"containers": [{"name": "web", "image": site["spec"]["image"]}]}
    template = {"metadata": {"labels": pod_labels}, "spec": pod}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    return Deployment.new(name, namespace, spec=spec)


def service(site: Object, name: str) -> Object:
    spec = {"selector": {"app": site["metadata"]["name"]}, "ports": [{"port": 80}]}
    return Service.new(name, site["metadata"]["namespace"], spec=spec)


def setup(manager: Manager) -> None:
    manager.add_controller("site", reconcile, kind=Site, owns=[Deployment, Service], plannable=True)
