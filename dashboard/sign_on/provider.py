"""What the provider says of itself. It is asked afresh each time, so nothing has to restart."""

import logging
import threading
from typing import Any

import requests
from django.conf import settings

from dashboard.settings.oidc import Client, is_secure

logger = logging.getLogger(__name__)

_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")


class Refusal(Exception):
    """Why someone was not signed on. Anyone may read it, so it quotes no secret."""

    def __init__(self, sentence: str, status: int = 502) -> None:
        super().__init__(sentence)
        self.status = status


def faulty(problem: str) -> Refusal:
    return Refusal(f"The provider at PILOTHOUSE_OIDC_ISSUER {problem}.")


def unanswered(error: requests.RequestException) -> Refusal:
    """In our words: the error's own may hold a URL's query, or the body of an answer."""
    if isinstance(error, requests.JSONDecodeError):
        return faulty("did not answer in JSON")
    if error.response is not None:
        return faulty(f"answered with HTTP {error.response.status_code}")
    if isinstance(error, requests.exceptions.SSLError):
        return faulty("cannot be reached over TLS with a certificate that is trusted")
    if isinstance(error, requests.Timeout):
        return faulty("did not answer in time")
    return faulty("cannot be reached")


def discover(client: Client) -> dict[str, Any]:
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
        raise unanswered(error) from None
    except OSError:
        raise Refusal("OIDC_VERIFY_SSL, in PILOTHOUSE_SETTINGS, names no file.") from None
    if not isinstance(found, dict) or not all(found.get(name) for name in _ENDPOINTS):
        raise faulty("does not describe itself as OpenID Connect requires")
    if str(found.get("issuer")).rstrip("/") != client.issuer:
        raise faulty(f"calls itself {str(found.get('issuer'))[:200]!r}, and the two must match")
    if not all(is_secure(found[n]) for n in (*_ENDPOINTS, "userinfo_endpoint") if found.get(n)):
        raise faulty("has an endpoint that is not https")
    return found


def check_in_background(client: Client) -> None:
    """Log at the start what the first person to sign on would be told. Nothing waits for it."""

    def check() -> None:
        try:
            discover(client)
        except Refusal as refusal:
            logger.warning("%s", refusal)

    threading.Thread(target=check, name="sign-on check", daemon=True).start()
