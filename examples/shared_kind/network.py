"""Puts a Service in front of each MyKind."""

from pilothouse import (
    AdmissionRequest,
    Client,
    FieldError,
    Invalid,
    Kind,
    Manager,
    Request,
    generation_changed,
)

from .api import MyKind, default

Service = Kind("v1", "Service")


async def reconcile(request: Request, client: Client) -> None:
    app = await client.get(MyKind, request.name, request.namespace)
    spec = {
        "selector": {"app.kubernetes.io/name": request.name},
        "ports": [{"name": "http", "port": app["spec"]["port"]}],
    }
    await client.apply(Service.new(request.name, request.namespace, spec=spec), owner=app)
    await client.set_condition(app, "Exposed", True, "Applied")


async def forbid_system_ports(request: AdmissionRequest, client: Client) -> None:
    if not 1024 <= (port := request.object["spec"]["port"]) <= 65535:
        raise Invalid([FieldError.invalid("spec.port", port, "from 1024 to 65535")])


def setup(manager: Manager) -> None:
    manager.add_controller(
        "mykind-network",
        reconcile,
        kind=MyKind,
        owns=[Service],
        when=generation_changed,
        plannable=True,
    )
    manager.add_defaulter(MyKind, default)
    manager.add_validator(MyKind, forbid_system_ports)
