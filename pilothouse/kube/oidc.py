"""Refreshes the tokens of a kubeconfig's `oidc` auth provider, and saves them as kubectl does.

The official client is not used for this, because it does not verify the issuer's certificate and it
requires a client secret.
"""

import asyncio
import base64
import json
import logging
import sys
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import quote_plus

import aiohttp

from pilothouse.inputs.yaml_files import BadYaml
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.kind import Object
from pilothouse.kube.network import network_cause
from pilothouse.kube.proxies import proxy_from_environment
from pilothouse.kube.saved_user import SavedUser
from pilothouse.kube.tls import take_pems, tls_context

log = logging.getLogger("pilothouse")

_EXPIRY_MARGIN = 10
_TIMEOUT = 30
_IDENTITY = ("idp-issuer-url", "client-id")
_PLUGIN_VERSION = "client.authentication.k8s.io/v1beta1"


def oidc_settings(user: Object) -> Object | None:
    provider = user.get("auth-provider")
    if isinstance(provider, dict) and provider.get("name") == "oidc":
        return provider.get("config") or {}
    return None


class OidcLogin:
    def __init__(self, settings: Object, saved: SavedUser | None) -> None:
        self._settings = self._last_read = settings
        self._saved = saved

    async def token(self) -> tuple[str, float]:
        """Return an ID token and its renewal time. Blocks while another process is refreshing."""
        with self._saved.exclusive() if self._saved else nullcontext():
            self._adopt_saved_tokens()
            if _renew_at(self._settings.get("id-token")) <= time.time():
                tokens = await _refresh(self._settings)
                self._settings = self._settings | tokens
                self._save(tokens)
                if "id-token" not in tokens:
                    raise OSError("the oidc issuer gave no ID token. Sign in with the scope openid")
        return self._settings["id-token"], _renew_at(self._settings["id-token"])

    def _adopt_saved_tokens(self) -> None:
        """Adopt the tokens that kubectl or a new sign-in has saved since the last read."""
        if (current := self._read()) and current != self._last_read:
            self._settings = self._last_read = current

    def _read(self) -> Object | None:
        """Read the saved settings. Return None if they now name another issuer or client."""
        current = self._saved.read_provider() if self._saved else {}
        is_same = all(current.get(key) == self._settings.get(key) for key in _IDENTITY)
        return current if is_same else None

    def _save(self, tokens: dict[str, str]) -> None:
        if not self._saved or not self._read():
            return
        try:
            self._saved.update_provider(tokens)
        except (OSError, BadYaml) as error:
            log.warning(
                "Cannot save the refreshed oidc tokens, so kubectl may need a new sign-in: %s",
                error,
            )


def _renew_at(token: object) -> float:
    """Return when to renew a token, or 0 if it is unreadable. The API server verifies it."""
    import jwt  # Imported here because it loads cryptography, which takes 10 MiB.

    try:
        claims = jwt.decode(str(token), options={"verify_signature": False})
        return float(claims["exp"]) - _EXPIRY_MARGIN
    except (jwt.InvalidTokenError, LookupError, TypeError, ValueError):
        return 0


async def _refresh(settings: Object) -> dict[str, str]:
    if missing := [key for key in (*_IDENTITY, "refresh-token") if not settings.get(key)]:
        raise OSError(f"the oidc auth provider has no valid id-token, and no {missing[0]}")
    pems = take_pems({key.removeprefix("idp-"): value for key, value in settings.items()})
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=tls_context(pems, verifies=True)),
        timeout=aiohttp.ClientTimeout(total=_TIMEOUT),
    ) as session:
        url = f"{settings['idp-issuer-url'].rstrip('/')}/.well-known/openid-configuration"
        status, metadata = await _call(session, "GET", url)
        if not (endpoint := metadata.get("token_endpoint")):
            raise OSError(f"{url} answered {status}, with no token_endpoint")
        for request in _token_requests(settings):
            status, answer = await _call(
                session, "POST", endpoint, allow_redirects=False, **request
            )
            if status == 200:
                keys = ("id_token", "refresh_token")
                return {key.replace("_", "-"): answer[key] for key in keys if answer.get(key)}
    # The answer's `error_description` is left out, as it may quote the token.
    reason = f"{status} {answer.get('error', '')}".strip()
    raise OSError(f"the oidc issuer refused the refresh-token ({reason}). Sign in again")


def _token_requests(settings: Object) -> list[Object]:
    """Return two token requests to try: issuers want the client secret in a header or the form."""
    grant = {"grant_type": "refresh_token", "refresh_token": settings["refresh-token"]}
    client, secret = str(settings["client-id"]), str(settings.get("client-secret") or "")
    basic = base64.b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()
    return [
        {"data": grant, "headers": {"Authorization": f"Basic {basic}"}},
        {"data": grant | {"client_id": client} | ({"client_secret": secret} if secret else {})},
    ]


async def _call(
    session: aiohttp.ClientSession, method: str, url: str, **options: Any
) -> tuple[int, Object]:
    proxy = proxy_from_environment(url)
    try:
        async with session.request(method, url, proxy=proxy, **options) as response:
            return response.status, dict(json.loads(await response.read()))
    except (aiohttp.ClientError, OSError) as error:
        raise OSError(f"cannot reach the oidc issuer: {network_cause(error)}") from None
    except (TypeError, ValueError):
        raise OSError(f"{url} did not answer with a JSON object") from None


def user_for_copy(config: ClusterConfig) -> Object:
    """Return the user entry for a copy of the kubeconfig that other client libraries read.

    Those libraries would use up the OIDC refresh token, and save the new one only in the copy. So
    the copy gets an exec plugin, which refreshes the user's own file.
    """
    if oidc_settings(config.user) is None or not (saved := config.saved_user):
        return config.user
    root = str(Path(__file__).parents[2])
    code = f"import sys; sys.path.append({root!r}); import {__name__} as oidc; oidc.plugin_main()"
    plugin = {
        "apiVersion": _PLUGIN_VERSION,
        "command": sys.executable,
        "args": ["-P", "-c", code, str(saved.file), saved.name],
    }
    return {k: v for k, v in config.user.items() if k != "auth-provider"} | {"exec": plugin}


def plugin_main() -> None:
    """Run as the exec plugin that `user_for_copy` configures."""
    saved = SavedUser(Path(sys.argv[1]), sys.argv[2])
    try:
        token, _ = asyncio.run(OidcLogin(saved.read_provider(), saved).token())
    except OSError as error:
        sys.exit(str(error))
    # No expiry is given, or the official client would rerun this for every request of the token's
    # last 5 minutes.
    answer = {"apiVersion": _PLUGIN_VERSION, "kind": "ExecCredential", "status": {"token": token}}
    json.dump(answer, sys.stdout)
