"""Lets several replicas share one webhook configuration. The last replica to stop removes it.

Each replica keeps an annotation with its URL and CA on the configuration, and renews it like a
Lease. That needs no permission beyond writing the configuration. One replica, the writer, supplies
the entries. Their `caBundle` holds the CAs of all replicas.
"""

import asyncio
import base64
import json
import logging
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from pilothouse.client.api_request import MERGE_PATCH
from pilothouse.kube.api import Api
from pilothouse.kube.discovery import APIResource
from pilothouse.kube.errors import ApiError, NotFound, StaleObject
from pilothouse.kube.kind import Kind, Object, likely_plural

log = logging.getLogger("pilothouse.webhook")

RENEW_EVERY = 5.0  # seconds
EXPIRES_AFTER = 15.0  # A replica counts as dead after this many seconds without a renewal.
# This annotation saves the entries that --webhook-url has replaced. The last replica to stop
# restores them.
DISPLACED = "pilothouse/displaced"

_REPLICA = "pilothouse/replica-"  # The prefix of a replica's annotation and field manager.
_WRITER = "pilothouse/writer"
_TIMEOUT = 10


class Endpoint(NamedTuple):
    url: str  # It is empty if the replica is reached through a Service.
    ca: bytes


class _Replica(NamedTuple):
    endpoint: Endpoint
    is_serving: bool  # It is false while the replica starts or stops.
    renewed: float  # This is by the API server's clock, so the replicas' clocks need not agree.


