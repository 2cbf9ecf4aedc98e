"""The defaulter makes a load balancer own a new endpoint. The validator checks the endpoint."""

import logging
from ipaddress import ip_address

from pilothouse import (
    AdmissionRequest,
    AlreadyOwned,
    Client,
    Denied,
    FieldError,
    Invalid,
    NotFound,
    Object,
    set_controller_reference,
)

from .api import BALANCER_LABEL, FINALIZER, LoadBalancer, RemoteEndpoint, balancer_name

log = logging.getLogger(__name__)


async def default(request: AdmissionRequest, client: Client) -> None:
    finalizers = request.object["metadata"].setdefault("finalizers", [])
    if FINALIZER not in finalizers:
        finalizers.append(FINALIZER)
    try:
        set_controller_reference(await get_balancer(request, client), request.object)
    except NotFound as error:
        log.info("%s gets no owner: %s", request.name, error)  # The validator will refuse it.
    except AlreadyOwned as error:
        raise Denied(str(error)) from None


async def validate(request: AdmissionRequest, client: Client) -> None:
    spec = request.object["spec"]
    require_ip_address("spec.address", spec["address"])
    if node_address := spec.get("node-address"):
        require_ip_address("spec.node-address", node_address)

    balancer = await get_balancer(request, client)  # A NotFound refuses the request with a 404.
    clusters = balancer.get("spec", {}).get("upstream-clusters", [])
    if spec["cluster"] not in clusters:
        raise Invalid([FieldError.not_supported("spec.cluster", spec["cluster"], clusters)])

    siblings = {BALANCER_LABEL: balancer["metadata"]["name"]}
    for other in await client.list(RemoteEndpoint, request.namespace, labels=siblings):
        name = other["metadata"]["name"]
        # The API server refuses a duplicate name itself, with the usual AlreadyExists.
        if name != request.name and without_blanks(other["spec"]) == without_blanks(spec):
            raise Denied(f"The endpoint {name} already has this spec")


async def get_balancer(request: AdmissionRequest, client: Client) -> Object:
    if not (name := balancer_name(request.object)):
        raise NotFound(f"The label {BALANCER_LABEL} must name a LoadBalancer")
    return await client.get(LoadBalancer, name, request.namespace)


def require_ip_address(field: str, text: str) -> None:
    try:
        ip_address(text)
    except ValueError:
        raise Invalid([FieldError.invalid(field, text, "not an IP address")]) from None
    if "%" in text:  # Python accepts a zone, which means nothing on another host.
        raise Invalid([FieldError.invalid(field, text, "an IP address has no zone")])


def without_blanks(spec: Object) -> Object:
    return {field: value for field, value in spec.items() if value != ""}
