"""A pool of clients for other clusters, each made from a kubeconfig Secret."""

import asyncio
from base64 import b64decode
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pilothouse import ApiError, Client, NotFound

from .api import NAMESPACE, Secret

TIMEOUT = 10  # Each use of another cluster may take this many seconds.


class Unavailable(Exception):
    """The other cluster cannot be used now. `reason` is for a status condition."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class ClientPool:
    def __init__(self) -> None:
        # Maps each Secret's name to its kubeconfig, and to the client that was made from it.
        self._clients: dict[str, tuple[str, Client]] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    @asynccontextmanager
    async def lifespan(self, client: Client) -> AsyncIterator[None]:
        """Close every client, after the controllers have stopped."""
        yield
        for secret_name in list(self._clients):
            await self._discard(secret_name)

    @asynccontextmanager
    async def connect(self, client: Client, secret_name: str) -> AsyncIterator[Client]:
        """Yield the client for a Secret. An error from that cluster raises `Unavailable`."""
        # The lock keeps a changed kubeconfig from closing a client that is in use.
        async with self._locks[secret_name]:
            remote = await self._current(client, secret_name)
            try:
                async with asyncio.timeout(TIMEOUT):
                    yield remote
            except TimeoutError:
                raise Unavailable("NoAnswer", f"No answer in {TIMEOUT} s") from None
            except ApiError as error:
                raise Unavailable("RequestFailed", str(error)) from None

    async def _current(self, client: Client, secret_name: str) -> Client:
        try:
            kubeconfig = (await client.get(Secret, secret_name, NAMESPACE))["data"]["kubeconfig"]
        except (NotFound, KeyError):
            await self._discard(secret_name)
            message = f"There is no Secret {NAMESPACE}/{secret_name} with the key kubeconfig"
            raise Unavailable("NoKubeconfig", message) from None

        # Compare the content, since a new finalizer also changes the Secret's version.
        if secret_name not in self._clients or self._clients[secret_name][0] != kubeconfig:
            await self._discard(secret_name)
            try:
                remote = Client.from_kubeconfig(b64decode(kubeconfig))
            except ValueError as error:
                raise Unavailable("BadKubeconfig", str(error)) from None
            self._clients[secret_name] = kubeconfig, remote
        return self._clients[secret_name][1]

    async def _discard(self, secret_name: str) -> None:
        if secret_name in self._clients:
            _, remote = self._clients.pop(secret_name)
            await remote.close()