class SharedConfiguration:
    def __init__(self, api: Api, kind: Kind, name: str, endpoint: Callable[[], Endpoint]) -> None:
        self._api, self._endpoint = api, endpoint
        self._path = APIResource(kind, likely_plural(kind), False, has_status=False).path(name=name)
        self._stored = kind.new(name)
        self._id = _REPLICA + uuid.uuid4().hex[:12]
        self._entries: list[Object] | None = None  # It is None while this replica starts or stops.
        self._has_new_entries = self._has_joined = False
        self._replicas: dict[str, _Replica] = {}
        self._writer = ""
        self._nobody_expires_before = 0.0
        self._lock = asyncio.Lock()

    @property
    def is_writer(self) -> bool:
        return self._writer == self._id

    @property
    def writer_url(self) -> str:
        return self._replicas[self._writer].endpoint.url

    @property
    def ca_bundle(self) -> str:
        """The CAs of all replicas, as a `caBundle`."""
        authorities = {each.endpoint.ca for each in self._replicas.values()} - {b""}
        return base64.b64encode(b"\n".join(sorted(authorities))).decode()

    def offer(self, entries: list[Object]) -> None:
        """Set this replica's entries. If they changed, the next renewal installs them."""
        self._has_new_entries |= entries != self._entries
        self._entries = entries

    async def renew(self) -> None:
        self._has_joined = True
        # A cancelled write may still reach the server, and `leave` must come after it.
        # If the caller is cancelled, nobody reads the task's error, so the callback does.
        task = asyncio.create_task(self._renew())
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        await asyncio.wait([task])  # Cancelling this leaves the task running.
        task.result()

    async def keep_renewing(self) -> None:
        problem = ""
        while True:
            await asyncio.sleep(RENEW_EVERY)
            try:
                if self._has_joined:
                    await self.renew()
                problem = ""
            except (ApiError, OSError) as error:
                if problem != str(error):
                    log.warning("Cannot renew the webhook configuration: %s", error)
                problem = str(error)

    async def leave(self, remaining: list[Object] | None = None) -> bool:
        """Hand over to another replica, or else remove the entries.

        Return True if this was the last replica. The last replica leaves the `remaining` entries in
        place. If `remaining` is None, it deletes the configuration.
        """
        self._entries = None
        await self.renew()
        began = self._replicas[self._id].renewed
        async with asyncio.timeout(EXPIRES_AFTER + _TIMEOUT):
            while True:
                serving = {name: each for name, each in self._replicas.items() if each.is_serving}
                if self._writer in serving and serving[self._writer].renewed > began:
                    return False
                if not serving:
                    with suppress(StaleObject, NotFound):  # Another replica has just written.
                        await self._remove(remaining)
                        return True
                await asyncio.sleep(RENEW_EVERY / 20)
                await self.renew()

    async def _renew(self) -> None:
        async with self._lock:
            while True:
                await self._annotate()
                with suppress(StaleObject, NotFound):  # Another replica has just written.
                    return await self._update(self._read_replicas())

    async def _annotate(self) -> None:
        """Renew this replica's annotation, which also creates and reads back the configuration."""
        url, ca = self._endpoint()
        own = {"url": url, "ca": ca.decode("latin-1"), "serving": self._entries is not None}
        # The timestamp makes each write a change, so that the API server records its time.
        annotations = {self._id: json.dumps({**own, "at": int(time.time())})}
        _, self._stored = await self._api.transport.request(
            "PATCH",
            self._path,
            Kind.of(self._stored).new(self._stored["metadata"]["name"], annotations=annotations),
            params={"fieldManager": self._id, "force": "true"},
            content_type="application/apply-patch+yaml",
            timeout=_TIMEOUT,
        )

    def _read_replicas(self) -> list[str]:
        """Update the list of live replicas, and return the annotations of the expired ones."""
        metadata = self._stored["metadata"]
        renewed = {
            each["manager"]: datetime.fromisoformat(each["time"]).timestamp()
            for each in metadata["managedFields"]
            if "time" in each
        }
        now, before = renewed[self._id], self._replicas.get(self._id)
        if before and now - before.renewed > EXPIRES_AFTER - RENEW_EVERY:
            # The API server may have been down, so the others get time to renew too.
            self._nobody_expires_before = now + EXPIRES_AFTER
        self._replicas, expired = {}, []
        self._writer = metadata["annotations"].get(_WRITER, "")
        for name, text in metadata["annotations"].items():
            if not name.startswith(_REPLICA):
                continue
            if name in renewed and (
                now <= max(renewed[name] + EXPIRES_AFTER, self._nobody_expires_before)
            ):
                fields = json.loads(text)
                endpoint = Endpoint(fields["url"], fields["ca"].encode("latin-1"))
                self._replicas[name] = _Replica(endpoint, fields["serving"], renewed[name])
            else:
                expired.append(name)
        return expired

    async def _update(self, expired: list[str]) -> None:
        """Remove the expired replicas, and write this replica's entries or CA if that is due."""
        annotations: Object = dict.fromkeys(expired)
        stored, offered = self._stored.get("webhooks", []), self._entries
        writer = self._replicas.get(self._writer)
        has_no_writer = not (writer and writer.is_serving)
        was_emptied = self.is_writer and offered and not stored
        if offered is not None and (self._has_new_entries or has_no_writer or was_emptied):
            if not self._writer and _calls_a_service(stored) and not _calls_a_service(offered):
                annotations[DISPLACED] = json.dumps(stored)
            await self._patch({**annotations, _WRITER: self._id}, self._with_ca_bundle(offered))
            self._writer, self._has_new_entries = self._id, offered != self._entries
        elif self._writer and (expired or not all(map(self._trusts_this_replica, stored))):
            await self._patch(annotations, self._with_ca_bundle(stored))
        elif expired:
            await self._patch(annotations, stored)

    def _trusts_this_replica(self, entry: Object) -> bool:
        bundle = base64.b64decode(entry["clientConfig"].get("caBundle", ""))
        return self._replicas[self._id].endpoint.ca in bundle

    def _with_ca_bundle(self, entries: list[Object]) -> list[Object]:
        bundle = {"caBundle": self.ca_bundle} if self.ca_bundle else {}
        return [{**each, "clientConfig": {**each["clientConfig"], **bundle}} for each in entries]

    async def _remove(self, remaining: list[Object] | None) -> None:
        metadata = self._stored["metadata"]
        if displaced := metadata["annotations"].get(DISPLACED):
            remaining = json.loads(displaced)
        elif not self._writer:  # No replica has replaced the original entries.
            remaining = self._stored.get("webhooks") or remaining
        if remaining is None:
            unchanged = {"preconditions": {"resourceVersion": metadata["resourceVersion"]}}
            await self._api.transport.request("DELETE", self._path, unchanged, timeout=_TIMEOUT)
        else:
            await self._patch(dict.fromkeys([*self._replicas, _WRITER, DISPLACED]), remaining)

    async def _patch(self, annotations: Object, entries: list[Object]) -> None:
        version = self._stored["metadata"]["resourceVersion"]
        metadata = {"resourceVersion": version, "annotations": annotations}
        _, self._stored = await self._api.transport.request(
            "PATCH",
            self._path,
            {"metadata": metadata, "webhooks": entries},
            content_type=MERGE_PATCH,
            timeout=_TIMEOUT,
        )


def _calls_a_service(entries: list[Object]) -> bool:
    return any(each["clientConfig"].get("service") for each in entries)
