"""A kubeconfig's user, turned into a header and a TLS context, and renewed when it expires."""

import asyncio
import base64
import ssl
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from pilothouse.kube.config import ClusterConfig, kubeconfig_of
from pilothouse.kube.errors import ClusterUnreachable
from pilothouse.kube.kind import Object
from pilothouse.kube.plugins import run_plugin

_REREAD_EVERY = 60  # the kubelet rotates a pod's token, and cert-manager a certificate, on disk
_CREDENTIAL_KEYS = ("token", "username", "client-certificate", "client-certificate-data")
_PEM_KEYS = ("certificate-authority", "client-certificate", "client-key")


@dataclass(frozen=True)
class Credentials:
    authorization: str | None
    tls: ssl.SSLContext
    pems: dict[str, bytes]
    expires_at: float


class CredentialSource:
    def __init__(self, config: ClusterConfig) -> None:
        self._config = config
        self._current: Credentials | None = None
        self._lock = asyncio.Lock()

    async def get(self, *, refused: Credentials | None = None) -> Credentials:
        """Unexpired credentials, other than `refused`. Concurrent callers share one renewal."""
        return self._good(refused) or await self._renew(refused)

    def _good(self, refused: Credentials | None) -> Credentials | None:
        current = self._current
        is_good = current and current is not refused and current.expires_at > time.time()
        return current if is_good else None

    async def _renew(self, refused: Credentials | None) -> Credentials:
        async with self._lock:
            try:
                self._current = self._good(refused) or await self._load()
            except Exception as error:
                cause = str(error) or type(error).__name__
                raise ClusterUnreachable(
                    f"No credentials for {self._config.server}: {cause}"
                ) from None
            return self._current

    async def _load(self) -> Credentials:
        cluster, user = dict(self._config.cluster), dict(self._config.user)
        expires_at = time.time() + _REREAD_EVERY
        if file := user.pop("tokenFile", None):
            user["token"] = _read_token(file, user.get("token"))
        # As in kubectl, a plugin runs only for a user who has no other credentials.
        if (plugin := user.pop("exec", None)) and user.keys().isdisjoint(_CREDENTIAL_KEYS):
            granted, expires_at = await run_plugin(plugin, cluster)
            user |= granted

        pems = _pems_in(cluster) | _pems_in(user)
        # Connections are pooled by TLS context, so an unchanged one is kept.
        if self._current and self._current.pems == pems:
            tls = self._current.tls
        else:
            tls = _tls_context(pems, verifies=not cluster.get("insecure-skip-tls-verify"))
        return Credentials(await _authorization(user), tls, pems, expires_at)


async def _authorization(user: Object) -> str | None:
    if "auth-provider" not in user and (user.get("token") or "username" not in user):
        return f"Bearer {user['token'].strip()}" if user.get("token") else None
    # Not at the top: the official client and its pydantic take a second and 50 MiB to import.
    from kubernetes.aio.client import Configuration
    from kubernetes.aio.config.kube_config import KubeConfigLoader

    configuration = Configuration()
    await KubeConfigLoader(kubeconfig_of("only", {}, user)).load_and_set(configuration)
    token: str | None = configuration.api_key.get("BearerToken")
    return token and token.strip()


def _tls_context(pems: dict[str, bytes], *, verifies: bool) -> ssl.SSLContext:
    with tempfile.TemporaryDirectory(prefix="pilothouse-") as folder:
        files = {key: Path(folder, key) for key in pems}
        for key, file in files.items():
            file.write_bytes(pems[key])
        tls = ssl.create_default_context(cafile=files.get("certificate-authority"))
        if certificate := files.get("client-certificate"):
            tls.load_cert_chain(certificate, files.get("client-key"))
    # Python 3.13 turns this on, and the CAs of older clusters fail it.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # the CA may be an intermediate
    if not verifies:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    return tls


def _read_token(file: str, inline: str | None) -> str:
    """As in kubectl, the file wins, and a token beside it serves while it is missing or empty."""
    path = Path(file)
    if token := (path.read_text().strip() if path.exists() else "") or inline:
        return token
    raise OSError(f"the tokenFile {file} is missing or empty")


def _pems_in(section: Object) -> dict[str, bytes]:
    """They are taken out, or the official loader would leave copies in temporary files."""
    pems = {}
    for key in _PEM_KEYS:
        inline, file = section.pop(f"{key}-data", None), section.pop(key, None)
        if inline or file:
            pems[key] = base64.b64decode(inline) if inline else Path(file).read_bytes()
    return pems
