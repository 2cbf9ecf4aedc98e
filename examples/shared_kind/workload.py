"""Runs each MyKind's image."""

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

Deployment = Kind("apps/v1", "Deployment")

MAX_REPLICAS = 20


async def reconcile(request: Request, client: Client) -> None:
    app = await client.get(MyKind, request.name, request.namespace)
    labels = {"app.kubernetes.io/name": request.name}
    pod = {"containers": [{"name": "app", "image": app["spec"]["image"]}]}
    spec = {
        "replicas": app["spec"]["replicas"],
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
    }
    await client.apply(Deployment.new(request.name, request.namespace, spec=spec), owner=app)
    await client.set_condition(app, "Deployed", True, "Applied")


async def limit_replicas(request: AdmissionRequest, client: Client) -> None:
    if not 0 <= (replicas := request.object["spec"]["replicas"]) <= MAX_REPLICAS:
        raise Invalid([FieldError.invalid("spec.replicas", replicas, f"from 0 to {MAX_REPLICAS}")])


def setup(manager: Manager) -> None:
    manager.add_controller(
        "mykind-workload",
        reconcile,
        kind=MyKind,
        owns=[Deployment],
        when=generation_changed,
        plannable=True,
    )
    manager.add_defaulter(MyKind, default)
    manager.add_validator(MyKind, limit_replicas)
