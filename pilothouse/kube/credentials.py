"""Turns a kubeconfig's user into an Authorization header and a TLS context, and renews them."""

import asyncio
import ssl
import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn
from weakref import WeakValueDictionary

from pilothouse.kube.config import ClusterConfig, kubeconfig_of
from pilothouse.kube.errors import ClusterUnreachable
from pilothouse.kube.kind import Object
from pilothouse.kube.oidc import OidcLogin, oidc_settings
from pilothouse.kube.plugins import run_plugin
from pilothouse.kube.tls import take_pems, tls_context

_REREAD_EVERY = 60  # Seconds. The kubelet and cert-manager rotate credential files.
_CREDENTIAL_KEYS = ("token", "username", "client-certificate", "client-certificate-data")

# Keyed by the id of the config. Each source keeps its config alive, so the id is not reused.
_sources: "WeakValueDictionary[int, CredentialSource]" = WeakValueDictionary()


@dataclass(frozen=True)
class Credentials:
    authorization: str | None
    tls: ssl.SSLContext
    pems: dict[str, bytes]
    expires_at: float


class CredentialSource:
    """Provides current credentials to any thread and event loop."""

    def __init__(self, config: ClusterConfig) -> None:
        self._config = config
        self._current: Credentials | None = None
        self._renewal: Future[Credentials] | None = None
        self._lock = threading.Lock()
        settings = oidc_settings(config.user)
        self._oidc = None if settings is None else OidcLogin(settings, config.saved_user)

    @classmethod
    def of(cls, config: ClusterConfig) -> "CredentialSource":
        """Return the source that all connections with this config share, so users sign in once."""
        return _sources.setdefault(id(config), cls(config))

    async def get(self, *, refused: Credentials | None = None) -> Credentials:
        """Return unexpired credentials other than `refused`. Concurrent callers share a renewal."""
        with self._lock:
            current = self._current
            if current and current is not refused and current.expires_at > time.time():
                return current
            if self._renewal is None or self._renewal.done():
                self._renewal = self._start_renewal()
            renewal = self._renewal
        try:
            return await asyncio.wrap_future(renewal)
        except Exception as error:
            cause = str(error) or type(error).__name__
            raise ClusterUnreachable(f"No credentials for {self._config.server}: {cause}") from None

    def _start_renewal(self) -> Future[Credentials]:
        """Renew on a new thread, so that a cancelled caller interrupts no prompt or refresh."""
        renewal: Future[Credentials] = Future()
        renewal.set_running_or_notify_cancel()

        def renew() -> None:
            try:
                self._current = asyncio.run(self._load())
                renewal.set_result(self._current)
            except Exception as error:
                renewal.set_exception(error)

        threading.Thread(target=renew, name="pilothouse-credentials", daemon=True).start()
        return renewal

    async def _load(self) -> Credentials:
        cluster, user = dict(self._config.cluster), dict(self._config.user)
        expires_at = time.time() + _REREAD_EVERY
        if file := user.pop("tokenFile", None):
            user["token"] = _read_token(file, user.get("token"))
        if self._oidc and not user.get("token"):
            user["token"], renew_at = await self._oidc.token()
            expires_at = min(expires_at, renew_at)
        # As in kubectl, a plugin runs only for a user who has no other credentials.
        if (plugin := user.pop("exec", None)) and user.keys().isdisjoint(_CREDENTIAL_KEYS):
            granted, expires_at = await run_plugin(plugin, cluster)
            user |= granted

        pems = take_pems(cluster) | take_pems(user)
        # aiohttp pools connections by TLS context, so reuse the context if nothing changed.
        if self._current and self._current.pems == pems:
            tls = self._current.tls
        else:
            tls = tls_context(pems, verifies=not cluster.get("insecure-skip-tls-verify"))
        return Credentials(_authorization(user), tls, pems, expires_at)


def _authorization(user: Object) -> str | None:
    if user.get("token"):
        return f"Bearer {user['token'].strip()}"
    if user.keys().isdisjoint(("auth-provider", "username")):
        return None
    # Imported here, because the official client takes a second and 50 MiB to load.
    from kubernetes.client import Configuration
    from kubernetes.config.kube_config import KubeConfigLoader

    provider = (user.get("auth-provider") or {}).get("config") or {}
    loader = KubeConfigLoader(
        kubeconfig_of("only", {}, user),
        get_google_credentials=None if "cmd-path" in provider else _refuse_google_credentials,
    )
    configuration = Configuration()
    loader.load_and_set(configuration)
    return next((header.strip() for header in configuration.api_key.values()), None)


def _refuse_google_credentials() -> NoReturn:
    """Keep the official client from signing in as whatever Google account this machine has."""
    raise OSError("the gcp auth provider has no cmd-path. Use gke-gcloud-auth-plugin instead")


def _read_token(file: str, inline: str | None) -> str:
    """Read the token file. As in kubectl, the inline token is used if it is missing or empty."""
    path = Path(file)
    if token := (path.read_text("utf-8-sig").strip() if path.exists() else "") or inline:
        return token
    raise OSError(f"the tokenFile {file} is missing or empty")
