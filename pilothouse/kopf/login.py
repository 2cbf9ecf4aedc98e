"""Checks that kopf logs in to the cluster that the manager watches."""

import asyncio
import dataclasses
from typing import Any
from urllib.parse import urlsplit

from pilothouse.inputs.errors import StartupError
from pilothouse.kopf.writes import is_the_cluster
from pilothouse.kube.config import ClusterConfig, proxy_for


class LoginCheck:
    def __init__(self, cluster: ClusterConfig) -> None:
        self._cluster = cluster
        self._refusals: asyncio.Queue[str] = asyncio.Queue()

    async def stop_at_a_refusal(self) -> None:
        """Raise once a login is refused, and so stop kopf.

        This runs as one of kopf's main tasks, because an error in a login handler does not stop
        kopf.
        """
        raise StartupError(await self._refusals.get())

    async def accept(self, handler_id: str, login: Any) -> Any:
        """Return the `ConnectionInfo` for kopf to use.

        If the login is for another cluster, report that and never return.
        """
        if not is_the_cluster(urlsplit(login.server), self._cluster):
            # kopf would patch objects there in answer to events from the manager's cluster.
            self._refusals.put_nowait(
                f"The login handler {handler_id} connects to {login.server}, but the manager "
                f"watches {self._cluster.server}. Choose the cluster with --kubeconfig."
            )
            await asyncio.Event().wait()
        # A login through the official client drops the proxy. kopf 1.42 added this field.
        if getattr(login, "proxy_url", "") is None:
            return dataclasses.replace(login, proxy_url=proxy_for(self._cluster))
        return login
