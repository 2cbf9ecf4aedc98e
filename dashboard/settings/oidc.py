"""Parses the PILOTHOUSE_OIDC_* variables, without contacting the provider."""

from collections.abc import Callable
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from django.core.exceptions import ImproperlyConfigured

_NAMES = ("OIDC_ISSUER", "OIDC_CLIENT_ID", "OIDC_CLIENT_SECRET", "OIDC_GROUPS")


@dataclass(frozen=True)
class Client:
    issuer: str  # The issuer's URL, with no trailing slash.
    id: str
    secret: str = field(repr=False)
    groups: tuple[tuple[str, str], ...]  # Pairs of a provider's group and a Django group.


def client(variable: Callable[[str], str]) -> Client | None:
    """Return the configured client, or None if none of the variables is set."""
    values = {f"PILOTHOUSE_{name}": variable(name) for name in _NAMES}
    if not any(values.values()):
        return None
    if missing := [name for name, value in values.items() if not value]:
        raise ImproperlyConfigured(f"Single sign-on also needs {' and '.join(missing)}.")
    issuer, client_id, secret, groups = values.values()
    if not is_secure(issuer) or {*"?#@"} & {*issuer}:
        raise ImproperlyConfigured(
            "PILOTHOUSE_OIDC_ISSUER must be an https URL with no query or password, "
            "such as https://login.example.com/realms/ops."
        )
    return Client(issuer.rstrip("/"), client_id, secret, _group_map(groups))


def is_secure(text: object) -> bool:
    """Return whether a secret may be sent to the URL. It must use https or a loopback address."""
    try:
        url = urlsplit(str(text))
        if not url.hostname or url.port == 0 or url.scheme not in ("http", "https"):
            return False
        is_encrypted = url.scheme == "https"
        return is_encrypted or url.hostname == "localhost" or ip_address(url.hostname).is_loopback
    except ValueError:
        return False


def _group_map(text: str) -> tuple[tuple[str, str], ...]:
    pairs = []
    for number, entry in enumerate(text.removesuffix(",").split(","), 1):
        theirs, _, ours = map(str.strip, entry.rpartition("="))
        if not (theirs and ours):
            raise ImproperlyConfigured(
                "PILOTHOUSE_OIDC_GROUPS must look like sre=operator,dev=viewer, "
                f"but its entry {number} is not two groups with = between them."
            )
        pairs.append((theirs, ours))
    return tuple(pairs)
