"""A kubeconfig's user, turned into a header and a TLS context, and renewed when it expires."""

import asyncio
import base64
import math
import ssl
import tempfile
import time
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from kubernetes.aio.client import Configuration
from kubernetes.aio.client.rest import RESTClientObject
from kubernetes.aio.config.exec_provider import ExecProvider
from kubernetes.aio.config.kube_config import ConfigNode, KubeConfigLoader

from pilothouse.kube.config import ClusterConfig, kubeconfig_of
from pilothouse.kube.errors import ClusterUnreachable
from pilothouse.kube.kind import Object

_REREAD_EVERY = 60  # the kubelet rotates a pod's token, and cert-manager a certificate, on disk
_EXPIRY_MARGIN = 10
_PLUGIN_TIMEOUT = 60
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
        if plugin := user.pop("exec", None):
            granted, expires_at = await _run_plugin(plugin)
            user |= granted

        # The official loader would leave inline keys in temporary files until the process exits.
        pems: dict[str, bytes] = {}
        with tempfile.TemporaryDirectory(prefix="pilothouse-") as folder:
            for section in (cluster, user):
                pems |= _move_to_files(section, Path(folder))
            configuration = Configuration()
            await KubeConfigLoader(kubeconfig_of("only", cluster, user)).load_and_set(configuration)
            # Connections are pooled by TLS context, so an unchanged one is kept.
            if self._current and self._current.pems == pems:
                tls = self._current.tls
            else:
                tls = RESTClientObject(configuration).ssl_context
                # Python 3.13 turns this on, and the CAs of older clusters fail it.
                tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        token = configuration.api_key.get("BearerToken")
        return Credentials(token and token.strip(), tls, pems, expires_at)


async def _run_plugin(plugin: Object) -> tuple[Object, float]:
    """Run an exec plugin. The official loader would hide its failure and connect anonymously."""
    try:
        async with asyncio.timeout(_PLUGIN_TIMEOUT):
            status = await ExecProvider(ConfigNode("exec", dict(plugin))).run()
    except FileNotFoundError:
        hint = plugin.get("installHint") or ""
        raise OSError(f"the plugin {plugin['command']} is not installed. {hint}".strip()) from None
    except TimeoutError:
        raise OSError(f"{plugin['command']} gave no answer in {_PLUGIN_TIMEOUT} s") from None

    granted = {"token": status["token"]} if status.get("token") else {}
    if status.get("clientCertificateData"):
        granted["client-certificate-data"] = _base64(status["clientCertificateData"])
        granted["client-key-data"] = _base64(status["clientKeyData"])
    if not granted:
        raise OSError(f"{plugin['command']} gave neither a token nor a certificate")
    if not (expiry := status.get("expirationTimestamp")):
        return granted, math.inf  # until the server refuses it
    expires_at = datetime.fromisoformat(expiry).timestamp()
    return granted, expires_at - min(_EXPIRY_MARGIN, (expires_at - time.time()) / 2)


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()


def _move_to_files(section: Object, folder: Path) -> dict[str, bytes]:
    pems = {}
    for key in _PEM_KEYS:
        if inline := section.pop(f"{key}-data", None):
            pems[key] = base64.b64decode(inline)
        elif key in section:
            pems[key] = Path(section[key]).read_bytes()
        else:
            continue
        (folder / key).write_bytes(pems[key])
        section[key] = str(folder / key)
    return pems
