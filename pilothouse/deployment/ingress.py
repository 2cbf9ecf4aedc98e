"""Generates the Ingress in front of the dashboard."""

import re

from pilothouse.deployment.installation import Installation
from pilothouse.inputs.errors import StartupError
from pilothouse.kube.kind import DNS_LABEL, Kind, Object

_INGRESS = Kind("networking.k8s.io/v1", "Ingress")


def ingress(install: Installation, host: str) -> Object:
    """Return an Ingress of the default class. It always has TLS, since users sign in through it."""
    backend = {"service": {"name": install.web_service, "port": {"name": "web"}}}
    paths = [{"path": "/", "pathType": "Prefix", "backend": backend}]
    spec = {
        "tls": [{"hosts": [host], "secretName": install.ingress_secret}],
        "rules": [{"host": host, "http": {"paths": paths}}],
    }
    return _INGRESS.new(
        install.web_service, install.namespace, labels=install.labels("web"), spec=spec
    )


def check_host(host: str) -> None:
    """Validate `--ingress`. The error does not quote it, because a URL may hold a password."""
    if re.fullmatch(r"[\d.]+|\[?[\da-f]*:[\da-f]*:[\da-f:.]*]?", host):
        cause = "an Ingress cannot match an IP address"
    elif "*" in host:
        cause = "sign-in links need one name, not a wildcard"
    elif ":" in host or "/" in host:
        cause = "leave out the scheme, port and path"
    elif len(host) > 253 or not all(map(DNS_LABEL.fullmatch, host.split("."))):
        cause = "up to 253 characters, with 1 to 63 lower-case letters, digits and '-' between dots"
    else:
        return
    raise StartupError(f"--ingress takes a host name like pilothouse.example.com: {cause}.")
