"""`--observe`: a record for each change to the objects of a kind."""

import asyncio
import time
from collections.abc import Callable

from pilothouse.cache.informer import Informer, Subscriber
from pilothouse.cache.scope import Scope
from pilothouse.cache.store import Change
from pilothouse.client.journal import bounded_paths, identity
from pilothouse.diagnosis.detector import DiagnosisContext
from pilothouse.kube.errors import ApiError
from pilothouse.kube.spelling import Spelling
from pilothouse.reports.crashes import crash_log
from pilothouse.reports.records import ChangeRecord, Sink
from pilothouse.reports.snapshot import ObservedStatus
from pilothouse.reports.text import clip

_LOOK_EVERY = 5  # seconds, for a kind that the cluster does not serve yet


class ObservedKind:
    def __init__(
        self,
        spelling: Spelling,
        context: DiagnosisContext,
        sink: Sink,
        is_leader: Callable[[], bool],
    ) -> None:
        self._spelling, self._context = spelling, context
        self._sink, self._is_leader = sink, is_leader
        self._informer: Informer | None = None
        self._problem = ""
        self._began = ""

    async def start(self) -> None:
        """Returns once the kind has been found, and its watch asked for."""
        while (informer := await self._find()) is None:  # noqa: ASYNC110
            await asyncio.sleep(_LOOK_EVERY)
        self._informer, self._began = informer, time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        if informer not in self._context.observed:  # two spellings may name one kind
            self._context.observed.add(informer)
            informer.subscribers.append(Subscriber("--observe", self._changed, lambda: None))

    def status(self) -> ObservedStatus:
        informer = self._informer
        faults = informer.faults() if informer else []
        return {
            "asked": str(self._spelling),
            "api_version": informer.kind.api_version if informer else "",
            "kind": informer.kind.kind if informer else "",
            "state": informer.state.value
            if informer
            else "failing"
            if self._problem
            else "starting",
            "detail": clip(faults[0][1].detail if faults else self._problem),
            "objects": informer.count() if informer else 0,
        }

    async def _find(self) -> Informer | None:
        connection = self._context.connection
        try:
            resource = await connection.api.discovery.search(self._spelling)
        except ApiError as error:
            self._problem = str(error)
            return None
        if resource is None:
            self._problem = (
                f"The cluster serves no kind called {self._spelling}. "
                "Is its CustomResourceDefinition installed?"
            )
        elif not resource.watchable:
            self._problem = f"{resource.kind} cannot be watched."
        else:
            self._problem = ""
            return connection.cache.informer(resource.kind, Scope())
        return None

    def _changed(self, change: Change) -> None:
        try:
            if self._is_leader() and not self._was_there_at_the_start(change):
                self._sink(self._record(change))
        except Exception:
            crash_log.exception("A change was not recorded")

    def _was_there_at_the_start(self, change: Change) -> bool:
        if change.event != "created" or change.is_one_write:
            return False
        return bool(change.new["metadata"].get("creationTimestamp", "") <= self._began)

    def _record(self, change: Change) -> ChangeRecord:
        assert self._informer
        paths, omitted = bounded_paths(change.paths)
        owner = self._context.connection.cache.owner_of(change.new)
        return {
            **identity(self._informer.kind, *change.entry.key),
            "type": "change",
            "event": "deleted" if change.event == "deselected" else change.event,
            "uid": change.entry.uid,
            "at": time.time(),
            "paths": paths,
            "paths_omitted": omitted,
            "writer": change.writer and clip(change.writer, 200),
            "owner": identity(owner[0], *owner[1]) if owner else None,
        }
