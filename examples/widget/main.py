"""Each Widget keeps a ConfigMap with its size, which defaults to 1 and may be at most 10."""

from pilothouse import AdmissionRequest, Client, FieldError, Invalid, Kind, Manager, Request

Widget = Kind("example.com/v1", "Widget")
ConfigMap = Kind("v1", "ConfigMap")


async def reconcile(request: Request, client: Client) -> None:
    widget = await client.get(Widget, request.name, request.namespace)
    data = {"size": str(widget["spec"]["size"])}
    await client.apply(ConfigMap.new(request.name, request.namespace, data=data), owner=widget)


async def default(request: AdmissionRequest, client: Client) -> None:
    request.object.setdefault("spec", {}).setdefault("size", 1)


async def validate(request: AdmissionRequest, client: Client) -> None:
    if (size := request.object["spec"]["size"]) > 10:
        raise Invalid([FieldError.invalid("spec.size", size, "at most 10")])


def setup(manager: Manager) -> None:
    manager.add_controller(
        "widget", reconcile, kind=Widget, owns=[ConfigMap], ready_condition=True, plannable=True
    )
    manager.add_defaulter(Widget, default)
    manager.add_validator(Widget, validate)
