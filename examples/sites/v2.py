"""A bad release of v1. No run fails, yet it restarts every Pod and deletes the legacy Services."""

from pilothouse import Client, Manager, Request

from .v1 import Deployment, Service, Site, deployment, service


async def reconcile(request: Request, client: Client) -> None:
    site = await client.get(Site, request.name, request.namespace)
    children = [deployment(site, {"app": request.name, "tier": "web"}), service(site, request.name)]
    await client.apply_all(children, owner=site, prune=[Service])


def setup(manager: Manager) -> None:
    manager.add_controller("site", reconcile, kind=Site, owns=[Deployment, Service], plannable=True)
