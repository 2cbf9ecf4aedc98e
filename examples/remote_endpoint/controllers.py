"""Lists a load balancer's endpoints in its status.

A finalizer keeps a deleted endpoint until it has been removed from that list.
"""

from contextlib import suppress

from pilothouse import Cache, Client, NotFound, Object, Request, is_terminating

from .api import BALANCER_LABEL, FINALIZER, LoadBalancer, RemoteEndpoint, balancer_name


async def reconcile_balancer(request: Request, client: Client) -> None:
    labels = {BALANCER_LABEL: request.name}
    endpoints = await client.list(RemoteEndpoint, request.namespace, labels=labels)

    with suppress(NotFound):  # A deleted balancer's endpoints must still lose their finalizers.
        balancer = await client.get(LoadBalancer, request.name, request.namespace)
        listing = [entry(endpoint) for endpoint in endpoints if not is_terminating(endpoint)]
        if balancer.get("status", {}).get("endpoints") != listing:
            await client.patch_status(balancer, {"endpoints": listing})

    for endpoint in filter(is_terminating, endpoints):
        await client.remove_finalizer(endpoint, FINALIZER)


def entry(endpoint: Object) -> Object:
    spec = endpoint["spec"]
    return {"name": endpoint["metadata"]["name"], "address": spec["address"], **spec["port"]}


def to_balancer(endpoint: Object, cache: Cache) -> list[Request]:
    name = balancer_name(endpoint)
    return [Request(name, endpoint["metadata"]["namespace"])] if name else []


async def release_stray(request: Request, client: Client) -> None:
    """Remove the finalizer of a deleted endpoint that has no label, and so has no balancer."""
    endpoint = await client.get(RemoteEndpoint, request.name, request.namespace)
    if is_terminating(endpoint) and not balancer_name(endpoint):
        await client.remove_finalizer(endpoint, FINALIZER)
