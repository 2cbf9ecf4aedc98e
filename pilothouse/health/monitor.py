"""Connects health to the manager. It receives changes and runs, and does the background work."""

import asyncio
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from pilothouse.cache.informer import Informer
from pilothouse.cache.store import Change
from pilothouse.client.written import Written
from pilothouse.controller.causes import Cause
from pilothouse.controller.protocol import ObjectLookup
from pilothouse.controller.queue import Work
from pilothouse.controller.run import ObjectRef, Run
from pilothouse.diagnosis.detector import Detector, DiagnosisContext, Poll
from pilothouse.health.answers import health_answers
from pilothouse.health.event_watch import WarningEvents
from pilothouse.health.findings import degraded_findings, growth_findings, problems_from
from pilothouse.health.judge import MAX_DEPTH
from pilothouse.health.lookup_schedule import REQUESTS_PER_SECOND
from pilothouse.health.lookups import Lookup
from pilothouse.health.problems import address_of
from pilothouse.health.refreshing import refresh
from pilothouse.health.tracker import Tracker
from pilothouse.kube.diff import has_spec_path
from pilothouse.reports.findings import Finding
from pilothouse.reports.health import HealthAnswer, JudgedKind

_INTERVAL = 0.25  # The seconds between checks for objects that need judging.
# After judging for this many seconds, the monitor sleeps for four times as long. It therefore takes
# at most a fifth of the event loop's time, however many objects change.
_SLICE = 0.01


class HealthMonitor(Detector):
    code = "degraded"
    other_codes = ("not-converging", "growing-children")

    def __init__(self, context: DiagnosisContext, term: Callable[[], float | None]) -> None:
        """`term` returns when this manager began to lead, or None while it does not lead."""
        super().__init__(context)
        self.events = WarningEvents(
            context.connection, self.clock, lambda address: self.tracker.mark_affected(address)
        )
        self._current_term, self._term = term, term()
        self._tracker = Tracker(context, self.events)

    @property
    def tracker(self) -> Tracker:
        """The tracker of the current term.

        Each term gets a new tracker, because another leader may have acted in between.
        """
        if (term := self._current_term()) != self._term:
            self._term, self._tracker = term, Tracker(self.context, self.events)
        return self._tracker

    def changed(self, informer: Informer, change: Change) -> None:
        if not (tracker := self.tracker).kinds:
            return
        evidence, entry = tracker.evidence, change.entry
        address = address_of(informer.kind, entry.key)
        if change.event == "deleted":
            evidence.histories.child_deleted(informer.kind, change)
            evidence.flapping.forget(entry.uid)
        elif change.previous:
            evidence.flapping.changed(informer.kind, change)
            evidence.deadlines.changed(change)
            if (events := self.events.about(address)) and has_spec_path(change.paths):
                events.edited_at = self.clock.now()
            for objects in tracker.judged_as(address[0]):
                if objects.activity and objects.informer is informer:
                    ref = ObjectRef(objects.controller, entry.key)
                    evidence.histories.edited(ref, objects.activity, change)
        tracker.mark_affected(address, change.new if entry.owners else {"metadata": {}})

    def triggered(self, ref: ObjectRef, cause: Cause, change: Change) -> None:
        if not cause.is_request:
            return
        tracker, activity = self.tracker, self.context.controllers[ref.controller]
        if (cause.kind, cause.source) == self.context.object_of(ref):
            # kopf has a watch of its own, which may be ahead of the manager's.
            tracker.evidence.histories.edited(ref, activity, change)
        elif cause.type == "updated" and (entry := activity.sources.own(ref.key)):
            # An edit of a child also explains why a condition has changed.
            tracker.evidence.flapping.forget(entry.uid)
        tracker.mark(ref)

    def wrote_for(self, ref: ObjectRef, written: Written) -> None:
        tracker = self.tracker
        if not written.is_status:
            maker = tracker.evidence.histories.maker_of(address_of(*written.target))
            tracker.mark(maker.ref if maker else ref)
        tracker.evidence.histories.wrote(ref, written)

    def ran(self, run: Run, pending: Work | None) -> None:
        tracker = self.tracker
        tracker.evidence.histories.ran(run)
        tracker.mark(run.ref)

    def state_changed(self, ref: ObjectRef) -> None:
        self.tracker.mark_affected(address_of(*self.context.object_of(ref)))

    def forget(self, ref: ObjectRef) -> None:
        self.tracker.evidence.histories.forget(ref)
        self.tracker.mark(ref)

    def reported(self, findings: Sequence[Finding]) -> None:
        self.tracker.set_findings(problems_from(findings))

    def findings(self) -> Iterator[Finding]:
        tracker = self.tracker
        self.is_unchecked = any(each.may_hide_a_finding() for each in tracker.kinds.values())
        yield from degraded_findings(tracker)
        yield from growth_findings(tracker)

    async def poll(self, is_leader: bool) -> float | None:
        """Judge the objects that have changed."""
        tracker = self.tracker
        if not is_leader:
            return _INTERVAL
        tracker.follow_kinds()
        began = time.perf_counter()
        for objects, key in tracker.due():
            tracker.judge(objects, key)
            if (took := time.perf_counter() - began) > _SLICE:
                await asyncio.sleep(4 * took)
                began = time.perf_counter()
        return _INTERVAL

    async def poll_unwatched(self, is_leader: bool) -> float | None:
        """Read the unwatched children of the next objects that are due."""
        tracker, requests = self.tracker, 0
        for objects, key in tracker.schedule.take_due():
            done: set[Lookup] = set()
            try:
                if not objects.blind_because():
                    await refresh(tracker.evidence, partial(tracker.judge, objects, key), done)
            finally:
                objects.due[key] = None  # Judging it again puts it back on the schedule.
            requests += sum(each.cost for each in done)
        for lookup in tracker.schedule.namespaces.take():
            await tracker.list_children(lookup)
            requests += lookup.cost
        return max(requests, 1) / REQUESTS_PER_SECOND

    async def watch_events(self, is_leader: bool) -> float | None:
        """Start the watch of Warning Events, once there are objects to judge."""
        if is_leader and (self.context.controllers or self.context.observed):
            await self.events.watch()
        return _INTERVAL

    def polls(self) -> Sequence[Poll]:
        return self.poll, self.poll_unwatched, self.watch_events

    async def catch_up(self, is_leader: bool) -> None:
        """Read the Events and the unwatched children, and judge every object."""
        tracker = self.tracker
        tracker.follow_kinds()
        if not (is_leader and tracker.kinds):
            return
        await self.events.catch_up()
        judges = [
            partial(tracker.judge, objects, key)
            for objects in tracker.kinds.values()
            if not objects.blind_because()
            for key in {*objects.uids, *(entry.key for entry in objects.informer.entries())}
        ]
        for judge in judges:
            await refresh(tracker.evidence, judge, set(), limit=sys.maxsize)
        # An owner reuses the stored result of a reconciled child, so each round passes a result up
        # by one level.
        for judge in judges * MAX_DEPTH:
            judge()

    def judged_kinds(self) -> list[JudgedKind]:
        return [each.describe() for each in self.tracker.kinds.values()]

    async def answers(self, lookup: ObjectLookup, *, is_mapped: bool) -> list[HealthAnswer]:
        if self._current_term() is None:
            return []
        return await health_answers(self.tracker, lookup, is_mapped=is_mapped)
