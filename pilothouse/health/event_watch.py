"""Watches the cluster's Warning Events, and keeps a bounded number of them in memory."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from pilothouse.cache.reflector import Reflector, WatchState, WatchTimings, note_fault
from pilothouse.cache.scope import Scope
from pilothouse.client.connection import Connection
from pilothouse.client.events import EVENT
from pilothouse.diagnosis.clock import Clock
from pilothouse.diagnosis.detector import MAX_TRACKED
from pilothouse.diagnosis.rbac_rules import rbac_rule
from pilothouse.diagnosis.thresholds import PATIENCE, SOON
from pilothouse.health.problems import Address
from pilothouse.kube.api import Api
from pilothouse.kube.conditions import as_map, time_in
from pilothouse.kube.errors import ApiError, Forbidden, error_from
from pilothouse.kube.kind import Object
from pilothouse.reports.fair_table import FairTable
from pilothouse.reports.health import EventWatch
from pilothouse.reports.text import clip

EVENTS_PER_OBJECT = 5
_RULE = rbac_rule([""], "events", ["list", "watch"])
_WARNINGS = "type=Warning"
_LONGEST_KEPT = 2_000


class Event(NamedTuple):
    """One Event. Its text is masked only when it is shown, as more Secrets may be known by then."""

    uid: str
    object_uid: str
    reason: str
    message: str
    source: str
    times: int
    first_at: float
    last_at: float

    @classmethod
    def of(cls, event: Object) -> "Event":
        series, message = as_map(event.get("series")), event.get("message") or ""
        stamps = event.get("firstTimestamp"), event.get("eventTime"), event.get("lastTimestamp")
        times = [at for each in (*stamps, series.get("lastObservedTime")) if (at := time_in(each))]
        times = times or [time_in(event["metadata"].get("creationTimestamp")) or 0]
        source = as_map(event.get("source")).get("component") or event.get("reportingComponent")
        return cls(
            event["metadata"]["uid"],
            clip(as_map(event.get("involvedObject")).get("uid") or "", 100),
            clip(event.get("reason") or "", 200),
            # The dots mark the cut, so that masking can recognise a Secret's value that was cut in
            # two.
            message if len(message) <= _LONGEST_KEPT else f"{message[:_LONGEST_KEPT]}...",
            clip(source or "", 200),
            max(series.get("count") or event.get("count") or 1, 1),
            min(times),
            max(times),
        )


@dataclass(slots=True)
class ObjectEvents:
    warnings: list[Event] = field(default_factory=list)  # The newest comes first.
    edited_at: float = 0  # When the object's spec was last edited, if that came after a warning.
    # The time of each source's last Normal Event.
    normal_at: dict[str, float] = field(default_factory=dict)


class WarningEvents:
    def __init__(
        self, connection: Connection, clock: Clock, on_change: Callable[[Address], None]
    ) -> None:
        self._connection, self._clock, self._on_change = connection, clock, on_change
        # Each kind gets a fair share, so that a flood of Pod Events cannot evict other kinds'
        # Events.
        self._objects: FairTable[Address, ObjectEvents] = FairTable(MAX_TRACKED)
        self._watches: dict[str, Reflector] = {}  # By namespace.

    async def watch(self) -> None:
        await self._connection.namespaces.keep_watching(
            self._watches,
            lambda namespace: _EventReflector(self._connection.api, namespace, self, self._clock),
        )

    async def catch_up(self) -> None:
        """Wait for the watch to start, and list the Events that it may not have delivered yet."""
        with suppress(TimeoutError):
            async with asyncio.timeout(SOON):
                while self.status()["state"] in ("off", "starting"):  # noqa: ASYNC110
                    await asyncio.sleep(0.01)
        api = self._connection.api
        for watch in [each for each in self._watches.values() if not each.fault]:
            with suppress(ApiError):
                resource, scope = await api.discovery.resolve(EVENT), watch.scope
                pages = api.pages(resource, watch.namespace, scope.selector, fields=scope.fields)
                async for items, _ in pages:
                    for item in items:
                        self.note(item)

    def about(self, address: Address) -> ObjectEvents | None:
        return self._objects.get(address)

    def note(self, obj: Object, *, is_deleted: bool = False) -> None:
        involved, event = as_map(obj.get("involvedObject")), Event.of(obj)
        if (event.source, event.reason) == ("kopf", "Logging"):
            return  # kopf posts its handlers' log lines as Events.
        group = (involved.get("apiVersion") or "").rpartition("/")[0]
        kind, namespace, name = (involved.get(k) or "" for k in ("kind", "namespace", "name"))
        if len(group + kind + namespace + name) > 1000:
            return  # No object has such a name.
        address: Address = (group, kind), (namespace, name)
        known = self._objects.get(address) or ObjectEvents()
        kept = [each for each in known.warnings if each.uid != event.uid]
        kept += [] if is_deleted else [event]
        known.warnings = sorted(kept, key=lambda each: -each.last_at)[:EVENTS_PER_OBJECT]
        if known.warnings:
            self._objects.put(address, known, owner=address[0])
        else:
            self._objects.pop(address)
        self._on_change(address)

    def status(self) -> EventWatch:
        watches = self._watches.values()
        if faults := [each.fault for each in watches if each.fault]:
            is_forbidden = isinstance(faults[0].error, Forbidden)
            return {
                "state": "forbidden" if is_forbidden else "failing",
                "detail": clip(faults[0].detail),
                "rule": _RULE if is_forbidden else "",
            }
        if not watches:
            return {"state": "off", "detail": "", "rule": ""}
        is_watching = all(each.state is WatchState.WATCHING for each in watches)
        return {"state": "watching" if is_watching else "starting", "detail": "", "rule": ""}


class _EventReflector(Reflector):
    """Passes Events on without caching them, because a cluster can have hundreds of thousands."""

    def __init__(self, api: Api, namespace: str, events: WarningEvents, clock: Clock) -> None:
        scope = Scope(fields=_WARNINGS)
        super().__init__(
            api, EVENT, namespace, scope, {}, WatchTimings(), lambda _: None, lambda: None
        )
        self._events, self._clock = events, clock

    async def _list(self) -> None:
        resource = await self.api.discovery.resolve(EVENT)
        pages = self.api.pages(resource, self.namespace, self.scope.selector, fields=_WARNINGS)
        async for items, version in pages:
            for item in items:
                self._events.note(item)
            self.store.advance(version)
        # There is no periodic relist, because an Event whose deletion is missed expires anyway.
        self._relist_at = math.inf

    def _handle(self, event: Object) -> None:
        obj = event["object"]
        if event["type"] == "ERROR":
            raise error_from(obj.get("code") or 500, obj)
        self.store.advance(obj["metadata"]["resourceVersion"])
        if event["type"] != "BOOKMARK":
            self._events.note(obj, is_deleted=event["type"] == "DELETED")

    async def _recover(self, error: Exception) -> None:
        if not isinstance(error, Forbidden):
            await super()._recover(error)
            return
        # Retry slowly. Health works without this permission, and each refusal adds a line to the
        # cluster's audit log.
        self.state, self.fault = WatchState.FAILING, note_fault(EVENT, error, self.fault)
        await self._clock.sleep(PATIENCE)
