"""Gets the bearer token for a metrics page from a file, or a short-lived one from the cluster."""

import time
from pathlib import Path

from pilothouse.kube.api import Api
from pilothouse.kube.errors import ApiError
from pilothouse.observe.page import Unreadable
from pilothouse.observe.targets import ScrapeTarget

LIFETIME = 600  # In seconds. The API server issues no token with a shorter life.
_RENEW_AFTER = 60  # This is short, because a token stops working when its account is recreated.


class TokenSource:
    def __init__(self, target: ScrapeTarget, api: Api) -> None:
        self._target, self._api = target, api
        self._token, self._renew_at = "", float("-inf")

    async def get(self) -> str | None:
        target = self._target
        if not target.is_private:
            return None
        if target.account:
            if time.monotonic() >= self._renew_at:
                self._token = await self._request(target.account)
                self._renew_at = time.monotonic() + _RENEW_AFTER
            return self._token
        return _read(target.token_file) if target.token_file else None

    async def _request(self, account: str) -> str:
        namespace = self._api.config.namespace
        try:
            _, answer = await self._api.transport.request(
                "POST",
                f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token",
                {"spec": {"expirationSeconds": LIFETIME}},
                timeout=self._target.timeout,
            )
        except ApiError as error:
            raise Unreadable(
                f"The cluster gives no token for the ServiceAccount {namespace}/{account}, which "
                f"`pilothouse manifests --scrape-kubebuilder` sets up: {error}"
            ) from None
        return str(answer["status"]["token"])


def _read(file: Path) -> str:
    """Read the token. This is done for each scrape, since the kubelet rotates a pod's token."""
    try:
        token = file.read_text(encoding="utf-8-sig").strip()
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise Unreadable(f"{file} cannot be read: {str(cause).lower()}.") from None
    if not (token.isascii() and token.isprintable() and len(token.split()) == 1):
        raise Unreadable(f"{file} must hold one token, on one line.")
    return token
