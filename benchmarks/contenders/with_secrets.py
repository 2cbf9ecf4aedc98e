"""Gadgets that own or watch Secrets, in each of the ways that a cache can be set up."""

from pilothouse import Cache, Client, Kind, Manager, Object, Owned, Request, Watch

Gadget = Kind("bench.example.com/v1", "Gadget")
ConfigMap = Kind("v1", "ConfigMap")
Secret = Kind("v1", "Secret")


async def reconcile(request: Request, client: Client) -> None:
    gadget = await client.get(Gadget, request.name, request.namespace)
    total = sum(gadget["spec"]["parts"].values())
    status = {"observedGeneration": gadget["metadata"]["generation"], "total": total}
    if gadget.get("status") != status:
        await client.patch_status(gadget, status)


async def keep_child(request: Request, client: Client) -> None:
    gadget = await client.get(Gadget, request.name, request.namespace)
    data = {name: str(size) for name, size in gadget["spec"]["parts"].items()}
    await client.apply(ConfigMap.new(request.name, request.namespace, data=data), owner=gadget)
    await reconcile(request, client)


def scan(secret: Object, cache: Cache) -> list[Request]:
    name, namespace = secret["metadata"]["name"], secret["metadata"]["namespace"]
    names = (each["metadata"]["name"] for each in cache.list(Gadget, namespace))
    return [Request(each, namespace) for each in names if each == name]


def _add(manager: Manager, *, owns: Owned | None = None, watch: Watch | None = None) -> None:
    sources = {"owns": [owns] if owns else [], "watches": [watch] if watch else []}
    manager.add_controller("gadget", reconcile, kind=Gadget, workers=16, **sources)


def owning_none(manager: Manager) -> None:
    _add(manager)


def owning_all(manager: Manager) -> None:
    _add(manager, owns=Owned(Secret))


def owning_by_label(manager: Manager) -> None:
    _add(manager, owns=Owned(Secret, labels="ours"))


def owning_metadata(manager: Manager) -> None:
    _add(manager, owns=Owned(Secret, metadata_only=True))


def scanning(manager: Manager) -> None:
    _add(manager, watch=Watch(Secret, scan))


def indexed(manager: Manager) -> None:
    _add(manager, watch=Watch.named_by(Secret, lambda gadget: [gadget["metadata"]["name"]]))


def with_children(manager: Manager) -> None:
    manager.add_controller(
        "gadget", keep_child, kind=Gadget, owns=[ConfigMap], workers=16, plannable=True
    )
