"""Without the filter, each status write causes, and stores, a second reconcile."""

from pilothouse import AdmissionRequest, Client, Denied, Kind, Manager, Request, generation_changed

Gadget = Kind("bench.example.com/v1", "Gadget")


async def reconcile(request: Request, client: Client) -> None:
    gadget = await client.get(Gadget, request.name, request.namespace)
    status = {
        "observedGeneration": gadget["metadata"]["generation"],
        "total": sum(gadget["spec"]["parts"].values()),
    }
    if gadget.get("status") != status:
        await client.patch_status(gadget, status)


async def validate(request: AdmissionRequest, client: Client) -> None:
    if len(request.object["spec"]["parts"]) > 50:
        raise Denied("at most 50 parts")


def setup(manager: Manager) -> None:
    manager.add_controller("gadget", reconcile, kind=Gadget, workers=16)


def setup_with_filter(manager: Manager) -> None:
    manager.add_controller("gadget", reconcile, kind=Gadget, workers=16, when=generation_changed)


def setup_with_validator(manager: Manager) -> None:
    setup(manager)
    manager.add_validator(Gadget, validate, path="/validate")
