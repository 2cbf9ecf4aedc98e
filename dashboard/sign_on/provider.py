"""OpenID Connect discovery, and the errors of a failed sign-on.

The provider's configuration is fetched for each sign-on, so a change to it needs no restart.
"""

import logging
import threading
from typing import Any

import requests
from django.conf import settings

from dashboard.settings.oidc import Client, is_secure

logger = logging.getLogger(__name__)

_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")


class SignOnError(Exception):
    """A sign-on failed. Anonymous visitors see the message, so it must quote no secret."""

    def __init__(self, message: str, status: int = 502) -> None:
        super().__init__(message)
        self.status = status


def provider_error(problem: str) -> SignOnError:
    return SignOnError(f"The provider at PILOTHOUSE_OIDC_ISSUER {problem}.")


def request_error(error: requests.RequestException) -> SignOnError:
    """Describe a failed request without the error's own text, which may hold a query or a body."""
    if isinstance(error, requests.JSONDecodeError):
        return provider_error("did not answer in JSON")
    if error.response is not None:
        return provider_error(f"answered with HTTP {error.response.status_code}")
    if isinstance(error, requests.exceptions.SSLError):
        return provider_error("cannot be reached over TLS with a certificate that is trusted")
    if isinstance(error, requests.Timeout):
        return provider_error("did not answer in time")
    return provider_error("cannot be reached")


def discover(client: Client) -> dict[str, Any]:
    """Fetch and check the provider's openid-configuration document."""
    try:
        response = requests.get(
            f"{client.issuer}/.well-known/openid-configuration",
            timeout=settings.OIDC_TIMEOUT,
            verify=settings.OIDC_VERIFY_SSL,
            allow_redirects=False,
        )
        if response.status_code != 200:
            raise requests.HTTPError(response=response)
        found = response.json()
    except requests.RequestException as error:
        raise request_error(error) from None
    except OSError:
        raise SignOnError("OIDC_VERIFY_SSL, in PILOTHOUSE_SETTINGS, names no file.") from None
    if not isinstance(found, dict) or not all(found.get(name) for name in _ENDPOINTS):
        raise provider_error("does not describe itself as OpenID Connect requires")
    if str(found.get("issuer")).rstrip("/") != client.issuer:
        raise provider_error(
            f"calls itself {str(found.get('issuer'))[:200]!r}, and the two must match"
        )
    if not all(is_secure(found[n]) for n in (*_ENDPOINTS, "userinfo_endpoint") if found.get(n)):
        raise provider_error("has an endpoint that is not https")
    return found


def check_in_background(client: Client) -> None:
    """Try discovery on a background thread, and log a warning if it fails."""

    def check() -> None:
        try:
            discover(client)
        except SignOnError as refusal:
            logger.warning("%s", refusal)

    threading.Thread(target=check, name="sign-on check", daemon=True).start()
