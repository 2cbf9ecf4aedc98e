"""Generates webhook configurations, and the cert-manager objects for their certificates."""

import re
from collections.abc import Sequence
from functools import partial

from pilothouse.deployment.installation import Installation
from pilothouse.inputs.errors import StartupError
from pilothouse.kube.kind import Kind, Object
from pilothouse.registry.conversions import CONVERT_PATH
from pilothouse.registry.crds import with_conversion
from pilothouse.webhook.configurations import configurations

_ISSUER = Kind("cert-manager.io/v1", "Issuer")
_CERTIFICATE = Kind("cert-manager.io/v1", "Certificate")

_SEGMENT = re.compile(r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?")


def admission(install: Installation) -> list[Object]:
    service, namespace = install.webhook_service, install.namespace
    client_config = partial(_client_config, install)
    paths = install.manager.registry.webhook_paths()
    exempt = [namespace, *install.exempt_namespaces]
    found = configurations(install.name, paths, client_config, exempt)
    for configuration in found:
        configuration["metadata"]["annotations"] = _ca_injection(install)
        if install.only_namespaces:
            _limit_to_namespaces(configuration, install.only_namespaces)
    return [*_certificates(service, f"{service}-ca", namespace), *found]


def with_conversion_webhook(crd: Object, install: Installation) -> Object:
    metadata = {**crd["metadata"], "annotations": _ca_injection(install)}
    return with_conversion(crd, _client_config(install, CONVERT_PATH)) | {"metadata": metadata}


def _client_config(install: Installation, address: str) -> Object:
    service = {"name": install.webhook_service, "namespace": install.namespace}
    return {"service": {**service, "path": _path(address)}}


def _ca_injection(install: Installation) -> dict[str, str]:
    """Return the annotation that makes cert-manager keep the object's `caBundle` current."""
    authority = f"{install.namespace}/{install.webhook_service}-ca"
    return {"cert-manager.io/inject-ca-from": authority}


def _certificates(service: str, authority: str, namespace: str) -> list[Object]:
    """Return the objects for a private CA, and for the server certificate that it signs.

    A self-signed server certificate would break at each renewal. The API server would at once trust
    only the new certificate, while the pods serve the old one until the kubelet updates their
    volume.
    """
    self_signed = f"{service}-self-signed"
    root = {
        "isCA": True,
        "commonName": authority,
        "duration": f"{10 * 365 * 24}h",
        # With the same key, the renewed CA still verifies what the old CA signed.
        "privateKey": {"rotationPolicy": "Never"},
        "issuerRef": {"kind": "Issuer", "name": self_signed},
        "secretName": authority,
    }
    leaf = {
        "dnsNames": [f"{service}.{namespace}.svc"],
        "privateKey": {"rotationPolicy": "Always"},
        "issuerRef": {"kind": "Issuer", "name": authority},
        "secretName": service,
    }
    return [
        _ISSUER.new(self_signed, namespace, spec={"selfSigned": {}}),
        _CERTIFICATE.new(authority, namespace, spec=root),
        _ISSUER.new(authority, namespace, spec={"ca": {"secretName": authority}}),
        _CERTIFICATE.new(service, namespace, spec=leaf),
    ]


def _limit_to_namespaces(configuration: Object, namespaces: Sequence[str]) -> None:
    """Limit the webhooks to the watched namespaces, since handlers may read only those."""
    watched = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": list(namespaces)}
    for entry in configuration["webhooks"]:
        entry["namespaceSelector"].setdefault("matchExpressions", []).append(watched)


def _path(address: str) -> str:
    if address != "/" and not all(map(_SEGMENT.fullmatch, address.split("/")[1:])):
        raise StartupError(
            f"Kubernetes cannot call {address} through a Service. "
            "Use only lower-case letters, digits and '-' in the webhook's path."
        )
    return address
