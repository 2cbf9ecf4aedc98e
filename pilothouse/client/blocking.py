"""Defines `BlockingClient`, which runs `Client`'s methods on an event loop in another thread."""

import asyncio
import functools
import threading
from collections.abc import Callable, Coroutine, Mapping
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

from pilothouse.client.client import Client
from pilothouse.client.connection import Caller, Connection
from pilothouse.client.forms import BlockingWrite, Write
from pilothouse.kube.config import ClusterConfig
from pilothouse.kube.errors import ClientRevoked
from pilothouse.kube.kind import Kind, ObjectT

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[Client, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate["BlockingClient", P], T]:
    @functools.wraps(method)
    def call(self: "BlockingClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run_with(self, lambda client: method(client, *args, **kwargs))

    return call


def _blocking_write(method: Write[P]) -> BlockingWrite[P]:
    return cast(BlockingWrite[P], _blocking(cast(Any, method)))


class BlockingClient:
    """Has the methods of `Client`, for handlers that are not `async`."""

    def __init__(
        self,
        client: Client,
        loop: asyncio.AbstractEventLoop,
        thread: threading.Thread | None = None,
    ) -> None:
        self._client = client
        self._loop = loop
        self._thread = thread  # This is set only if the client owns its event loop.

    @staticmethod
    def from_kubeconfig(
        config: str | bytes | Mapping[str, Any], *, trusted: bool = False
    ) -> "BlockingClient":
        """Make a client for another cluster. See `Client.from_kubeconfig`."""
        return connect(ClusterConfig.parse(config, trusted=trusted))

    @property
    def dry_run(self) -> bool:
        """Whether `pilothouse plan` is running. See `Client.dry_run`."""
        return self._client.dry_run

    def close(self) -> None:
        """Close a client from `from_kubeconfig`. On a handler's own client, this does nothing."""
        if self._thread and not self._loop.is_closed():
            run_with(self, Client.close)
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    # With `_blocking`, mypy would lose the type of the dict that a plain `Kind` gives.
    def get(
        self,
        kind: Kind | type[ObjectT],
        name: str,
        namespace: str | None = None,
        *,
        live: bool = False,
    ) -> ObjectT:
        """Return one object. See `Client.get`."""
        return run_with(self, lambda client: client.get(kind, name, namespace, live=live))

    list = _blocking(Client.list)
    create = _blocking_write(Client.create)
    get_or_create = _blocking_write(Client.get_or_create)
    apply = _blocking_write(Client.apply)
    apply_all = _blocking(Client.apply_all)
    update = _blocking_write(Client.update)
    patch = _blocking_write(Client.patch)
    patch_status = _blocking_write(Client.patch_status)
    delete = _blocking(Client.delete)
    set_condition = _blocking_write(Client.set_condition)
    add_finalizer = _blocking_write(Client.add_finalizer)
    remove_finalizer = _blocking_write(Client.remove_finalizer)
    event = _blocking(Client.event)
    request = _blocking(Client.request)


def run_with(blocking: BlockingClient, work: Callable[[Client], Coroutine[Any, Any, T]]) -> T:
    """Call `work` with the underlying `Client` on its event loop, and wait for the result."""
    if blocking._loop.is_closed():
        raise ClientRevoked("This client is closed, or its manager has stopped")
    return asyncio.run_coroutine_threadsafe(work(blocking._client), blocking._loop).result()


def connect(config: ClusterConfig, field_manager: str = "pilothouse") -> BlockingClient:
    """Connect to a cluster from outside any manager."""
    return standalone(Connection(config), field_manager)


def standalone(connection: Connection, field_manager: str) -> BlockingClient:
    """Return a client that belongs to no manager, and has an event loop of its own."""
    client = Client(connection, Caller(field_manager, standalone=True))
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="pilothouse-client", daemon=True)
    thread.start()
    return BlockingClient(client, loop, thread)
