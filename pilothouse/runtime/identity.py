"""Identifies the cluster by the uid of its kube-system namespace."""

import asyncio
import threading
from dataclasses import replace
from itertools import count
from urllib.parse import urlsplit

from pilothouse.kube.api import Api
from pilothouse.kube.errors import ApiError, NotFound, retry_delay
from pilothouse.reports.clusters import ClusterIdentity, name_from_context
from pilothouse.runtime.options import Options

ASK_AGAIN_AFTER = 30  # The seconds to wait after the API server has refused.
_TIMEOUT = 10
_TRIES_WHILE_NEW = 5  # A new API server makes kube-system just after it begins to answer.


class ClusterIdentifier:
    """Other threads may read `known`, and wait for `has_tried`."""

    def __init__(self, options: Options) -> None:
        config = options.cluster
        url = urlsplit(config.server)
        self.known = ClusterIdentity(
            url._replace(netloc=url.netloc.rpartition("@")[2]).geturl(),  # This drops any password.
            name=options.cluster_name or name_from_context(config.context),
            is_named=bool(options.cluster_name),
            in_cluster=config.in_cluster,
        )
        self.has_tried = threading.Event()
        self.is_wanted = asyncio.Event()  # The cluster is asked only if a dashboard needs it.

    async def run(self, api: Api) -> None:
        """Ask until the uid is known. A role that forbids the request may be widened later."""
        await self.is_wanted.wait()
        for tries in count(1):
            try:
                _, found = await api.transport.request(
                    "GET", "/api/v1/namespaces/kube-system", timeout=_TIMEOUT
                )
            except ApiError as error:
                is_early = isinstance(error, NotFound) and tries < _TRIES_WHILE_NEW
                is_refusal = error.code < 500 and error.code not in (401, 429) and not is_early
                if is_refusal:
                    self.known = replace(self.known, has_answered=True)
                if not is_early:
                    self.has_tried.set()
                await asyncio.sleep(ASK_AGAIN_AFTER if is_refusal else retry_delay(error, tries))
            else:
                metadata = found.get("metadata", {}) if isinstance(found, dict) else {}
                self.known = replace(self.known, has_answered=True, uid=metadata.get("uid", ""))
                self.has_tried.set()
                return
